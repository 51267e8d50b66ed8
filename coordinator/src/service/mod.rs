//! The gRPC services.

mod agents;
mod fleet;
mod history;
mod import;
mod schedules;
mod tokens;

use tonic::Status;
use tonic::service::Routes;
use warpfleet_proto::MAX_MESSAGE_BYTES;
use warpfleet_proto::v1::agents_server::AgentsServer;
use warpfleet_proto::v1::fleet_server::FleetServer;
use warpfleet_proto::v1::history_server::HistoryServer;
use warpfleet_proto::v1::schedules_server::SchedulesServer;
use warpfleet_proto::v1::tokens_server::TokensServer;

use crate::Coordinator;

const MAX_NAME_BYTES: usize = 200;

type Reply<T> = Result<tonic::Response<T>, Status>;

impl Coordinator {
    pub fn routes(&self) -> Routes {
        Routes::new(FleetServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(
                HistoryServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(
                SchedulesServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(TokensServer::new(self.clone()))
            .add_service(
                AgentsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
    }
}

fn is_short_line(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control)
}

pub fn require_name(what: &str, name: &str) -> Result<(), Status> {
    match !name.trim().is_empty() && is_short_line(name) {
        true => Ok(()),
        false => Err(Status::invalid_argument(format!(
            "{what} is one line of 1 to {MAX_NAME_BYTES} bytes"
        ))),
    }
}

/// A handler is dropped when its caller hangs up, which must not come between a commit and the scheduler's hearing of it.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Status>> + Send + 'static,
) -> Result<T, Status> {
    tokio::spawn(work)
        .await
        .map_err(|error| Status::internal(error.to_string()))?
}
