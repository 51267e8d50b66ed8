//! The gRPC services.

mod agents;
mod fleet;
mod history;
mod schedules;

use tonic::Status;
use tonic::service::Routes;
use warpfleet_proto::MAX_MESSAGE_BYTES;
use warpfleet_proto::v1::agents_server::AgentsServer;
use warpfleet_proto::v1::fleet_server::FleetServer;
use warpfleet_proto::v1::history_server::HistoryServer;
use warpfleet_proto::v1::schedules_server::SchedulesServer;

use crate::Coordinator;

type Reply<T> = Result<tonic::Response<T>, Status>;

impl Coordinator {
    pub fn routes(&self) -> Routes {
        Routes::new(FleetServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(HistoryServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(SchedulesServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(AgentsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }
}

/// A handler is dropped when its caller hangs up, which must not come between a commit and the scheduler's hearing of it.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Status>> + Send + 'static,
) -> Result<T, Status> {
    tokio::spawn(work).await.map_err(|error| Status::internal(error.to_string()))?
}
