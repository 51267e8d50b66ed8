//! Which of a run's results stand for their series, where a benchmark has tuning axes.

use std::collections::HashMap;

use rusqlite::{Connection, Result};
use warpfleet_matrix::Lineage;

use super::series::Axes;
use super::{Json, runs};
use crate::scheduler::RunId;

/// By benchmark.
pub fn lineages(connection: &Connection, run: RunId) -> Result<HashMap<String, Lineage>> {
    let benchmarks = runs::benchmarks(connection, run)?;
    Ok(benchmarks
        .iter()
        .map(|benchmark| {
            (
                benchmark.name.clone(),
                warpfleet_results::lineage(benchmark),
            )
        })
        .collect())
}

/// A result, as far as its place in a family of configurations goes.
pub struct Entrant {
    pub id: i64,
    pub benchmark: String,
    pub axes: Axes,
    pub method: String,
    pub target_position: u32,
}

/// The part that a result has in the history.
pub enum Part {
    /// In the series of these axes, with a point if it has a time. The second are the values of its tuning axes.
    Stands([Axes; 2]),
    /// In that series, with no point.
    RunnerUp(Axes),
    /// A configuration that its target cannot run is no loss, while another runs.
    Nothing,
}

type Family = (String, String, String, u32);

pub struct Contest {
    lineages: HashMap<String, Lineage>,
    winners: HashMap<Family, i64>,
}

impl Contest {
    pub fn of_run(connection: &Connection, run: RunId) -> Result<Self> {
        let mut contest = Self {
            lineages: lineages(connection, run)?,
            winners: HashMap::new(),
        };
        contest
            .lineages
            .retain(|_, lineage| !lineage.tuning.is_empty());
        // The last to be inserted stays: the fastest, and of equals the first.
        let mut statement = connection.prepare(
            "SELECT id, benchmark, axes, method, target_position FROM results
             WHERE ?2 AND run_id = ?1 AND status = 'ok' ORDER BY time_ns DESC, cell DESC, row DESC",
        )?;
        let mut rows = statement.query((run, !contest.lineages.is_empty()))?;
        while let Some(row) = rows.next()? {
            let (id, benchmark, Json(axes), method, target_position) = row.try_into()?;
            let family = contest.family(&Entrant {
                id,
                benchmark,
                axes,
                method,
                target_position,
            });
            contest.winners.extend(family.map(|family| (family, id)));
        }
        Ok(contest)
    }

    fn family(
        &self,
        Entrant {
            benchmark,
            axes,
            method,
            target_position,
            ..
        }: &Entrant,
    ) -> Option<Family> {
        Some((
            benchmark.clone(),
            self.lineages.get(benchmark)?.series_key(axes),
            method.clone(),
            *target_position,
        ))
    }

    pub fn part_of(&self, entrant: &Entrant, status: &str) -> Part {
        let alone = || Part::Stands([entrant.axes.clone(), Axes::new()]);
        let Some(family) = self.family(entrant) else {
            return alone();
        };
        let [kept, tuned] = self.lineages[&entrant.benchmark].split(&entrant.axes);
        match (self.winners.get(&family), status) {
            // Each failure is news of its own, so it has a series of its own.
            (_, "failed") => alone(),
            (Some(&winner), "ok") if winner != entrant.id => Part::RunnerUp(kept),
            (Some(_), "skipped") => Part::Nothing,
            _ => Part::Stands([kept, tuned]),
        }
    }
}
