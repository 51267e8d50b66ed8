//! The gRPC services of `warpfleet.v1`, with health and reflection beside them.

mod agents;
mod edits;
mod fleet;
mod history;
mod import;
mod roles;
mod schedules;
mod tokens;

use std::time::Duration;

use axum::middleware;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use warpfleet_proto::v1::agents_server::AgentsServer;
use warpfleet_proto::v1::edits_server::EditsServer;
use warpfleet_proto::v1::fleet_server::FleetServer;
use warpfleet_proto::v1::history_server::HistoryServer;
use warpfleet_proto::v1::schedules_server::SchedulesServer;
use warpfleet_proto::v1::tokens_server::TokensServer;
use warpfleet_proto::{DESCRIPTORS, KEEPALIVE, MAX_MESSAGE_BYTES};
use warpfleet_store::{Connection, SqlResult};

use super::Port;
use crate::access::Caller;
use crate::coordinator::Coordinator;
use crate::error::{Error, ErrorKind};

const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// The limit on a health check's request is small, because anyone can send one without a token.
const MAX_HEALTH_BYTES: usize = 1 << 10;
const MAX_HEADER_BYTES: u32 = 16 << 10;
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

type Reply<T> = Result<Response<T>, Status>;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Invalid => Code::InvalidArgument,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::NotPossibleNow => Code::FailedPrecondition,
            ErrorKind::ChangedMeanwhile => Code::Aborted,
            ErrorKind::DuplicateAgent => Code::AlreadyExists,
            ErrorKind::Unauthenticated => Code::Unauthenticated,
            ErrorKind::Forbidden => Code::PermissionDenied,
            ErrorKind::RateLimited => Code::ResourceExhausted,
            ErrorKind::TryAgain => Code::Unavailable,
            ErrorKind::DataLoss => Code::DataLoss,
            ErrorKind::Internal => Code::Internal,
        };
        Self::new(code, error.message)
    }
}

/// A request without a `Caller` came from this process itself, because the guard of a port adds one.
fn caller_of<T>(request: &Request<T>) -> Caller {
    request
        .extensions()
        .get()
        .copied()
        .unwrap_or_else(Caller::this_process)
}

fn to_messages<T: Into<M>, M>(values: Vec<T>) -> Vec<M> {
    values.into_iter().map(Into::into).collect()
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

impl Coordinator {
    /// The services without any guard, for a client in the same process.
    pub fn routes(&self) -> Routes {
        Routes::new(FleetServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(
                HistoryServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(
                SchedulesServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(EditsServer::new(self.clone()))
            .add_service(TokensServer::new(self.clone()))
            .add_service(
                AgentsServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
    }

    /// Returns only if the services fail to start.
    pub async fn serve_grpc(&self, port: Port) -> Result<(), tonic_reflection::server::Error> {
        let (reporter, health) = tonic_health::server::health_reporter();
        let router = self
            .routes()
            .add_service(health.max_decoding_message_size(MAX_HEALTH_BYTES))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .into_axum_router()
            .layer(middleware::from_fn_with_state(
                self.access.clone(),
                roles::guard,
            ));

        let mut http = Builder::new(TokioExecutor::new()).http2_only();
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE)
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            .max_header_list_size(MAX_HEADER_BYTES);
        tokio::join!(
            port.serve(router.with_state(()), "h2", http),
            self.report_health(reporter)
        );
        Ok(())
    }

    /// The coordinator counts as healthy while its database is. Never returns.
    async fn report_health(&self, reporter: HealthReporter) {
        let mut reported = ServingStatus::Serving;
        loop {
            tokio::time::sleep(HEALTH_INTERVAL).await;
            let status = match self.store.health() {
                Ok(()) => ServingStatus::Serving,
                Err(_) => ServingStatus::NotServing,
            };
            if status != reported {
                reporter.set_service_status("", status).await;
                reported = status;
            }
        }
    }

    /// Answers a call that only reads the database.
    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> SqlResult<T> + Send + 'static,
    ) -> Result<T, Error> {
        Ok(self.store.read(query).await?)
    }
}
