//! Holds what the reviews have stored against the truth.

use std::collections::{BTreeMap, BTreeSet};

use warpfleet_model::{
    Alert, AlertCause, AlertId, AlertKind, AlertState, ReasonCode, RunId, TrackingOutcome,
};
use warpfleet_store::{Connection, alert_reports, runs};

use super::code::{EMULATED_TARGET, SERIES, TARGETS};
use super::repository::Repository;
use super::site::{SimulatedSite, TrueRun};
use super::tally::{Event, Fault, Tally};

/// A fix has had time to be seen after this many nights.
const NIGHTS_TO_RECOVER: u32 = 10;
const RUNS_OF_RECENT_UPGRADE: i64 = 10;
const LEAST_REGRESSION: f64 = 1.03 - 1e-9;

/// What is known of a planted regression.
#[derive(Default)]
struct Watch {
    is_hard: bool,
    is_with_upgrade: bool,
    /// For each series that has shown the regression, the nights on which it has.
    nights: BTreeMap<usize, BTreeSet<u32>>,
    is_masked: bool,
    /// Whether the regression had exactly one alert on its second night. It is `None` before that night.
    was_found: Option<bool>,
    alerts: BTreeSet<AlertId>,
    /// The last day on which the regression was on the main branch.
    last_day: u32,
}

/// An alert's cell, with the runs on either side.
struct StoredCell {
    series: usize,
    good_run: Option<RunId>,
    bad_run: RunId,
    blames_launch: bool,
    is_listed_as_change: bool,
}

pub struct Judge {
    pub day: u32,
    seed: u64,
    tally: Tally,
    /// The planted regressions, by their numbers.
    watches: Vec<Watch>,
    /// For each series, the last run that gave it a point.
    last_points: BTreeMap<usize, RunId>,
    /// The newest place on the main branch that has counted.
    newest_number: usize,
    judged_alerts: BTreeSet<AlertId>,
}

fn series_index(benchmark: &str, target: &str) -> Option<usize> {
    SERIES
        .iter()
        .position(|series| series.name == benchmark && TARGETS[series.target] == target)
}

fn cells_of(database: &Connection, alert: AlertId) -> Vec<StoredCell> {
    let query = "
        SELECT series.benchmark, target, (SELECT run_id FROM results WHERE id = earlier_result_id),
               (SELECT run_id FROM results WHERE id = result_id), of_launch OR NOT confirmed,
               recovered OR EXISTS (SELECT 1 FROM changes WHERE changes.series_id = series.id AND changes.alert_id = ?1)
        FROM alert_cells JOIN series ON series.id = series_id WHERE alert_id = ?1";
    let mut statement = database.prepare_cached(query).unwrap();
    let cells = statement.query_map([alert.0], |row| {
        Ok(StoredCell {
            series: series_index(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?).unwrap(),
            good_run: row.get::<_, Option<i64>>(2)?.map(RunId),
            bad_run: RunId(row.get(3)?),
            blames_launch: row.get(4)?,
            is_listed_as_change: row.get(5)?,
        })
    });
    cells.unwrap().map(Result::unwrap).collect()
}

/// The series to which the run has added points.
fn series_with_points(database: &Connection, run: RunId) -> Vec<usize> {
    let query = "SELECT series.benchmark, target FROM results JOIN series ON series.id = series_id
                 WHERE run_id = ? AND status = 'ok'";
    let mut statement = database.prepare_cached(query).unwrap();
    let series = statement.query_map([run.0], |row| {
        Ok(series_index(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?).unwrap())
    });
    series.unwrap().map(Result::unwrap).collect()
}

impl Judge {
    pub fn new(seed: u64) -> Self {
        Self {
            day: 0,
            seed,
            tally: Tally::default(),
            watches: Vec::new(),
            last_points: BTreeMap::new(),
            newest_number: 0,
            judged_alerts: BTreeSet::new(),
        }
    }

    pub fn plant(&mut self, is_hard: bool, is_with_upgrade: bool) {
        self.watches.push(Watch {
            is_hard,
            is_with_upgrade,
            ..Watch::default()
        });
    }

