//! One file for each page.

pub mod alert;
pub mod alerts;
pub mod architectures;
pub mod cell;
pub mod compare;
mod explanation;
pub mod fleet;
pub mod history;
pub mod night;
pub mod run;
pub mod runs;
pub mod schedules;
pub mod series;

use rusqlite::Connection;
use warpfleet_proto::v1;
use warpfleet_results::{Pool, Results};

use super::view::{Problem, cell_address};
use crate::scheduler::RunId;
use crate::store;

fn find_run(connection: &Connection, id: RunId) -> Result<v1::Run, Problem> {
    let missing = || Problem::missing(format!("There is no run {id}. “Runs” above lists them."));
    store::runs::get(connection, Some(id))?.ok_or_else(missing)
}

/// The run with some of its results.
fn results_of(
    connection: &Connection,
    id: RunId,
    cells: Vec<v1::CellResult>,
) -> Result<Results, Problem> {
    let mut results = Results::new(v1::GetRunResponse {
        run: Some(find_run(connection, id)?),
        targets: store::runs::targets(connection, id)?
            .iter()
            .map(|(target, _)| target.into())
            .collect(),
        benchmarks: store::runs::benchmarks(connection, id)?,
        ..Default::default()
    })?;
    let mut pool = Pool::default();
    cells
        .into_iter()
        .try_for_each(|cell| results.push(cell, &mut pool))?;
    Ok(results)
}
