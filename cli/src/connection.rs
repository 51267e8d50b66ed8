//! Finds the coordinator: one at a URL, the daemon that serves a database, or one inside this process.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint, Server};
use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role, daemon_address};
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::v1::history_client::HistoryClient;
use warpfleet_proto::{KEEPALIVE, MAX_MESSAGE_BYTES};

use crate::arguments::{DEFAULT_ADDRESS, Global};
use crate::failure::Failure;

pub type Client = FleetClient<Channel>;
pub type History = HistoryClient<Channel>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PIPE_BYTES: usize = 1 << 20;

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub fn data_folder() -> Result<PathBuf, Failure> {
    let missing =
        || Failure::Failed("there is no data folder, because HOME is not set: name the file or folder to use".into());
    Ok(dirs::data_dir().ok_or_else(missing)?.join("warpfleet"))
}

impl Global {
    pub fn database(&self) -> Result<PathBuf, Failure> {
        match self.db.clone().or_else(|| variable("WARPFLEET_DB").map(Into::into)) {
            Some(path) => Ok(path),
            None => Ok(data_folder()?.join("warpfleet.db")),
        }
    }

    /// An option beats either variable.
    pub fn named_coordinator(&self) -> Option<String> {
        let from_variable = || variable("WARPFLEET_COORDINATOR").map(|url| url.to_string_lossy().into());
        self.coordinator.clone().or_else(|| from_variable().filter(|_| self.db.is_none()))
    }

    /// The URL of the coordinator that was named, or else of the daemon that serves the database.
    pub fn fleet_url(&self) -> Option<String> {
        self.named_coordinator().or_else(|| daemon_address(&self.database().ok()?))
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
            return connect(&url).await;
        }
        start_inside(&self.existing_database()?, Role::Reader).await
    }

    /// Only the default one is made if it is missing, since a name may be mistyped.
    pub fn existing_database(&self) -> Result<PathBuf, Failure> {
        match self.database()? {
            path if path.exists() || self.db.is_none() => Ok(path),
            path => {
                Err(Failure::BadInput(format!("there is no database {}; `warpfleet run` makes one", path.display())))
            }
        }
    }
}

pub fn client(channel: Channel) -> Client {
    Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub fn history(channel: Channel) -> History {
    History::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub fn endpoint(url: &str) -> Result<Endpoint, Failure> {
    let whole = if url.contains("://") { url.trim().to_owned() } else { format!("http://{}", url.trim()) };
    let endpoint = Endpoint::from_shared(whole).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
    let endpoint =
        endpoint.ok_or_else(|| Failure::BadInput(format!("a coordinator's URL is http://HOST:PORT, not `{url}`")))?;
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).keep_alive_while_idle(true);
    Ok(endpoint.http2_keep_alive_interval(KEEPALIVE).keep_alive_timeout(KEEPALIVE))
}

pub async fn connect(url: &str) -> Result<Channel, Failure> {
    endpoint(url)?.connect().await.map_err(|error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Failure::Failed(format!("cannot reach a coordinator at {url}: {cause}; is `warpfleet coordinator` running?"))
    })
}

/// Starts a coordinator that speaks gRPC over pipes in memory, so nobody else can reach it.
pub async fn start_inside(database: &Path, role: Role) -> Result<Channel, Failure> {
    let coordinator = Coordinator::open(database, role, DEFAULT_LEASE_TIMEOUT).await?;
    let (pipes, incoming) = tokio::sync::mpsc::unbounded_channel();
    let incoming = UnboundedReceiverStream::new(incoming).map(Ok::<_, std::io::Error>);
    tokio::spawn(Server::builder().add_routes(coordinator.routes()).serve_with_incoming(incoming));
    tokio::spawn(async move { coordinator.work(Duties::default()).await });
    let connector = tower::service_fn(move |_| {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        std::future::ready(pipes.send(theirs).map(|()| TokioIo::new(ours)).map_err(|_| "the coordinator has stopped"))
    });
    Ok(Endpoint::from_static("http://in-process").connect_with_connector_lazy(connector))
}
