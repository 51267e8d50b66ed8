//! What the dashboard asks of a coordinator, because the database does not hold it.

use std::collections::BTreeMap;

use warpfleet_model::{Agent, AlertId, FleetTarget, RunId, WaitingCells};

use crate::problem::Problem;

pub trait Backend: Send + Sync + 'static {
    /// Who sent a request. It is taken from the request's extensions, where the coordinator's guard
    /// has put it.
    type Caller: Clone + Send + Sync + 'static;

    /// Whether a daemon serves the database, in this process or in another.
    fn is_served(&self) -> bool;

    fn fleet(&self) -> impl Future<Output = Result<LiveFleet, Problem>> + Send;

    fn waiting_cells(&self) -> impl Future<Output = Result<WaitingByRun, Problem>> + Send;

    /// Moves an alert into another state. `state` is the form's text, which the backend must check.
    fn triage(
        &self,
        caller: Self::Caller,
        alert: AlertId,
        state: String,
        note: String,
    ) -> impl Future<Output = Result<(), Problem>> + Send;
}

/// The fleet as it is at this moment.
pub struct LiveFleet {
    pub targets: Vec<FleetTarget>,
    pub agents: Vec<Agent>,
}

/// The cells of each open run that no agent can take. An entry without a target stands for all of
/// the cells that its run has left.
pub type WaitingByRun = BTreeMap<RunId, Vec<WaitingCells>>;
