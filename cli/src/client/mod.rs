//! Calls a coordinator. This is the only folder that knows gRPC's messages: callers see the model's types.

mod alerts;
mod edits;
mod fleet;
mod import;
mod results;
mod runs;
mod schedules;
mod series;
mod spool;
mod tokens;

use std::path::Path;
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Endpoint, Server};
use tonic::{Code, Response, Status};
use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role};
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::v1::history_client::HistoryClient;
use warpfleet_proto::{Channel, Credentials, MAX_MESSAGE_BYTES, Malformed, required};

pub use self::import::{ImportCounts, ImportSpool, ImportedRecord, RowOrder, SpooledFile};
pub use self::runs::PollError;
pub use self::series::{SeriesPart, SpooledChanges, SpooledHistory};
pub use self::tokens::{CreatedToken, TokenRequest};
use crate::failure::Failure;

/// A call that is safe to repeat is repeated for this long.
const RETRY_TIME: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PIPE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Client {
    channel: Channel,
}

impl Client {
    pub fn new(channel: Channel) -> Self {
        Self { channel }
    }

    /// Starts a coordinator inside this process. It speaks gRPC over pipes in memory, so nobody else can reach it.
    pub async fn in_process(database: &Path, role: Role) -> Result<Self, Failure> {
        let coordinator = Coordinator::open(database, role, DEFAULT_LEASE_TIMEOUT).await?;
        let (pipe_sender, pipes) = tokio::sync::mpsc::unbounded_channel();
        let incoming = UnboundedReceiverStream::new(pipes).map(Ok::<_, std::io::Error>);
        let server = Server::builder().add_routes(coordinator.routes());
        tokio::spawn(server.serve_with_incoming(incoming));
        tokio::spawn(async move { coordinator.work(Duties::default()).await });

        let connector = tower::service_fn(move |_uri| {
            let (client_end, server_end) = tokio::io::duplex(PIPE_BYTES);
            std::future::ready(match pipe_sender.send(server_end) {
                Ok(()) => Ok(TokioIo::new(client_end)),
                Err(_) => Err("the coordinator has stopped"),
            })
        });
        let transport =
            Endpoint::from_static("http://in-process").connect_with_connector_lazy(connector);
        Ok(Self::new(Credentials::default().over(transport)))
    }

    /// The connection itself, for an agent inside this process to share.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    fn fleet_service(&self) -> FleetClient<Channel> {
        FleetClient::new(self.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn history_service(&self) -> HistoryClient<Channel> {
        HistoryClient::new(self.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

/// Converts a field that every answer must have. `name` is what a message calls the field.
fn convert_field<M, T>(field: Option<M>, name: &str) -> Result<T, Failure>
where
    T: TryFrom<M, Error = Malformed>,
{
    Ok(required(field, name)?.try_into()?)
}

/// Repeats a call while the connection is down or calls come too fast. The call must be safe to repeat.
async fn with_retries<T>(
    mut call: impl AsyncFnMut() -> Result<Response<T>, Status>,
) -> Result<T, Status> {
    let mut first_failure = None;
    loop {
        let status = match call().await {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => status,
        };
        let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
        if !is_transient(&status) || failing_for >= RETRY_TIME {
            return Err(status);
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn is_transient(status: &Status) -> bool {
    // A status that the coordinator itself has sent has no source.
    let is_from_connection = std::error::Error::source(status).is_some();
    is_from_connection || matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
}
