//! Delivers the waiting events to one webhook.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::tls::{RootCerts, TlsConfig};
use warpfleet_store::outbox::{self, Notification, Receiver};
use warpfleet_store::{Connection, SqlResult, Store, StoreError};

use super::message::Message;
use super::retry::{Attempts, Failure};
use super::{DAYS_TO_RETRY, PAUSE_AFTER_STORE_ERROR, Webhook};
use crate::tasks::run_blocking;

/// Other processes that share the database raise alerts too, so new events can only be found by polling.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(20);
const REFUSED_EVENTS_INTERVAL: Duration = Duration::from_hours(1);

pub struct Sender {
    store: Arc<Store>,
    webhook: Webhook,
    receiver: Receiver,
    http: ureq::Agent,
}

impl Sender {
    pub fn new(store: Arc<Store>, webhook: Webhook) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crate::tls::provider())
            .build();
        let settings = ureq::Agent::config_builder()
            .tls_config(tls)
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .build();
        Self {
            store,
            receiver: webhook.receiver(),
            webhook,
            http: settings.into(),
        }
    }

    /// Never returns.
    pub async fn run(self) {
        let mut next_retry = Instant::now();
        loop {
            let outcome = if Instant::now() < next_retry {
                self.send_next().await
            } else {
                next_retry = Instant::now() + REFUSED_EVENTS_INTERVAL;
                self.retry_refused().await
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
            .store
            .read(move |connection| outbox::next(connection, hash))
            .await?
        {
            let id = notification.id;
            let Err(failure) = self.post(&notification).await else {
                self.write_patiently(move |connection| {
                    outbox::mark_delivered(connection, hash, id)
                })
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
                tracing::error!(host, %alert, problem, "the webhook refuses this event; trying it again each hour");
                self.write_patiently(move |connection| outbox::mark_refused(connection, hash, id))
                    .await;
                tokio::time::sleep(requested_pause.unwrap_or_default()).await;
                return Ok(());
            }

            tracing::warn!(
                host,
                error = problem,
                "the webhook failed; trying again in {pause:?}"
            );
            // The pause must be kept even if the problem cannot be stored.
            _ = self
                .store
                .write(move |connection| outbox::set_problem(connection, hash, &problem))
                .await;
            tokio::time::sleep(pause).await;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }

    /// Sends the events that were set aside once more, since the receiver may have been repaired.
    async fn retry_refused(&self) -> Result<(), StoreError> {
        let hash = self.receiver.hash;
        let refused = self
            .store
            .write(move |connection| outbox::refused_to_retry(connection, hash, DAYS_TO_RETRY));
        for id in refused.await? {
            let Some(notification) = self
                .store
                .read(move |connection| outbox::notification(connection, id))
                .await?
            else {
                continue;
            };
            match self.post(&notification).await {
                Ok(()) => {
                    self.write_patiently(move |connection| {
                        outbox::mark_delivered(connection, hash, id)
                    })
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

    /// Retries the write until it succeeds. Otherwise, on a full disk, a delivered event would be sent again
    /// and again.
    async fn write_patiently(
        &self,
        write: impl Fn(&Connection) -> SqlResult<()> + Copy + Send + 'static,
    ) {
        while self.store.write(write).await.is_err() {
            tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
        }
    }

    async fn post(&self, notification: &Notification) -> Result<(), Failure> {
        let message = if self.webhook.is_slack {
            Message::slack(notification)
        } else {
            Message::plain(notification)
        };
        let body = serde_json::to_string(&message).map_err(Failure::other)?;
        let request = self
            .http
            .post(&self.webhook.url)
            .content_type("application/json");
        let sent = run_blocking(move || request.send(body))
            .await
            .map_err(Failure::other)?;
        let response = sent.map_err(Failure::other)?;
        if response.status().is_success() {
            Ok(())
        } else {
            Err(Failure::of_response(&response))
        }
    }
}
