//! Tells the dashboard what only a running coordinator knows.
//!
//! `warpfleet dashboard` may run beside a daemon that serves the same database. It then asks that daemon.

use std::time::Duration;

use axum::http::StatusCode;
use tonic::Status;
use warpfleet_dashboard::{Backend, LiveFleet, Problem, WaitingByRun};
use warpfleet_model::{AlertId, RunId, WaitingCells};
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::{Channel, Credentials, MAX_MESSAGE_BYTES, convert_all, v1};
use warpfleet_store::{daemon_address, runs};

use crate::access::Caller;
use crate::coordinator::Coordinator;
use crate::error::{Error, ErrorKind};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Only the oldest open runs are asked about, since cells go to those first.
const MOST_RUNS: usize = 20;

pub struct DashboardBackend {
    pub coordinator: Coordinator,
    pub credentials: Credentials,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotPossibleNow => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.message)
    }
}

fn daemon_unreachable(failure: Status) -> Error {
    Error::not_possible_now(format!(
        "cannot ask the coordinator that serves this database: {}; `--credentials` may help",
        failure.message()
    ))
}

async fn fleet_of_daemon(mut daemon: FleetClient<Channel>) -> Result<LiveFleet, Status> {
    let targets = daemon
        .list_targets(v1::ListTargetsRequest {})
        .await?
        .into_inner()
        .targets;
    let agents = daemon
        .list_agents(v1::ListAgentsRequest {})
        .await?
        .into_inner()
        .agents;
    Ok(LiveFleet {
        targets: convert_all(targets)?,
        agents: convert_all(agents)?,
    })
}

impl DashboardBackend {
    /// Returns `None` if this process is the daemon, or if there is no daemon.
    fn other_daemon(&self) -> Option<FleetClient<Channel>> {
        if self.coordinator.role.is_daemon() {
            return None;
        }
        let address = daemon_address(self.coordinator.store.path())?;
        let endpoint = self
            .credentials
            .endpoint(&address)
            .ok()?
            .timeout(TIMEOUT)
            .connect_timeout(TIMEOUT);
        let channel = self.credentials.connect_lazily(&endpoint);
        Some(FleetClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    async fn waiting_cells_of(
        &self,
        run: RunId,
        daemon: Option<&mut FleetClient<Channel>>,
    ) -> Result<Vec<WaitingCells>, Error> {
        if self.coordinator.role.is_daemon() {
            return Ok(self.coordinator.fleet.waiting_cells(run));
        }
        let daemon =
            daemon.ok_or_else(|| Error::not_possible_now("no coordinator serves this database"))?;
        let request = v1::GetRunRequest {
            run: Some(run.0),
            wait_ms: 0,
        };
        let details = daemon.get_run(request).await.map_err(daemon_unreachable)?;
        Ok(details
            .into_inner()
            .waiting
            .into_iter()
            .map(Into::into)
            .collect())
    }
}

impl Backend for DashboardBackend {
    type Caller = Caller;

    fn is_served(&self) -> bool {
        self.coordinator.role.is_daemon() || self.other_daemon().is_some()
    }

    async fn fleet(&self) -> Result<LiveFleet, Problem> {
        if let Some(daemon) = self.other_daemon() {
            return Ok(fleet_of_daemon(daemon).await.map_err(daemon_unreachable)?);
        }
        let fleet = &self.coordinator.fleet;
        Ok(LiveFleet {
            targets: fleet.targets(),
            agents: fleet.agents(),
        })
    }

    async fn waiting_cells(&self) -> Result<WaitingByRun, Problem> {
        let mut daemon = self.other_daemon();
        let mut by_run = WaitingByRun::new();
        let open_runs = self.coordinator.store.read(runs::open_for_daemon).await?;
        for run in open_runs.into_iter().take(MOST_RUNS) {
            // The page is still of use without the daemon, so the error is shown as the reason for waiting.
            let waiting = self.waiting_cells_of(run, daemon.as_mut()).await;
            let waiting = waiting.unwrap_or_else(|error| {
                vec![WaitingCells {
                    reason: error.message,
                    ..WaitingCells::default()
                }]
            });
            by_run.insert(run, waiting);
        }
        Ok(by_run)
    }

    async fn triage(
        &self,
        caller: Caller,
        alert: AlertId,
        state: String,
        note: String,
    ) -> Result<(), Problem> {
        let author = self.coordinator.access.author(caller)?;
        self.coordinator
            .history
            .triage(alert, &state, note, author)
            .await?;
        Ok(())
    }
}
