//! Finds the coordinator: one at a URL, the daemon that serves a database, or one inside this process.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Endpoint, Server};
use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role, daemon_address};
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::v1::history_client::HistoryClient;
use warpfleet_proto::{Channel, Credentials, MAX_MESSAGE_BYTES, root_cause};

use crate::arguments::{DEFAULT_ADDRESS, Global};
use crate::failure::Failure;
use crate::private::data_folder;

pub type Client = FleetClient<Channel>;
pub type History = HistoryClient<Channel>;

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(250);
const PIPE_BYTES: usize = 1 << 20;

pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Global {
    pub fn database(&self) -> Result<PathBuf, Failure> {
        match self
            .db
            .clone()
            .or_else(|| variable("WARPFLEET_DB").map(Into::into))
        {
            Some(path) => Ok(path),
            None => Ok(data_folder()?.join("warpfleet.db")),
        }
    }

    /// For commands that must be on the file's own machine.
    pub fn own_database(&self, command: &str) -> Result<PathBuf, Failure> {
        match self.named_coordinator() {
            Some(url) => Err(Failure::BadInput(format!(
                "`{command}` works on a database file, not on {url}: name one with --db"
            ))),
            None => self.database(),
        }
    }

    /// An option beats either variable, and the credentials come last.
    pub fn named_coordinator(&self) -> Option<String> {
        let from_variable =
            || variable("WARPFLEET_COORDINATOR").map(|url| url.to_string_lossy().into());
        self.coordinator.clone().or_else(|| {
            from_variable()
                .or(self.credentials.coordinator.clone())
                .filter(|_| self.db.is_none())
        })
    }

    /// The URL of the coordinator that was named, or else of the daemon that serves the database.
    pub fn fleet_url(&self) -> Option<String> {
        self.named_coordinator()
            .or_else(|| daemon_address(&self.database().ok()?))
    }

    /// For commands that need a daemon.
    pub fn daemon_url(&self) -> Result<String, Failure> {
        match (self.fleet_url(), &self.db) {
            (Some(url), _) => Ok(url),
            (None, None) => Ok(DEFAULT_ADDRESS.into()),
            (None, Some(path)) => Err(Failure::Failed(format!(
                "no coordinator serves {}: start one, or use `warpfleet run`",
                path.display()
            ))),
        }
    }

    /// For commands that work with or without a daemon.
    pub async fn client(&self) -> Result<Client, Failure> {
        self.channel().await.map(client)
    }

    pub async fn history(&self) -> Result<History, Failure> {
        self.channel().await.map(history)
    }

    pub async fn channel(&self) -> Result<Channel, Failure> {
        if let Some(url) = self.fleet_url() {
            return self.connect(&url).await;
        }
        start_inside(&self.existing_database()?, Role::Reader).await
    }

    /// It connects with its first call.
    pub fn lazy_channel(&self, url: &str) -> Result<Channel, Failure> {
        let credentials = self.credentials.credentials()?;
        Ok(credentials.connect_lazily(&credentials.endpoint(url).map_err(Failure::BadInput)?))
    }

    pub async fn connect(&self, url: &str) -> Result<Channel, Failure> {
        let credentials = self.credentials.credentials()?;
        credentials.connect(&credentials.endpoint(url).map_err(Failure::BadInput)?).await.map_err(|error| {
            let cause = root_cause(&error);
            let advice = match cause.contains("certificate") {
                true => "--credentials or --ca-file names its authority, and the URL must have one of its certificate's names",
                false if cause.contains("corrupt message") => "it does not seem to use TLS",
                false if cause.contains("another user") => "give one with --credentials, or run your own coordinator on another port",
                false => "is `warpfleet coordinator` running?",
            };
            Failure::Failed(format!("cannot reach a coordinator at {url}: {cause}; {advice}"))
        })
    }

    /// Only the default one is made if it is missing, since a name may be mistyped.
    pub fn existing_database(&self) -> Result<PathBuf, Failure> {
        match self.database()? {
            path if path.exists() || self.db.is_none() => Ok(path),
            path => Err(Failure::BadInput(format!(
                "there is no database {}; `warpfleet run` makes one",
                path.display()
            ))),
        }
    }
}

pub fn client(channel: Channel) -> Client {
    Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub fn history(channel: Channel) -> History {
    History::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Repeats a call that is safe to repeat, while the link is down or calls come too fast.
pub async fn patiently<T>(
    mut call: impl AsyncFnMut() -> Result<T, tonic::Status>,
) -> Result<T, tonic::Status> {
    let mut first_failure = None;
    loop {
        match call().await {
            Err(failure)
                if is_passing(&failure)
                    && first_failure.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
            {
                tokio::time::sleep(PAUSE).await;
            }
            answer => return answer,
        }
    }
}

/// What the coordinator itself has said has no source.
fn is_passing(failure: &tonic::Status) -> bool {
    std::error::Error::source(failure).is_some()
        || matches!(
            failure.code(),
            tonic::Code::Unavailable | tonic::Code::ResourceExhausted
        )
}

/// Starts a coordinator that speaks gRPC over pipes in memory, so nobody else can reach it.
pub async fn start_inside(database: &Path, role: Role) -> Result<Channel, Failure> {
    let coordinator = Coordinator::open(database, role, DEFAULT_LEASE_TIMEOUT).await?;
    let (pipes, incoming) = tokio::sync::mpsc::unbounded_channel();
    let incoming = UnboundedReceiverStream::new(incoming).map(Ok::<_, std::io::Error>);
    tokio::spawn(
        Server::builder()
            .add_routes(coordinator.routes())
            .serve_with_incoming(incoming),
    );
    tokio::spawn(async move { coordinator.work(Duties::default()).await });
    let connector = tower::service_fn(move |_| {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        std::future::ready(
            pipes
                .send(theirs)
                .map(|()| TokioIo::new(ours))
                .map_err(|_| "the coordinator has stopped"),
        )
    });
    Ok(Credentials::default()
        .over(Endpoint::from_static("http://in-process").connect_with_connector_lazy(connector)))
}