    /// The planted regressions that an alert is about.
    pub fn regressions_of(&self, alert: AlertId) -> Vec<usize> {
        let numbers = 0..self.watches.len();
        numbers
            .filter(|&number| self.watches[number].alerts.contains(&alert))
            .collect()
    }

    fn fault(&mut self, fault: Fault, details: impl std::fmt::Display) {
        self.tally.note(
            fault,
            format!("year {}, day {}: {details}", self.seed, self.day),
        );
    }

    pub fn judge_run(&mut self, site: &SimulatedSite, repository: &Repository, run: RunId) {
        let truth = &site.runs[&run];
        self.tally.count(Event::Measurement, truth.cell_count());
        for &number in repository.tip().code.regressions.keys() {
            self.watches[number].last_day = self.day;
        }

        let points = series_with_points(&site.database, run);
        let alerts = self.touched_alerts(&site.database, run);
        self.judge_admission(site, repository, run, &points, &alerts);
        for series in points {
            self.note_point(site, series, run);
        }
        for alert in alerts
            .iter()
            .filter(|alert| alert.kind == AlertKind::Regression)
        {
            self.judge_regression_alert(site, repository, alert);
        }

        let is_complete =
            truth.outcomes.len() == SERIES.len() && truth.outcomes.values().all(Option::is_none);
        for alert in &alerts {
            let is_about_gap = alert.kind != AlertKind::Regression && !alert.cells.is_empty();
            if is_about_gap && is_complete && alert.run == Some(run) {
                self.fault(Fault::FalseAlert, &alert.summary);
            }
        }
    }

    /// The alerts to which this run has added events.
    fn touched_alerts(&mut self, database: &Connection, run: RunId) -> Vec<Alert> {
        let query = "SELECT DISTINCT alert_id FROM alert_events WHERE run_id = ?";
        let mut statement = database.prepare_cached(query).unwrap();
        let mut rows = statement.query([run.0]).unwrap();
        let mut alerts = Vec::new();
        while let Some(row) = rows.next().unwrap() {
            alerts.push(
                alert_reports::get(database, AlertId(row.get(0).unwrap()), 1)
                    .unwrap()
                    .unwrap(),
            );
        }
        alerts
    }

    fn judge_admission(
        &mut self,
        site: &SimulatedSite,
        repository: &Repository,
        run: RunId,
        points: &[usize],
        alerts: &[Alert],
    ) {
        let stored = runs::get(&site.database, run).unwrap().unwrap();
        let tracking = stored.tracking.unwrap();
        let Some(number) = site.runs[&run].number else {
            self.tally.count(Event::RunOfOtherCode, 1);
            if !points.is_empty() || !alerts.is_empty() {
                self.fault(
                    Fault::CountedWrongRun,
                    format_args!("run {run} is not of the branch"),
                );
            }
            return;
        };

        let has_newer_point = |series: &usize| {
            let last = self.last_points.get(series);
            last.is_some_and(|last| site.runs[last].number > Some(number))
        };
        // A clone of one commit that has a wrong date leaves no way to tell its age.
        let commit = stored
            .revision
            .map(|revision| &repository.find(&revision.commit).commit);
        let has_wrong_date =
            commit.is_some_and(|commit| repository.wrongly_dated.contains(&commit.hash));
        if points.iter().any(has_newer_point) && !has_wrong_date {
            self.fault(
                Fault::CountedWrongRun,
                format_args!("run {run} is of an older commit"),
            );
        }
        if number < self.newest_number {
            self.tally.count(Event::RunOfOlderCommit, 1);
        } else if tracking.outcome == TrackingOutcome::Counted {
            self.tally.count(Event::CountedRun, 1);
            self.newest_number = number;
        } else if number > self.newest_number {
            self.fault(Fault::RefusedRightRun, tracking.note);
        }
    }

