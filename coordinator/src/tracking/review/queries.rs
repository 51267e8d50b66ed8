//! Reads what a review's decisions need, and writes what they have decided. Nothing is decided here.

use warpfleet_model::{AlertId, Change, ResultId, Run, RunId, ScheduleKey, SeriesIdentity};
use warpfleet_store::changes::{self, SeriesState};
use warpfleet_store::results::{self, Cursor};
use warpfleet_store::series::{self, SeriesResults};
use warpfleet_store::{Connection, SqlResult, alerts, cards, points, provenance, runs, schedules};

use super::decide::{
    self, Anomaly, Conclusion, Expectation, KnownResults, NewLevel, Placement, RepeatedResults,
    SeriesHistory, SeriesScreening, TuningWinners,
};
use crate::alerts::{close_as_recovered, raise};

pub fn tuning_winners(connection: &Connection, run: RunId) -> SqlResult<TuningWinners> {
    let mut winners = TuningWinners::new(runs::benchmarks(connection, run)?);
    if winners.has_tuning_axes() {
        results::visit_slowest_first(connection, run, |result| winners.replace_with(result))?;
    }
    Ok(winners)
}

/// Gives one page of the run's results their series. Returns where the next page starts, if there may be one.
pub fn assign_results(
    connection: &Connection,
    run: &Run,
    winners: &TuningWinners,
    from: Cursor,
) -> SqlResult<Option<Cursor>> {
    let page = results::without_series(connection, run.id, from)?;
    let next = page.last().map(|last| last.cursor.next());
    let commit = run
        .revision
        .as_ref()
        .map(|revision| revision.commit.as_str());
    for result in page {
        let Some(Placement {
            axes,
            best,
            is_point,
        }) = winners.place(&result)
        else {
            continue;
        };
        let identity = SeriesIdentity {
            project: run.project.clone(),
            benchmark: result.benchmark,
            axes,
            target: result.target,
            method: result.method,
        };
        let series = series::assign(
            connection,
            result.id,
            &identity,
            result.threshold,
            best.as_ref(),
        )?;
        if is_point {
            series::add_point(connection, series, result.id, commit)?;
        }
    }
    Ok(next)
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
    changes: Vec<Change>,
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
}

pub fn screen_batch(connection: &Connection, batch: &[SeriesResults]) -> SqlResult<ScreenedBatch> {
    let mut screened = ScreenedBatch::default();
    for of_run in batch {
        let id = of_run.series;
        // A series that has been merged into another has no state.
        let Some(state) = SeriesState::read(connection, id)? else {
            continue;
        };
        let history = SeriesHistory::new(
            series::get(connection, id)?,
            points::latest(connection, id, SeriesHistory::WINDOW)?,
            alerts::alerted_cells(connection, id)?,
        );

        let stored_changes = changes::of_series(connection, id)?;
        let changes = history.revise_changes(&stored_changes);
        if changes != stored_changes {
            screened
                .updates
                .changes
                .push(RevisedChanges { state, changes });
        }

        let Some(comparison) = decide::compare(&history, &of_run.results) else {
            continue;
        };
        let mut known = KnownResults::default();
        load_results(
            connection,
            &mut known,
            comparison.results_without_point.iter().copied(),
        )?;
        for anomaly in &comparison.anomalies {
            load_results_around(connection, &mut known, anomaly, &history)?;
        }
        screened
            .updates
            .expectations
            .extend(&comparison.expectations);
        screened
            .series
            .push(SeriesScreening::new(&history, comparison, &known));
    }
    Ok(screened)
}

fn load_results(
    connection: &Connection,
    known: &mut KnownResults,
    ids: impl IntoIterator<Item = ResultId>,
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
            known.insert_rival(anomaly.result, provenance::of_result(connection, rival.id)?);
        }
    }
    Ok(())
}

pub fn repeated_results(connection: &Connection, run: RunId) -> SqlResult<RepeatedResults> {
    let benchmarks = runs::benchmarks(connection, run)?;
    Ok(RepeatedResults::new(
        results::measured(connection, run)?,
        &benchmarks,
    ))
}

pub fn store_conclusion(
    connection: &Connection,
    run: &Run,
    conclusion: Conclusion,
) -> SqlResult<()> {
    let is_first_to_conclude = runs::end_review(connection, run.id)?;
    if !is_first_to_conclude {
        return Ok(());
    }

    for card in &conclusion.card_standings {
        cards::set_standing(connection, &card.uuid, card.slowdown, card.series_count)?;
    }
    for recovery in &conclusion.recoveries {
        if let Some(alert) = alerts::recover_cell(connection, recovery.cell)? {
            close_as_recovered(connection, alert, run.id)?;
        }
        begin_level(connection, &recovery.level, None)?;
    }
    for regression in &conclusion.regressions {
        let alert = raise(connection, &regression.alert)?;
        for level in &regression.levels {
            begin_level(connection, level, Some(alert))?;
        }
    }
    for &cell in &conclusion.mended_cells {
        if let Some(alert) = alerts::recover_cell(connection, cell)? {
            close_as_recovered(connection, alert, run.id)?;
        }
    }
    if let Some(schedule) = &conclusion.completed_schedule {
        close_alerts_of_schedule(connection, schedule, run.id)?;
    }
    for alert in &conclusion.gaps {
        raise(connection, alert)?;
    }
    Ok(())
}

fn begin_level(connection: &Connection, level: &NewLevel, alert: Option<AlertId>) -> SqlResult<()> {
    match &level.card {
        Some(card) => points::set_card_alert(connection, level.series, card, level.since, alert),
        None => series::begin_level(connection, level.series, level.since),
    }
}

/// The schedule's state is read inside this transaction, since its token may have ended during the review.
fn close_alerts_of_schedule(
    connection: &Connection,
    schedule: &ScheduleKey,
    run: RunId,
) -> SqlResult<()> {
    // A stopped schedule keeps its alerts, even if a run that started before the stop has now completed.
    if schedules::get(connection, schedule)?.is_some_and(|stored| stored.stopped_by.is_some()) {
        return Ok(());
    }
    for alert in alerts::of_schedule(connection, schedule)? {
        close_as_recovered(connection, alert, run)?;
    }
    Ok(())
}
