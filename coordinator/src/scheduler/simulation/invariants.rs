//! What must hold after every step.

use std::collections::BTreeMap;

use warpfleet_model::Outcome;

use super::agent::{Kernel, kernel_of};
use super::{CELLS, World};
use crate::scheduler::CellId;
use crate::store::leases::{self, ATTEMPTS};
use crate::store::runs;

/// A result's row, time and reason code.
pub type Stored = (i64, Option<f64>, Option<String>);

impl World<'_> {
    pub fn check_scheduler(&self) {
        let Some(scheduler) = &self.scheduler else {
            return;
        };
        scheduler.check_books();
        for &id in self.runs.iter().filter(|run| !self.cancelled.contains(run)) {
            for cell in (0..CELLS).map(|number| CellId { run: id, number }) {
                let places = scheduler.runs.get(&id).map_or(0, |run| {
                    let sets = run
                        .lines
                        .iter()
                        .flat_map(|line| [&line.queue.cells, &line.retries]);
                    sets.filter(|set| set.contains(&cell.number)).count()
                        + usize::from(run.leased.contains_key(&cell.number))
                });
                let mut unheard = self
                    .committed
                    .iter()
                    .flat_map(|committed| &committed.recorded);
                match self.results.contains_key(&cell) {
                    false => assert_eq!(places, 1, "the open {cell:?}"),
                    true => assert!(
                        places == 0
                            || (places == 1 && unheard.any(|it| it.cell == cell && it.has_ended)),
                        "the ended {cell:?}"
                    ),
                }
            }
        }
    }

    pub fn check_database(&mut self) {
        let mut statement = self
            .database
            .prepare_cached("SELECT run_id, cell, id, time_ns, reason_code FROM results")
            .unwrap();
        let rows = statement.query_map([], |row| {
            Ok((
                CellId {
                    run: row.get(0)?,
                    number: row.get(1)?,
                },
                (row.get(2)?, row.get(3)?, row.get(4)?),
            ))
        });
        let results: BTreeMap<CellId, Stored> = rows.unwrap().map(Result::unwrap).collect();
        assert!(
            self.results
                .iter()
                .all(|(cell, first)| results.get(cell) == Some(first)),
            "a result changed or went"
        );
        for (&cell, (_, time_ns, code)) in results
            .iter()
            .filter(|(cell, _)| !self.results.contains_key(cell))
        {
            let attempts = self
                .started
                .iter()
                .filter(|lease| self.cell_of[lease] == Some(cell))
                .count();
            match code.as_deref() {
                None => assert!(
                    kernel_of(cell) == Kernel::Takes(time_ns.unwrap()),
                    "{cell:?} has another's time"
                ),
                Some("kernel_trap") => assert!(kernel_of(cell) == Kernel::Traps),
                Some("target_away") => assert_eq!(cell.run, 3),
                Some(_) => assert!(
                    attempts >= ATTEMPTS as usize,
                    "{cell:?} failed after {attempts} attempts"
                ),
            }
            *self
                .tally
                .entry(code.clone().unwrap_or("ok".into()))
                .or_default() += 1;
        }
        self.results = results;
        for &run in &self.runs {
            let mut strikes = [0; CELLS as usize];
            for lease in leases::of_run(self.database, run)
                .unwrap()
                .iter()
                .filter(|lease| lease.broke_down)
            {
                assert!(
                    self.started.contains(&lease.id),
                    "{:?} only waited, and was charged",
                    lease.cell
                );
                strikes[lease.cell.number as usize] += 1;
            }
            assert!(strikes.iter().all(|&strikes| strikes < ATTEMPTS));
        }
    }

    /// A time, and a kernel's own fault, are final.
    pub fn check_acknowledged(&self, cell: CellId, outcome: &Outcome) {
        let may_be_retried = outcome
            .as_ref()
            .is_err_and(|reason| reason.code.is_breakdown());
        assert!(
            may_be_retried
                || self.results.contains_key(&cell)
                || self.cancelled.contains(&cell.run),
            "{cell:?} was lost"
        );
    }

    pub fn check_ending(&self) {
        for &id in &self.runs {
            let (run, results) = (
                runs::get(self.database, Some(id)).unwrap().unwrap(),
                self.results.keys(),
            );
            assert_eq!(
                run.ok + run.failed,
                results.filter(|cell| cell.run == id).count() as u32
            );
            assert!(
                self.cancelled.contains(&id)
                    || (run.state.as_str(), run.ok + run.failed) == ("done", CELLS)
            );
            assert!(leases::of_run(self.database, id).unwrap().is_empty());
        }
    }
}
