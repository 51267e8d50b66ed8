//! A series that a test builds night by night, and a review of its last night with no database.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use warpfleet_model::{
    AlertCause, AlertCellId, AlertId, AlertKind, AlertState, Axes, BeforeAfter, BlobId, CellId,
    Environment, Measurement, Outcome, RepeatedCell, ResultId, Revision, Run, RunId, RunState,
    SeriesId, SeriesIdentity, TargetKey, UtcTime,
};
use warpfleet_store::alerts::{AlertSummary, AlertedCell};
use warpfleet_store::points::{ShortHash, Source, StoredPoint, short_hash};
use warpfleet_store::provenance::Provenance;
use warpfleet_store::results::Measured;
use warpfleet_store::series::StoredSeries;
use warpfleet_store::steps::Step;

use crate::tracking::review::decide::{
    Conclusion, Confirmation, KnownResults, RepeatedResults, RunScreening, SeriesHistory,
    SeriesScreening, compare, conclude,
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
    pub timer: &'static str,
}

pub const USUAL: Night = Night {
    code: "old",
    driver: "580",
    source: CARD,
    timer: "",
};

/// Night `n` is run `n`, and has result `n`.
pub struct Series {
    target: &'static str,
    nights: Vec<Night>,
    results: Vec<Provenance>,
    points: Vec<StoredPoint>,
    alerted_cells: Vec<AlertedCell>,
    steps: Vec<Step>,
    /// The cards that can take cells during the review.
    pub online: Vec<&'static str>,
}

fn time_of_night(number: i64) -> UtcTime {
    (Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)).into()
}

fn launch_of(night: &Night) -> Option<ShortHash> {
    short_hash(&BlobId::of(night.code.as_bytes()).0)
}

impl Series {
    pub fn new(target: &'static str) -> Self {
        Self {
            target,
            nights: Vec::new(),
            results: Vec::new(),
            points: Vec::new(),
            alerted_cells: Vec::new(),
            steps: Vec::new(),
            online: vec![CARD],
        }
    }

