//! The bodies that webhooks are sent.

use serde::Serialize;
use warpfleet_model::{Alert, AlertEventId, AlertEventKind, UtcTime};
use warpfleet_store::outbox::Notification;

/// Slack advises messages of 4,000 characters at most.
const SLACK_CHARACTERS: usize = 3500;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Message<'a> {
    /// Receivers depend on these fields: add new ones, but change none.
    Plain {
        id: AlertEventId,
        event: &'a AlertEventKind,
        at: UtcTime,
        note: &'a str,
        author: Option<&'a str>,
        alert: &'a Alert,
    },
    Slack {
        text: String,
        mrkdwn: bool,
    },
}

impl<'a> Message<'a> {
    pub fn plain(notification: &'a Notification) -> Self {
        let Notification { id, event, alert } = notification;
        Self::Plain {
            id: *id,
            event: &event.kind,
            at: event.at,
            note: &event.note,
            author: event.author.as_deref(),
            alert,
        }
    }

    pub fn slack(notification: &Notification) -> Self {
        let Notification { event, alert, .. } = notification;
        let mut lines = vec![format!(
            "Warpfleet alert {} {}: {}",
            alert.id, event.kind, alert.summary
        )];
        if event.kind == AlertEventKind::Raised {
            lines.extend(alert.evidence.iter().cloned());
            lines.extend(alert.target_sentences());
        }
        if !event.note.is_empty() {
            lines.push(event.note.clone());
        }

        let text: String = lines.join("\n").chars().take(SLACK_CHARACTERS).collect();
        // Slack would make links and mentions of text with these three characters.
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        Self::Slack {
            text,
            mrkdwn: false,
        }
    }
}
