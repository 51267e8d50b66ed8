//! Sends each event of each alert to a URL: in order, at least once, and for as long as it takes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use warpfleet_launch::BlobId;

use crate::coordinator::{Core, compute};
use crate::store::outbox::{self, Letter};

/// Other processes that share the file raise alerts too, so there is nothing to wait on.
const POLL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(20);
/// The statuses that blame the message itself, which must not hold up those behind it for ever.
const REFUSALS: [u16; 3] = [400, 413, 422];
const ATTEMPTS_WHEN_REFUSED: u32 = 5;
/// Slack advises messages of 4,000 characters at most.
const SLACK_CHARACTERS: usize = 3500;

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    is_slack: bool,
}

impl Webhook {
    /// The error does not repeat the URL, which is a secret.
    pub fn new(url: &str, is_slack: bool) -> Result<Self, String> {
        let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        let url = url.trim().parse().ok().filter(is_web).ok_or("a webhook's URL starts with http:// or https://")?;
        Ok(Self { url, is_slack })
    }

    pub(crate) fn hash(&self) -> BlobId {
        BlobId::of(format!("{} {}", self.is_slack, self.url).as_bytes())
    }

    pub(crate) async fn deliver_for_ever(self, core: Arc<Core>) {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crate::tls::provider());
        let settings = ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(TIMEOUT));
        let http: ureq::Agent = settings.max_redirects(0).http_status_as_error(false).build().into();
        let mut failures = 0;
        loop {
            match self.deliver_next(&core, &http, failures).await {
                Ok(was_any) => {
                    failures = 0;
                    if !was_any {
                        tokio::time::sleep(POLL).await;
                    }
                }
                Err(error) => {
                    let pause = POLL.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE);
                    tracing::warn!(host = self.url.host(), %error, "the webhook failed; trying again in {pause:?}");
                    failures = failures.saturating_add(1);
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    async fn deliver_next(
        &self,
        core: &Core,
        http: &ureq::Agent,
        failures: u32,
    ) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        let hash = self.hash();
        let Some(letter) = core.store.read(move |connection| outbox::next(connection, hash)).await? else {
            return Ok(false);
        };
        let body = if self.is_slack { slack(&letter) } else { plain(&letter) };
        let request = http.post(&self.url).content_type("application/json");
        let status = compute(move || request.send(body.to_string())).await??.status();
        if REFUSALS.contains(&status.as_u16()) && failures + 1 >= ATTEMPTS_WHEN_REFUSED {
            tracing::error!(host = self.url.host(), alert = letter.alert.id, %status, "the webhook refuses this event");
        } else if !status.is_success() {
            return Err(format!("it answered {status}").into());
        }
        core.store.write(move |connection| outbox::mark_delivered(connection, hash, letter.id)).await?;
        Ok(true)
    }
}

fn plain(Letter { id, event, alert }: &Letter) -> Value {
    json!({"id": id, "event": event.event, "at": event.at, "note": event.note, "alert": alert})
}

fn slack(Letter { event, alert, .. }: &Letter) -> Value {
    let mut lines = vec![format!("Warpfleet alert {} {}: {}", alert.id, event.event, alert.summary)];
    if event.event == "raised" {
        lines.extend(alert.evidence.iter().cloned());
        lines.extend(alert.reach());
    }
    lines.extend(Some(event.note.clone()).filter(|note| !note.is_empty()));
    let text: String = lines.join("\n").chars().take(SLACK_CHARACTERS).collect();
    // These three make links and mentions.
    json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
}