    /// Twenty usual nights at 100 µs. On a GPU they waver by 0.2%.
    pub fn steady(target: &'static str) -> Self {
        let mut series = Self::new(target);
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
                position: time_of_night(number),
                at: time_of_night(number),
                time_ns: measurement.time_ns,
                source: Source {
                    name: night.source.into(),
                    timer: night.timer.into(),
                    card_alert: None,
                },
                commit: Some(night.code.into()),
                result: Some(ResultId(number)),
                launch: launch_of(&night),
                host_software: night.driver.parse().ok(),
                ..StoredPoint::default()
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
            environment: self.environment(&night),
            outcome,
        });
        self.nights.push(night);
    }

    fn environment(&self, night: &Night) -> Environment {
        let mut facts = vec![("driver", night.driver), ("timer", night.timer)];
        if self.target == EMULATED {
            facts.push(("model_version", night.source));
        }
        facts
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Puts the last night into an alert, which blames the code if the night has a time. Returns the alert's cell.
    pub fn alert_on_last_night(&mut self, before_us: f64) -> &mut AlertedCell {
        let number = self.nights.len() as i64;
        let [.., earlier, night] = &self.nights[..] else {
            panic!("an alert needs two nights");
        };
        let outcome = &self.results[number as usize - 1].outcome;
        let times_ns = outcome.as_ref().ok().map(|measurement| BeforeAfter {
            before: before_us * 1e3,
            after: measurement.time_ns,
        });
        if times_ns.is_some() {
            self.steps.push(Step::fresh_start(
                SeriesId(1),
                time_of_night(number),
                ResultId(number),
            ));
        }

        let id = self.alerted_cells.len() as i64 + 1;
        self.alerted_cells.push_mut(AlertedCell {
            id: AlertCellId(id),
            alert: AlertSummary {
                id: AlertId(id),
                kind: times_ns.map_or(AlertKind::Failing, |_| AlertKind::Regression),
                state: AlertState::Open,
                cause: times_ns.map(|_| AlertCause::Code),
            },
            source: night.source.into(),
            position: time_of_night(number),
            times_ns,
            now_ns: None,
            reason: outcome.as_ref().err().map(|reason| reason.code.clone()),
            result: ResultId(number),
            earlier_result: Some(ResultId(number - 1)),
            earlier_launch: launch_of(earlier),
            last_slow_result: ResultId(number),
            last_slow_launch: launch_of(night),
            is_confirmed: true,
            is_of_card: false,
            is_of_launch: times_ns.is_some(),
            is_dropped: false,
        })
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
            declared_as: None,
            last_run: None,
        };
        let history = SeriesHistory::new(
            series,
            self.points.clone(),
            self.steps.clone(),
            self.alerted_cells.clone(),
        );
        let comparison = compare(&history, &[ResultId(self.nights.len() as i64)]).unwrap();

        let mut needed = comparison.results_needed(&history);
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

    fn confirmation(&self, screening: &RunScreening) -> Confirmation {
        let online: Vec<_> = self
            .online
            .iter()
            .map(|&uuid| TargetKey {
                target: self.target.into(),
                uuid: (self.target == GPU).then(|| uuid.into()),
            })
            .collect();
        Confirmation::new(&screening.suspects, &online)
    }

    /// The trials of the first stage in their order, as in `new@card-a old@card-a`.
    pub fn first_trials(&self) -> String {
        let screening = self.screen();
        let plan = self
            .confirmation(&screening)
            .next_plan(&screening.suspects, 100_000);
        let trials: Vec<_> = plan
            .unwrap()
            .cells
            .iter()
            .map(|cell| self.name_of(cell))
            .collect();
        trials.join(" ")
    }

    fn name_of(&self, cell: &RepeatedCell) -> String {
        let code = self.nights[cell.original.run.0 as usize - 1].code;
        format!("{code}@{}", cell.uuid.as_deref().unwrap_or(self.target))
    }

    /// Reviews the last night. `times_us` has the time that each trial gives, under its name in `first_trials`.
    pub fn review(&self, times_us: &[(&str, f64)]) -> Conclusion {
        let screening = self.screen();
        let times_us: HashMap<_, _> = times_us.iter().copied().collect();
        let mut confirmation = self.confirmation(&screening);
        while let Some(plan) = confirmation.next_plan(&screening.suspects, 100_000) {
            let mut measured = Vec::new();
            for (cell, repeated) in (0..).zip(&plan.cells) {
                let name = self.name_of(repeated);
                let time_us = times_us
                    .get(name.as_str())
                    .unwrap_or_else(|| panic!("{name} is measured"));
                measured.push(Measured {
                    cell,
                    is_program_row: false,
                    benchmark: "transpose".into(),
                    axes: Axes::default(),
                    method: "cold".into(),
                    time_ns: time_us * 1e3,
                    driver: None,
                    instrument: self.results.last().unwrap().instrument(),
                    is_disturbed: false,
                });
            }
            confirmation.record(
                &screening.suspects,
                &plan,
                &RepeatedResults::new(measured, &[]),
                None,
            );
        }
        conclude(
            &self.last_run(),
            &[],
            screening,
            confirmation.remeasurements(),
        )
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
    for step in &conclusion.steps {
        if let Some(settlement) = &step.settlement {
            let percent = 100.0 * settlement.times_ns.relative_change();
            lines.push(format!("a step of {percent:+.0}% by {}", settlement.cause));
        }
    }
    for cell in &conclusion.recovered_cells {
        lines.push(format!("alert cell {cell} has recovered"));
    }
    for withdrawn in &conclusion.withdrawn_cells {
        lines.push(format!("alert cell {} was a false alarm", withdrawn.cell));
    }
    for fix in &conclusion.partial_fixes {
        lines.push(format!(
            "alert cell {} is down to {:.0} µs",
            fix.cell,
            fix.now_ns / 1e3
        ));
    }
    if lines.is_empty() {
        "nothing".into()
    } else {
        lines.join("\n")
    }
}
