//! What only a running coordinator knows. Beside a daemon, `warpfleet dashboard` asks that daemon.

use std::collections::BTreeMap;
use std::time::Duration;

use tonic::{Request, Status};
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::v1::fleet_server::Fleet;
use warpfleet_proto::v1::get_run_response::Waiting;
use warpfleet_proto::{Channel, MAX_MESSAGE_BYTES, v1};

use super::Dashboard;
use crate::scheduler::RunId;
use crate::store::{daemon_address, runs};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Cells go to the oldest runs first.
const MOST_RUNS: usize = 20;

pub type WaitingByRun = BTreeMap<RunId, Vec<Waiting>>;

pub struct LiveFleet {
    pub targets: Vec<v1::list_targets_response::Entry>,
    pub agents: Vec<v1::Agent>,
    pub is_served: bool,
}

fn unasked(failure: Status) -> Status {
    Status::failed_precondition(format!(
        "cannot ask the coordinator that serves this database: {}; `--credentials` may help",
        failure.message()
    ))
}

impl Dashboard {
    fn other_daemon(&self) -> Option<FleetClient<Channel>> {
        let core = &self.coordinator.0;
        let address = if core.is_daemon() {
            None
        } else {
            daemon_address(core.store.path())
        };
        let endpoint = self
            .credentials
            .endpoint(&address?)
            .ok()?
            .timeout(TIMEOUT)
            .connect_timeout(TIMEOUT);
        Some(
            FleetClient::new(self.credentials.connect_lazily(&endpoint))
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
    }

    pub(super) fn is_served(&self) -> bool {
        self.coordinator.0.is_daemon() || self.other_daemon().is_some()
    }

    pub(super) async fn fleet(&self) -> Result<LiveFleet, Status> {
        let (targets, agents) = (
            Request::new(Default::default()),
            Request::new(Default::default()),
        );
        let (targets, agents) = match self.other_daemon() {
            Some(mut daemon) => (
                daemon.list_targets(targets).await.map_err(unasked)?,
                daemon.list_agents(agents).await.map_err(unasked)?,
            ),
            None => (
                self.coordinator.list_targets(targets).await?,
                self.coordinator.list_agents(agents).await?,
            ),
        };
        Ok(LiveFleet {
            targets: targets.into_inner().targets,
            agents: agents.into_inner().agents,
            is_served: self.is_served(),
        })
    }

    pub(super) async fn waiting_of_open_runs(&self) -> Result<WaitingByRun, Status> {
        let (mut waiting, mut daemon) = (WaitingByRun::new(), self.other_daemon());
        for run in self
            .coordinator
            .0
            .store
            .read(runs::open_for_daemon)
            .await?
            .into_iter()
            .take(MOST_RUNS)
        {
            let request = Request::new(v1::GetRunRequest {
                run: Some(run),
                wait_ms: 0,
            });
            let answer = match &mut daemon {
                Some(daemon) => daemon.get_run(request).await.map_err(unasked),
                None if self.coordinator.0.is_daemon() => {
                    Ok(self.coordinator.get_run(request).await?)
                }
                None => Err(Status::unavailable("no coordinator serves this database")),
            };
            let unknown = |why: Status| {
                vec![Waiting {
                    reason: why.message().into(),
                    ..Waiting::default()
                }]
            };
            waiting.insert(
                run,
                answer.map_or_else(unknown, |answer| answer.into_inner().waiting),
            );
        }
        Ok(waiting)
    }
}
