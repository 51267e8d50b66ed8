//! Loads a run for the pages that show one.

use warpfleet_model::{CellResult, Run, RunId};
use warpfleet_results::{Pool, Results};
use warpfleet_store::{Connection, StoreError, runs};

use crate::kernel::targets_of_run;
use crate::problem::Problem;

pub fn find_run(connection: &Connection, id: RunId) -> Result<Run, Problem> {
    runs::get(connection, id)?.ok_or_else(|| {
        Problem::not_found(format!("There is no run {id}. “Runs” above lists them."))
    })
}

/// The run with those of its results that the caller has read.
pub fn run_with_results(
    connection: &Connection,
    id: RunId,
    cells: Vec<CellResult>,
) -> Result<Results, Problem> {
    let mut results = Results::new(
        find_run(connection, id)?,
        targets_of_run(connection, id)?,
        runs::benchmarks(connection, id)?,
    );
    let mut pool = Pool::default();
    for cell in cells {
        results
            .push(cell, &mut pool)
            .map_err(|error| StoreError::Failed(error.to_string()))?;
    }
    Ok(results)
}
