//! A series that a test builds night by night, and a review of its last night with no database.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use warpfleet_model::{
    AlertCellId, Axes, BeforeAfter, CellId, Measurement, Outcome, ResultId, Revision, Run, RunId,
    RunState, SeriesId, SeriesIdentity, TargetKey, UtcTime,
};
use warpfleet_store::alerts::AlertedCell;
use warpfleet_store::points::StoredPoint;
use warpfleet_store::provenance::Provenance;
use warpfleet_store::results::Measured;
use warpfleet_store::series::StoredSeries;

use crate::tracking::review::decide::{
    Conclusion, ConfirmationPlan, KnownResults, Obstacle, RepeatedResults, RunScreening,
    SeriesHistory, SeriesScreening, compare, conclude,
};

pub const GPU: &str = "gpu:h100";
pub const EMULATED: &str = "emulated:h100";
pub const CARD: &str = "card-a";
pub const SIBLING: &str = "card-b";

/// The conditions of one night's result.
#[derive(Clone)]
pub struct Night {
    /// It is also the name of the commit. Nights with the same code have the same launch.
    pub code: &'static str,
    pub driver: &'static str,
    /// A card's UUID, or the emulator's version.
    pub source: &'static str,
}

pub const USUAL: Night = Night {
    code: "old",
    driver: "580",
    source: CARD,
};

/// Night `n` is run `n`, and has result `n`.
pub struct Series {
    target: &'static str,
    nights: Vec<Night>,
    results: Vec<Provenance>,
    points: Vec<StoredPoint>,
    alerted_cells: Vec<AlertedCell>,
    /// The cards that can take cells during the review.
    pub online: Vec<&'static str>,
}

fn time_of_night(number: i64) -> UtcTime {
    (Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)).into()
}

impl Series {
    /// Twenty usual nights at 100 µs. On a GPU they waver by 0.2%.
    pub fn steady(target: &'static str) -> Self {
        let mut series = Self {
            target,
            nights: Vec::new(),
            results: Vec::new(),
            points: Vec::new(),
            alerted_cells: Vec::new(),
            online: vec![CARD],
        };
        for offset_us in [0.0, 0.2, -0.1, 0.1, -0.2].repeat(4) {
            let time_us = if target == GPU {
                100.0 + offset_us
            } else {
                100.0
            };
            series.add(USUAL, time_us);
        }
        series
    }

    pub fn add(&mut self, night: Night, time_us: f64) {
        self.add_outcome(
            night,
            Ok(Measurement {
                time_ns: time_us * 1e3,
                ..Measurement::default()
            }),
        );
    }

    pub fn add_outcome(&mut self, night: Night, outcome: Outcome) {
        let number = self.nights.len() as i64 + 1;
        if let Ok(measurement) = &outcome {
            self.points.push(StoredPoint {
                at: time_of_night(number),
                time_ns: measurement.time_ns,
                source: night.source.into(),
                card_alert: None,
                is_disturbed: false,
                commit: Some(night.code.into()),
                result: Some(ResultId(number)),
            });
        }
        self.results.push(Provenance {
            result: ResultId(number),
            cell: CellId {
                run: RunId(number),
                number: 0,
            },
            row: 0,
            is_of_program: false,
            best: None,
            ended_at: time_of_night(number),
            launch_hash: night.code.into(),
            revision: Some(Revision {
                commit: night.code.into(),
                ..Revision::default()
            }),
            environment: [("driver".into(), night.driver.into())]
                .into_iter()
                .collect(),
            outcome,
        });
        self.nights.push(night);
    }

    /// Puts the last night into an alert. Without times, the alert is about a failure.
    pub fn alert_on_last_night(&mut self, times_us: Option<BeforeAfter<f64>>) {
        let number = self.nights.len() as i64;
        self.alerted_cells.push(AlertedCell {
            id: AlertCellId(1),
            source: CARD.into(),
            at: time_of_night(number),
            times_ns: times_us.map(|times_us| times_us.map(|time_us| time_us * 1e3)),
            earlier_result: Some(ResultId(number - 1)),
            is_of_card: false,
            is_of_environment: false,
            has_recovered: false,
            unexplained_topic: None,
        });
    }