    fn note_point(&mut self, site: &SimulatedSite, series: usize, run: RunId) {
        let code = &site.runs[&run].code;
        let Some(previous) = self.last_points.insert(series, run) else {
            return;
        };
        let previous = &site.runs[&previous];
        let is_visible = site.runs[&run].launch_factors[series] / previous.launch_factors[series]
            >= LEAST_REGRESSION;
        for number in code.regressions_since(&previous.code, series) {
            if is_visible {
                self.watches[number].nights.insert(series, BTreeSet::new());
            } else {
                self.watches[number].is_masked = true;
            }
        }
        for &number in code.regressions.keys() {
            if let Some(nights) = self.watches[number].nights.get_mut(&series) {
                nights.insert(self.day);
            }
        }
    }

    fn judge_regression_alert(
        &mut self,
        site: &SimulatedSite,
        repository: &Repository,
        alert: &Alert,
    ) {
        let cells = cells_of(&site.database, alert.id);
        let mut has_true_cause = false;
        for cell in &cells {
            if !cell.is_listed_as_change {
                self.fault(Fault::AlertWithoutChange, &alert.summary);
            }
            let Some(good_run) = cell.good_run else {
                continue;
            };
            let good = &site.runs[&good_run];
            let bad = &site.runs[&cell.bad_run];
            // With two cards, the last good result can be from the other card, and have the new driver already.
            let shortly_before = (good_run.0 - RUNS_OF_RECENT_UPGRADE).max(1)..=good_run.0;
            let mut factors =
                shortly_before.map(|run| site.runs[&RunId(run)].environment_factors[cell.series]);
            has_true_cause |= factors.any(|factor| factor < bad.environment_factors[cell.series]);
            for number in bad.code.regressions_since(&good.code, cell.series) {
                if cell.blames_launch {
                    self.watches[number].alerts.insert(alert.id);
                }
            }
        }

        let regressions = self.regressions_of(alert.id);
        let is_new = self.judged_alerts.insert(alert.id);
        if is_new && regressions.is_empty() && has_true_cause {
            self.tally.count(Event::TrueEnvironmentAlert, 1);
        } else if is_new && regressions.is_empty() {
            self.fault(
                Fault::FalseAlert,
                format_args!("{} {:?}", alert.summary, alert.evidence),
            );
        }
        if alert.cause != Some(AlertCause::Code) {
            return;
        }

        self.tally.count(Event::CodeAlert, usize::from(is_new));
        if regressions.is_empty() || !has_regression_in_range(repository, alert, &cells) {
            self.fault(Fault::InnocentRange, &alert.summary);
        }
        if alert.state == AlertState::Recovered {
            self.tally.count(Event::RecoveredCodeAlert, 1);
            let live = &repository.tip().code.regressions;
            if regressions.iter().any(|number| live.contains_key(number)) {
                self.fault(
                    Fault::EarlyRecovery,
                    format_args!("alert {}: {}", alert.id, alert.summary),
                );
            }
        }
    }

    /// `run` is the night's own run.
    pub fn judge_night(&mut self, site: &SimulatedSite, run: RunId) {
        for number in 0..self.watches.len() {
            let watch = &mut self.watches[number];
            if watch.was_found.is_none() && watch.nights.values().any(|nights| nights.len() >= 2) {
                watch.was_found = Some(watch.alerts.len() == 1);
                if watch.alerts.len() != 1 {
                    self.note_miss(number);
                }
            }
        }

        let points = series_with_points(&site.database, run);
        let mut lacking: Vec<usize> = self.last_points.keys().copied().collect();
        lacking.retain(|series| !points.contains(series));
        self.tally.count(
            Event::NightWithMissingResults,
            usize::from(!lacking.is_empty()),
        );
        for series in lacking {
            if !is_told(&site.database, &site.runs[&run], run, series) {
                self.fault(
                    Fault::QuietNight,
                    format_args!("run {run} lacks series {series}"),
                );
            }
        }
    }

    fn note_miss(&mut self, number: usize) {
        let watch = &self.watches[number];
        let details = format!(
            "regression {number} in {:?} has the alerts {:?}",
            watch.nights, watch.alerts
        );
        let kinds = [
            (true, Fault::MissedRegression),
            (watch.is_hard, Fault::MissedHardRegression),
            (watch.is_with_upgrade, Fault::MissedRegressionWithUpgrade),
        ];
        for (applies, fault) in kinds {
            if applies {
                self.fault(fault, &details);
            }
        }
    }

