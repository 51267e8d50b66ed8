//! Sends each event of each alert to a URL: in order, at least once, and for as long as it takes.

mod message;
mod retry;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use warpfleet_model::BlobId;

use self::retry::{Attempts, Failure};
use crate::coordinator::{Core, compute};
use crate::store::StoreError;
use crate::store::outbox::{self, Notification, Receiver};

/// Other processes that share the file raise alerts too, so there is nothing to wait on.
const POLL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(20);
const REFUSED_EVENTS_INTERVAL: Duration = Duration::from_hours(1);
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    is_slack: bool,
}

impl Webhook {
    /// The error does not repeat the URL, which is a secret.
    pub fn new(url: &str, is_slack: bool) -> Result<Self, String> {
        let is_web =
            |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        let url = url
            .trim()
            .parse()
            .ok()
            .filter(is_web)
            .ok_or("a webhook's URL starts with http:// or https://")?;
        Ok(Self { url, is_slack })
    }

    fn receiver(&self) -> Receiver {
        Receiver {
            hash: BlobId::of(format!("{} {}", self.is_slack, self.url).as_bytes()),
            host: self.url.host().unwrap_or_default().into(),
        }
    }
}

impl Core {
    /// The first attempt to subscribe is made before anything else can raise an alert.
    pub async fn start_webhooks(self: &Arc<Self>, webhooks: Vec<Webhook>) {
        let mut is_subscribed = self.subscribe(&webhooks).await;
        let core = self.clone();
        tokio::spawn(async move {
            while !is_subscribed {
                tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
                is_subscribed = core.subscribe(&webhooks).await;
            }
            for webhook in webhooks {
                tokio::spawn(Sender::new(core.clone(), webhook).send_for_ever());
            }
        });
    }

    async fn subscribe(&self, webhooks: &[Webhook]) -> bool {
        let receivers = Vec::from_iter(webhooks.iter().map(Webhook::receiver));
        self.store
            .write(move |connection| outbox::subscribe(connection, &receivers))
            .await
            .is_ok()
    }
}

struct Sender {
    core: Arc<Core>,
    webhook: Webhook,
    receiver: Receiver,
    http: ureq::Agent,
}

impl Sender {
    fn new(core: Arc<Core>, webhook: Webhook) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crate::tls::provider());
        let settings = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT));
        let http = settings
            .max_redirects(0)
            .http_status_as_error(false)
            .build()
            .into();
        Self {
            core,
            receiver: webhook.receiver(),
            webhook,
            http,
        }
    }

    async fn send_for_ever(self) {
        let mut last_retry: Option<Instant> = None;
        loop {
            let outcome = match last_retry {
                Some(last) if last.elapsed() < REFUSED_EVENTS_INTERVAL => self.send_next().await,
                _ => {
                    last_retry = Some(Instant::now());
                    self.retry_refused().await
                }
            };
            if let Err(error) = outcome {
                tracing::warn!(host = self.receiver.host, %error, "cannot look for events to send");
                tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
            }
        }
    }

    /// Returns once the next event is delivered or set aside, or after a pause if there is none.
    async fn send_next(&self) -> Result<(), StoreError> {
        let Receiver { hash, host } = self.receiver.clone();
        let mut attempts = Attempts::default();
        while let Some(notification) = self
            .core
            .store
            .read(move |connection| outbox::next(connection, hash))
            .await?
        {
            let id = notification.id;
            let Err(failure) = self.post(&notification).await else {
                self.record(move |connection| outbox::mark_delivered(connection, hash, id))
                    .await;
                return Ok(());
            };
            let pause = attempts.add(&failure);
            let Failure {
                problem,
                requested_pause,
                ..
            } = failure;
            if attempts.is_event_refused() {
                let alert = notification.alert.id;
                tracing::error!(
                    host,
                    alert,
                    problem,
                    "the webhook refuses this event; trying it again each hour"
                );
                self.record(move |connection| outbox::mark_refused(connection, hash, id))
                    .await;
                tokio::time::sleep(requested_pause.unwrap_or_default()).await;
                return Ok(());
            }
            tracing::warn!(
                host,
                error = problem,
                "the webhook failed; trying again in {pause:?}"
            );
            // The pause must not depend on it.
            _ = self
                .core
                .store
                .write(move |connection| outbox::set_problem(connection, hash, &problem))
                .await;
            tokio::time::sleep(pause).await;
        }
        tokio::time::sleep(POLL).await;
        Ok(())
    }

    /// The receiver may have been mended since.
    async fn retry_refused(&self) -> Result<(), StoreError> {
        let hash = self.receiver.hash;
        for id in self
            .core
            .store
            .write(move |connection| outbox::refused_to_retry(connection, hash))
            .await?
        {
            let notification = self
                .core
                .store
                .read(move |connection| outbox::notification(connection, id))
                .await?;
            let Some(notification) = notification else {
                continue;
            };
            match self.post(&notification).await {
                Ok(()) => {
                    self.record(move |connection| outbox::mark_delivered(connection, hash, id))
                        .await
                }
                Err(failure) => {
                    tokio::time::sleep(failure.requested_pause.unwrap_or_default()).await;
                    if !failure.is_refusal {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Waits out a full disk, on which the event would otherwise be sent again and again.
    async fn record(
        &self,
        write: impl Fn(&rusqlite::Connection) -> rusqlite::Result<()> + Copy + Send + 'static,
    ) {
        while self.core.store.write(write).await.is_err() {
            tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
        }
    }

    async fn post(&self, notification: &Notification) -> Result<(), Failure> {
        let body = if self.webhook.is_slack {
            message::slack(notification)
        } else {
            message::plain(notification)
        };
        let request = self
            .http
            .post(&self.webhook.url)
            .content_type("application/json");
        let response = compute(move || request.send(body.to_string()))
            .await
            .map_err(Failure::other)?;
        let response = response.map_err(Failure::other)?;
        if response.status().is_success() {
            Ok(())
        } else {
            Err(Failure::of_response(&response))
        }
    }
}
