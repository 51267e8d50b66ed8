//! The bodies that webhooks are sent.

use serde_json::{Value, json};

use crate::store::outbox::Notification;

/// Slack advises messages of 4,000 characters at most.
const SLACK_CHARACTERS: usize = 3500;

pub fn plain(Notification { id, event, alert }: &Notification) -> Value {
    json!({"id": id, "event": event.event, "at": event.at, "note": event.note, "author": event.author, "alert": alert})
}

pub fn slack(Notification { event, alert, .. }: &Notification) -> Value {
    let mut lines = vec![format!(
        "Warpfleet alert {} {}: {}",
        alert.id, event.event, alert.summary
    )];
    if event.event == "raised" {
        lines.extend(alert.evidence.iter().cloned());
        lines.extend(alert.reach());
    }
    lines.extend(Some(event.note.clone()).filter(|note| !note.is_empty()));
    let text: String = lines.join("\n").chars().take(SLACK_CHARACTERS).collect();
    // These three make links and mentions.
    json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
}
