//! Reads what a review's decisions need. Nothing is decided here.

use std::collections::hash_map::{Entry, HashMap};

use warpfleet_model::{ResultId, RunId, RunState, SeriesId, SeriesIdentity};
use warpfleet_store::alerts::KnownSlowdown;
use warpfleet_store::changes::{self, SeriesState, StoredChange};
use warpfleet_store::series::{self, SeriesResults};
use warpfleet_store::{
    Connection, SqlResult, alerts, expected, points, provenance, results, runs, steps,
};

use super::decide::{
    self, Absence, Anomaly, Expectation, KnownResults, OtherSeries, RunContents, SeriesHistory,
    SeriesScreening, TuningWinners,
};
use super::joining::{CountedRun, Succession, Successions};

pub fn tuning_winners(connection: &Connection, run: RunId) -> SqlResult<TuningWinners> {
    let mut winners = TuningWinners::new(runs::benchmarks(connection, run)?);
    if winners.has_tuning_axes() {
        results::visit_slowest_first(connection, run, |result| winners.replace_with(result))?;
    }
    Ok(winners)
}

#[derive(Default)]
pub struct ScreenedBatch {
    pub series: Vec<SeriesScreening>,
    pub updates: Updates,
}

/// What is stored straight after the screening, whatever becomes of the suspects.
#[derive(Default)]
pub struct Updates {
    changes: Vec<RevisedChanges>,
    expectations: Vec<Expectation>,
}

struct RevisedChanges {
    state: SeriesState,
    changes: Vec<StoredChange>,
}

impl Updates {
    pub fn store(&self, connection: &Connection) -> SqlResult<()> {
        for revised in &self.changes {
            changes::store_revised(connection, revised.state, &revised.changes)?;
        }
        for expectation in &self.expectations {
            results::set_expected(connection, expectation.result, expectation.time_ns)?;
        }
        Ok(())
    }

    /// Reads a series' history, and notes its changes if they are not the stored ones. Returns `None` if the
    /// series has been merged into another.
    pub fn revise(
        &mut self,
        connection: &Connection,
        id: SeriesId,
    ) -> SqlResult<Option<SeriesHistory>> {
        let Some(state) = SeriesState::read(connection, id)? else {
            return Ok(None);
        };
        let history = SeriesHistory::new(
            series::get(connection, id)?,
            points::latest(connection, id, SeriesHistory::WINDOW)?,
            steps::of_series(connection, id)?,
            alerts::alerted_cells(connection, id)?,
        );

        let stored = changes::stored(connection, id)?;
        let changes = history.revise_changes(&stored);
        if changes != stored {
            self.changes.push(RevisedChanges { state, changes });
        }
        Ok(Some(history))
    }
}

pub fn screen_batch(connection: &Connection, batch: &[SeriesResults]) -> SqlResult<ScreenedBatch> {
    let mut screened = ScreenedBatch::default();
    let mut slowdowns = KnownSlowdowns::default();
    for of_run in batch {
        let Some(history) = screened.updates.revise(connection, of_run.series)? else {
            continue;
        };
        let Some(comparison) = decide::compare(&history, &of_run.results) else {
            continue;
        };

        let mut known = KnownResults::default();
        load_results(connection, &mut known, comparison.results_needed(&history))?;
        for anomaly in &comparison.anomalies {
            load_results_around(connection, &mut known, anomaly, &history)?;
        }
        screened
            .updates
            .expectations
            .extend(&comparison.expectations);

        let mut screening = SeriesScreening::new(&history, comparison, &known);
        for suspect in &mut screening.suspects {
            if let Some(previous) = &suspect.previous_revision {
                let known =
                    slowdowns.of(connection, &history.series.identity, previous.cell.run)?;
                suspect.known_slowdowns = known.to_vec();
            }
        }
        screened.series.push(screening);
    }
    Ok(screened)
}

/// Many suspects of a run share their benchmark and their last good run.
#[derive(Default)]
struct KnownSlowdowns(HashMap<(String, RunId), Vec<KnownSlowdown>>);

impl KnownSlowdowns {
    fn of(
        &mut self,
        connection: &Connection,
        series: &SeriesIdentity,
        after: RunId,
    ) -> SqlResult<&[KnownSlowdown]> {
        let slowdowns = match self.0.entry((series.benchmark.clone(), after)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(alerts::known_slowdowns(
                connection,
                &series.project,
                &series.benchmark,
                after,
            )?),
        };
        Ok(slowdowns)
    }
}

fn load_results(
    connection: &Connection,
    known: &mut KnownResults,
    ids: Vec<ResultId>,
) -> SqlResult<()> {
    for id in ids {
        if known.get(id).is_none() {
            known.insert(provenance::of_result(connection, id)?);
        }
    }
    Ok(())
}

fn load_results_around(
    connection: &Connection,
    known: &mut KnownResults,
    anomaly: &Anomaly,
    history: &SeriesHistory,
) -> SqlResult<()> {
    load_results(connection, known, anomaly.results_needed(history))?;
    if let Some(wanted) = anomaly.earlier_best_if_beaten(history, known) {
        let alternatives = provenance::alternatives(connection, anomaly.result)?;
        if let Some(rival) = alternatives.iter().find(|other| other.axes.covers(&wanted)) {
            known.insert_rival(wanted, provenance::of_result(connection, rival.id)?);
        }
    }
    Ok(())
}

/// Finds what the run says of the series in which it has no result.
pub fn screen_other_series(
    connection: &Connection,
    counted: &CountedRun,
) -> SqlResult<OtherSeries> {
    Ok(OtherSeries {
        mended_cells: alerts::mended_elsewhere(connection, counted.run.id)?,
        absences: absences(connection, counted)?,
    })
}

fn absences(connection: &Connection, counted: &CountedRun) -> SqlResult<Vec<Absence>> {
    let CountedRun { run, matrix, .. } = counted;
    // The cells of a cancelled run may simply not have had their turn.
    if run.state != RunState::Done {
        return Ok(Vec::new());
    }
    let absent = expected::absent_from(connection, run, matrix)?;
    if absent.is_empty() {
        return Ok(Vec::new());
    }
    // Two teams may give their matrices one name.
    let is_other_matrix =
        run.schedule.is_none() && !expected::shares_benchmark(connection, run, matrix)?;
    if is_other_matrix {
        return Ok(absent.into_iter().map(Absence::from_other_matrix).collect());
    }

    let contents = RunContents::new(
        run,
        runs::targets(connection, run.id)?,
        runs::benchmarks(connection, run.id)?,
        expected::failures_and_rows(connection, run.id)?,
    );
    let mut successions = Successions::new(counted);
    let mut absences = Vec::new();
    for series in absent {
        let Some(kind) = contents.absence_of(&series) else {
            continue;
        };
        let succession = successions.after(connection, series.last_run)?;
        if matches!(succession, Succession::IsOlderThan(_)) {
            continue;
        }
        absences.push(Absence {
            kind,
            last_point: points::latest(connection, series.id, 1)?.pop(),
            alerted_cells: alerts::alerted_cells(connection, series.id)?,
            series,
        });
    }
    Ok(absences)
}