    pub fn end_year(mut self, site: &SimulatedSite, repository: &Repository) -> Tally {
        for number in 0..self.watches.len() {
            let watch = &self.watches[number];
            let Some(was_found) = watch.was_found else {
                self.tally.count(
                    Event::MaskedRegression,
                    usize::from(watch.is_masked && watch.nights.is_empty()),
                );
                continue;
            };
            self.tally.count(Event::Regression, 1);
            self.tally
                .count(Event::HardRegression, usize::from(watch.is_hard));
            self.tally.count(
                Event::RegressionWithUpgrade,
                usize::from(watch.is_with_upgrade),
            );
            if was_found && watch.alerts.len() > 1 {
                self.note_miss(number);
            }
        }

        for alert in alert_reports::active(&site.database).unwrap() {
            let regressions = self.regressions_of(alert.id);
            let is_long_fixed =
                |&number: &usize| self.watches[number].last_day + NIGHTS_TO_RECOVER < self.day;
            if alert.cause == Some(AlertCause::Code) && regressions.iter().all(is_long_fixed) {
                let live = repository.tip().code.regressions.len();
                self.fault(
                    Fault::StaleAlert,
                    format_args!(
                        "alert {} beside {live} regressions: {}",
                        alert.id, alert.summary
                    ),
                );
            }
        }

        self.tally.count(Event::Year, 1);
        let noisy_series = SERIES
            .iter()
            .filter(|series| series.target != EMULATED_TARGET);
        self.tally.count(Event::SeriesYear, noisy_series.count());
        self.tally
            .count(Event::RepeatedMeasurement, site.repeated_measurements);
        self.tally
    }
}

/// Whether the alert's range leads forwards along the main branch, and past a regression of one of its cells. A team
/// without git has no ranges.
fn has_regression_in_range(repository: &Repository, alert: &Alert, cells: &[StoredCell]) -> bool {
    let (Some(before), Some(after)) = (&alert.commit_before, &alert.commit_after) else {
        return alert.commit_before.is_none() && alert.commit_after.is_none();
    };
    let before = repository.find(before);
    let after = repository.find(after);
    let mut cells = cells.iter();
    before.number.is_some()
        && before.number < after.number
        && cells.any(|cell| {
            !after
                .code
                .regressions_since(&before.code, cell.series)
                .is_empty()
        })
}

/// Whether an alert gives the true reason why the night has added no point to the series. Someone may have closed
/// that alert on an earlier night, but it must not have recovered.
fn is_told(database: &Connection, truth: &TrueRun, run: RunId, series: usize) -> bool {
    let of_run = "SELECT 1 FROM alert_events JOIN alerts ON alerts.id = alert_id
                  WHERE alert_events.run_id = ? AND topic = schedule AND state IN ('open', 'acknowledged')";
    if database
        .prepare_cached(of_run)
        .unwrap()
        .exists([run.0])
        .unwrap()
    {
        return true;
    }

    let reason = match truth.outcomes.get(&series) {
        Some(Some(reason)) => Some(reason),
        Some(None) => return false,
        None => None,
    };
    // A row that has vanished cannot be missed while its whole program fails.
    let series = &SERIES[series];
    let of_program = series.benchmark.series().find_map(|other| {
        let is_same_cell = SERIES[other].target == series.target;
        truth
            .outcomes
            .get(&other)
            .filter(|_| is_same_cell)?
            .as_ref()
    });
    let of_series = "
        SELECT 1 FROM alert_cells JOIN series ON series.id = alert_cells.series_id JOIN results ON results.id = result_id
        WHERE NOT recovered AND before_ns IS NULL AND series.benchmark IN (?, ?) AND target = ? AND reason_code IS ?";
    let reason = reason.or(of_program).map(ReasonCode::name);
    let values = (
        series.name,
        series.benchmark.name(),
        TARGETS[series.target],
        reason,
    );
    database
        .prepare_cached(of_series)
        .unwrap()
        .exists(values)
        .unwrap()
}