    /// Screens the last night, and loads only the results that the decisions ask for.
    pub fn screen(&self) -> RunScreening {
        let series = StoredSeries {
            id: SeriesId(1),
            identity: SeriesIdentity {
                project: "kernels".into(),
                benchmark: "transpose".into(),
                axes: Axes::default(),
                target: self.target.into(),
                method: "cold".into(),
            },
            threshold: 0.01,
            level_since: self
                .alerted_cells
                .iter()
                .filter(|alerted| alerted.times_ns.is_some())
                .map(|alerted| alerted.at)
                .max(),
        };
        let history = SeriesHistory::new(series, self.points.clone(), self.alerted_cells.clone());
        let comparison = compare(&history, &[ResultId(self.nights.len() as i64)]).unwrap();

        let mut needed = comparison.results_without_point.clone();
        for anomaly in &comparison.anomalies {
            needed.extend(anomaly.results_needed(&history));
        }
        let mut known = KnownResults::default();
        for ResultId(number) in needed {
            known.insert(self.results[number as usize - 1].clone());
        }

        let mut screening = RunScreening::default();
        screening.add(SeriesScreening::new(&history, comparison, &known));
        screening
    }

    pub fn plan(&self, screening: &RunScreening) -> ConfirmationPlan {
        let online: Vec<_> = self
            .online
            .iter()
            .map(|&uuid| TargetKey {
                target: self.target.into(),
                uuid: (self.target == GPU).then(|| uuid.into()),
            })
            .collect();
        ConfirmationPlan::new(&screening.suspects, &online, 100_000)
    }

    /// The planned trials in their order, as in `new@card-a old@card-a`.
    pub fn describe(&self, plan: &ConfirmationPlan) -> String {
        let trials: Vec<_> = plan
            .cells
            .iter()
            .map(|cell| {
                format!(
                    "{}@{}",
                    self.code_of(cell.original.run),
                    cell.uuid.as_deref().unwrap_or(self.target)
                )
            })
            .collect();
        trials.join(" ")
    }

    fn code_of(&self, RunId(number): RunId) -> &'static str {
        self.nights[number as usize - 1].code
    }

    /// Reviews the last night. `times_us` has the time that each trial gives, under the name that `describe` gives it.
    pub fn review(&self, times_us: &[(&str, f64)]) -> Conclusion {
        let screening = self.screen();
        let plan = self.plan(&screening);
        let times_us: HashMap<_, _> = times_us.iter().copied().collect();
        let mut measured = Vec::new();
        for (cell, trial) in (0..).zip(self.describe(&plan).split_whitespace()) {
            measured.push(Measured {
                cell,
                is_program_row: false,
                benchmark: "transpose".into(),
                axes: Axes::default(),
                method: "cold".into(),
                time_ns: times_us[trial] * 1e3,
                driver: None,
                is_disturbed: false,
            });
        }

        let results = RepeatedResults::new(measured, &[]);
        let remeasurements = plan.evaluate(&screening.suspects, &results, Obstacle::NoUsableResult);
        conclude(&self.last_run(), &[], screening, &remeasurements, None)
    }

    fn last_run(&self) -> Run {
        let number = self.nights.len() as i64;
        Run {
            id: RunId(number),
            name: "nightly".into(),
            project: "kernels".into(),
            state: RunState::Done,
            submitted_at: time_of_night(number),
            ended_at: Some(time_of_night(number)),
            tracked: true,
            awaits_review: true,
            tracking: None,
            cancel_reason: None,
            labels: Default::default(),
            cells: 1,
            ok: 1,
            skipped: 0,
            failed: 0,
            revision: None,
            schedule: None,
            author: None,
        }
    }
}

/// What a conclusion raises and closes, as text.
pub fn summary(conclusion: &Conclusion) -> String {
    let mut lines = Vec::new();
    let regressions = conclusion
        .regressions
        .iter()
        .map(|regression| &regression.alert);
    for alert in regressions.chain(&conclusion.gaps) {
        lines.push(format!(
            "{} on `{}`: {}",
            alert.kind, alert.topic, alert.statement
        ));
        for cell in &alert.cells {
            lines.extend(cell.evidence.iter().map(|sentence| format!("- {sentence}")));
        }
    }
    for recovery in &conclusion.recoveries {
        lines.push(format!("alert cell {} has recovered", recovery.cell));
    }
    for cell in &conclusion.mended_cells {
        lines.push(format!("alert cell {cell} has a time again"));
    }
    if lines.is_empty() {
        "nothing".into()
    } else {
        lines.join("\n")
    }
}
