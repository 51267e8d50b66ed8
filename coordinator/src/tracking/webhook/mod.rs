//! Sends each event of each alert to a URL, in order and with retries. docs/regressions.md says when an
//! event is postponed or dropped.

mod message;
mod retry;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use warpfleet_model::BlobId;
use warpfleet_store::Store;
use warpfleet_store::outbox::{self, Receiver};

use self::sender::Sender;

const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(5);
/// An undelivered event is given up when it is this old, if its alert is closed or its URL is no longer in
/// use.
const DAYS_TO_RETRY: u32 = 7;

#[derive(Clone)]
pub struct Webhook {
    url: Uri,
    is_slack: bool,
}

impl Webhook {
    /// The error does not repeat the URL, which is a secret.
    pub fn new(url: &str, is_slack: bool) -> Result<Self, String> {
        match url.trim().parse::<Uri>() {
            Ok(url)
                if matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some() =>
            {
                Ok(Self { url, is_slack })
            }
            _ => Err("a webhook's URL starts with http:// or https://".into()),
        }
    }

    /// The database knows a webhook by a hash of its format and URL. That hash is stored, so the hashed
    /// text must not change.
    fn receiver(&self) -> Receiver {
        Receiver {
            hash: BlobId::of(format!("{} {}", self.is_slack, self.url).as_bytes()),
            host: self.url.host().unwrap_or_default().into(),
        }
    }
}

/// Starts a task for each webhook. It returns after a first attempt to subscribe them, so that they miss
/// no alert that is raised afterwards.
pub async fn start_webhooks(store: Arc<Store>, webhooks: Vec<Webhook>) {
    let mut is_subscribed = subscribe(&store, &webhooks).await;
    tokio::spawn(async move {
        while !is_subscribed {
            tokio::time::sleep(PAUSE_AFTER_STORE_ERROR).await;
            is_subscribed = subscribe(&store, &webhooks).await;
        }
        for webhook in webhooks {
            tokio::spawn(Sender::new(store.clone(), webhook).run());
        }
    });
}

async fn subscribe(store: &Store, webhooks: &[Webhook]) -> bool {
    let receivers: Vec<_> = webhooks.iter().map(Webhook::receiver).collect();
    let subscribed =
        store.write(move |connection| outbox::subscribe(connection, &receivers, DAYS_TO_RETRY));
    subscribed.await.is_ok()
}
