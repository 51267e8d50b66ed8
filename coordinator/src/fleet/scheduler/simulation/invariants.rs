//! Checks what must hold after every step of the simulation, and at its end.

use std::collections::BTreeMap;

use warpfleet_model::{CellId, Outcome, ReasonCode, ResultId, RunId, RunState};
use warpfleet_store::{leases, runs};

use super::agent::{Kernel, kernel_of};
use super::coordinator::SHORT_DEADLINE_RUN;
use super::{CELLS_PER_RUN, Event, World};
use crate::fleet::recording::MAX_ATTEMPTS;
use crate::fleet::scheduler::Scheduler;

#[derive(PartialEq)]
pub struct StoredResult {
    id: ResultId,
    time_ns: Option<f64>,
    reason_code: Option<ReasonCode>,
}

/// How often the scheduler has the cell, whether it is waiting or leased.
fn count_copies(scheduler: &Scheduler, cell: CellId) -> usize {
    let Some(run) = scheduler.runs.get(&cell.run) else {
        return 0;
    };
    let mut copies = 0;
    for state in &run.queues {
        for waiting in [&state.queue.cells, &state.retries] {
            if waiting.contains(&cell.number) {
                copies += 1;
            }
        }
    }
    if run.leased.contains_key(&cell.number) {
        copies += 1;
    }
    copies
}

impl World<'_> {
    /// The scheduler has each open cell exactly once. It has an ended cell only until it hears of the end.
    pub fn check_scheduler(&self) {
        let Some(scheduler) = &self.scheduler else {
            return;
        };
        scheduler.check_indexes();

        for &run in &self.runs {
            if self.cancelled_runs.contains(&run) {
                continue;
            }
            for number in 0..CELLS_PER_RUN {
                let cell = CellId { run, number };
                let copies = count_copies(scheduler, cell);
                if self.results.contains_key(&cell) {
                    assert!(
                        copies == 0 || (copies == 1 && self.has_unapplied_end(cell)),
                        "the ended {cell:?}"
                    );
                } else {
                    assert_eq!(copies, 1, "the open {cell:?}");
                }
            }
        }
    }

    fn has_unapplied_end(&self, cell: CellId) -> bool {
        self.unapplied_commits
            .iter()
            .flat_map(|commit| &commit.attempts)
            .any(|attempt| attempt.cell == cell && attempt.has_cell_ended)
    }

    pub fn check_database(&mut self) {
        let results = self.read_results();
        for (cell, first) in &self.results {
            assert!(results.get(cell) == Some(first), "a result changed or went");
        }

        for (&cell, result) in &results {
            if self.results.contains_key(&cell) {
                continue;
            }
            self.check_new_result(cell, result);
            self.note(match &result.reason_code {
                None => Event::CellMeasured,
                Some(code) => Event::CellFailed(code.clone()),
            });
        }
        self.results = results;

        for &run in &self.runs {
            self.check_failed_attempts(run);
        }
    }

    fn read_results(&self) -> BTreeMap<CellId, StoredResult> {
        let query = "SELECT run_id, cell, id, time_ns, reason_code FROM results";
        let mut statement = self.database.prepare_cached(query).unwrap();
        let mut rows = statement.query([]).unwrap();

        let mut results = BTreeMap::new();
        while let Some(row) = rows.next().unwrap() {
            let cell = CellId {
                run: RunId(row.get_unwrap("run_id")),
                number: row.get_unwrap("cell"),
            };
            let reason_code: Option<String> = row.get_unwrap("reason_code");
            let result = StoredResult {
                id: ResultId(row.get_unwrap("id")),
                time_ns: row.get_unwrap("time_ns"),
                reason_code: reason_code.map(|code| code.parse().unwrap()),
            };
            results.insert(cell, result);
        }
        results
    }

    /// A cell ends as its kernel does, unless it passes its deadline or has used up its attempts.
    fn check_new_result(&self, cell: CellId, result: &StoredResult) {
        match &result.reason_code {
            None => {
                let time_ns = result.time_ns.unwrap();
                assert!(
                    kernel_of(cell) == Kernel::Succeeds { time_ns },
                    "{cell:?} has another's time"
                );
            }
            Some(ReasonCode::KernelTrap) => assert!(kernel_of(cell) == Kernel::Traps),
            Some(ReasonCode::TargetAway) => assert_eq!(cell.run, SHORT_DEADLINE_RUN),
            Some(_) => {
                let attempts = self
                    .started_leases
                    .iter()
                    .filter(|lease| self.cell_of_lease[lease] == Some(cell))
                    .count();
                assert!(
                    attempts >= MAX_ATTEMPTS as usize,
                    "{cell:?} failed after {attempts} attempts"
                );
            }
        }
    }

    /// Only a lease that had started counts as a failed attempt, and an open cell has attempts left.
    fn check_failed_attempts(&self, run: RunId) {
        let mut failures_by_cell = [0; CELLS_PER_RUN as usize];
        for lease in leases::of_run(self.database, run).unwrap() {
            if lease.failed {
                assert!(
                    self.started_leases.contains(&lease.id),
                    "{:?} only waited, and was counted as an attempt",
                    lease.cell
                );
                failures_by_cell[lease.cell.number as usize] += 1;
            }
        }
        for failures in failures_by_cell {
            assert!(failures < MAX_ATTEMPTS);
        }
    }

    /// An agent forgets an outcome that has been acknowledged, so a final outcome must have ended its cell.
    pub fn check_acknowledged(&self, cell: CellId, outcome: &Outcome) {
        if let Err(reason) = outcome
            && reason.code.is_retryable()
        {
            return;
        }
        assert!(
            self.results.contains_key(&cell) || self.cancelled_runs.contains(&cell.run),
            "{cell:?} was lost"
        );
    }

    pub fn check_runs_have_ended(&self) {
        for &id in &self.runs {
            let run = runs::get(self.database, id).unwrap().unwrap();
            let result_count = self.results.keys().filter(|cell| cell.run == id).count();
            assert_eq!(run.ok + run.failed, result_count as u32);

            if !self.cancelled_runs.contains(&id) {
                assert_eq!(run.state, RunState::Done);
                assert_eq!(run.ok + run.failed, CELLS_PER_RUN);
            }
            assert_eq!(leases::of_run(self.database, id).unwrap(), []);
        }
    }
}
