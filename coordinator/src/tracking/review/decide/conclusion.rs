//! The end of a review: which alerts to raise, which to close, and where series begin new levels.

use std::collections::{HashMap, HashSet};

use warpfleet_model::{
    AlertCellId, AlertId, BeforeAfter, ChangeCause, ResultId, Run, SeriesId, Target, UtcTime,
};
use warpfleet_store::alerts::{AlertedCell, NewAlert};
use warpfleet_store::steps::{Settlement, Step};

use super::absence::{self, Absence};
use super::compare::{Claim, LaunchRecovery, PartialFix};
use super::finding::Finding;
use super::gaps;
use super::grouping::{self, Regression, UnconfirmedCell};
use super::recovery::{self, Outcome};
use super::remeasurement::Remeasurement;
use super::screening::RunScreening;
use super::suspect::Suspect;
use super::verdict;

/// What a review has decided about the series of a run that counts.
#[derive(Default)]
pub struct Conclusion {
    pub card_standings: Vec<CardStanding>,
    pub regressions: Vec<Regression>,
    /// The steps that belong to no alert.
    pub steps: Vec<Step>,
    pub compared_points: Vec<ComparedPoint>,
    /// The alerts' cells that are back at their old time, or that had no time and have one again.
    pub recovered_cells: Vec<AlertCellId>,
    /// The cells that could not be measured again when they raised their alerts, and that were false alarms.
    pub withdrawn_cells: Vec<UnconfirmedCell>,
    pub partial_fixes: Vec<PartialFix>,
    pub slow_cells: Vec<SlowCell>,
    pub ambiguous_cells: Vec<AmbiguousCell>,
    pub absences: Vec<Absence>,
    /// The series that had been dropped, and are run again.
    pub returned_series: Vec<SeriesId>,
    /// Alerts for cells without a time, and for series without a result.
    pub gaps: Vec<NewAlert>,
}

/// How a card compares with the other cards of its model.
pub struct CardStanding {
    pub uuid: String,
    /// The fraction by which the card is slower than its siblings, as the median over `series_count` series.
    pub slowdown: f64,
    pub series_count: usize,
}

/// A point whose launch is known to be slower, faster or just as fast as the one before.
pub struct ComparedPoint {
    pub series: SeriesId,
    pub position: UtcTime,
}

/// An alert's cell that the launch of this result has not mended.
pub struct SlowCell {
    pub cell: AlertCellId,
    pub result: ResultId,
}

/// An alert's cell that is back at its old time, perhaps only because older slowdowns of its series are gone.
pub struct AmbiguousCell {
    pub cell: AlertCellId,
    pub alert: AlertId,
    older_cells: Vec<AlertCellId>,
}

/// There must be one of `remeasurements` for each of the screening's suspects.
pub fn conclude(
    run: &Run,
    targets: &[Target],
    screening: RunScreening,
    remeasurements: &[Remeasurement],
) -> Conclusion {
    let mut conclusion = Conclusion {
        recovered_cells: screening.mended_cells,
        partial_fixes: screening.partial_fixes,
        returned_series: screening.returned_series,
        gaps: gaps::failing_alerts(run, &screening.losses, &screening.compared_targets),
        ..Conclusion::default()
    };
    conclusion
        .gaps
        .extend(absence::missing_alerts(run, &screening.absences));
    conclusion.absences = screening.absences;

    let suspects = screening.suspects.iter().zip(remeasurements);
    let mut findings = Vec::new();
    for (suspect, remeasured) in suspects.clone() {
        if !matches!(
            suspect.anomaly.claim,
            Claim::LevelRecovered(_) | Claim::LaunchRecovered(_)
        ) {
            findings.extend(conclusion.judge_move(suspect, remeasured));
        }
    }

    let mut steps = conclusion.steps.clone();
    steps.extend(findings.iter().map(Finding::step));
    let moves = moves_by_series(&steps);
    for (suspect, remeasured) in suspects {
        let moved = moves.get(&suspect.anomaly.series.id).copied();
        match &suspect.anomaly.claim {
            Claim::LevelRecovered(cell) => conclusion.judge_level(suspect, cell, remeasured, moved),
            Claim::LaunchRecovered(claim) => {
                conclusion.judge_launch(suspect, claim, remeasured, moved)
            }
            _ => {}
        }
    }

    conclusion.settle_ambiguous_cells();

    conclusion.regressions = grouping::group(run, targets, &findings, &screening.compared_targets);
    for (uuid, ratios) in screening.card_ratios {
        conclusion.card_standings.push(card_standing(uuid, ratios));
    }
    conclusion
}

/// For each series that has a step in this run, the factor by which its code and upgrades have moved it.
fn moves_by_series(steps: &[Step]) -> HashMap<SeriesId, f64> {
    let mut moves = HashMap::new();
    for step in steps {
        let factor = moves.entry(step.series).or_insert(1.0);
        if let Some(settlement) = &step.settlement
            && matches!(settlement.cause, ChangeCause::Code | ChangeCause::Upgrade)
        {
            *factor *= settlement.times_ns.after / settlement.times_ns.before;
        }
    }
    moves
}

impl Conclusion {
    fn judge_move<'a>(
        &mut self,
        suspect: &'a Suspect,
        remeasured: &Remeasurement,
    ) -> Vec<Finding<'a>> {
        let anomaly = &suspect.anomaly;
        let verdict = verdict::judge(suspect, remeasured);
        self.steps.extend(verdict.steps);
        if verdict.is_launch_settled {
            self.compared_points.push(ComparedPoint {
                series: anomaly.series.id,
                position: anomaly.point.position,
            });
        }

        if let Claim::Unconfirmed { cell, has_lasted } = &anomaly.claim
            && verdict.findings.is_empty()
            && (remeasured.current_ns().is_some() || !has_lasted)
        {
            self.withdrawn_cells
                .push(UnconfirmedCell::new(anomaly.series.id, cell));
        }
        verdict.findings
    }

    /// If the older slowdowns have recovered too, the time is back before all of them, and no doubt is left.
    fn settle_ambiguous_cells(&mut self) {
        let mut recovered: HashSet<AlertCellId> = self.recovered_cells.iter().copied().collect();
        self.ambiguous_cells
            .sort_by_key(|ambiguous| ambiguous.older_cells.len());
        for ambiguous in std::mem::take(&mut self.ambiguous_cells) {
            if ambiguous
                .older_cells
                .iter()
                .all(|older| recovered.contains(older))
            {
                recovered.insert(ambiguous.cell);
                self.recovered_cells.push(ambiguous.cell);
            } else {
                self.ambiguous_cells.push(ambiguous);
            }
        }
    }

    fn judge_level(
        &mut self,
        suspect: &Suspect,
        cell: &AlertedCell,
        remeasured: &Remeasurement,
        moved: Option<f64>,
    ) {
        // Faster code or a new timer must not pass for the end of a slowdown that has another cause.
        let factor = moved.unwrap_or(1.0);
        if !recovery::of_level(suspect, remeasured, factor) {
            return;
        }
        self.recovered_cells.push(cell.id);

        let anomaly = &suspect.anomaly;
        let settlement = cell.times_ns.map(|times_ns| Settlement {
            times_ns: BeforeAfter {
                before: factor * anomaly.expected_ns * cell.now_ns.unwrap_or(times_ns.after)
                    / times_ns.before,
                after: remeasured.current_ns().unwrap_or(anomaly.seen_ns),
            },
            cause: cell
                .alert
                .cause
                .clone()
                .map_or(ChangeCause::Unknown, Into::into),
            is_drift: false,
            commits: BeforeAfter {
                before: None,
                after: anomaly.point.commit.clone(),
            },
        });
        self.steps.push(Step {
            source: suspect.card().into(),
            is_of_card: cell.is_of_card,
            settlement,
            ..Step::fresh_start(anomaly.series.id, anomaly.since, anomaly.result)
        });
    }

    fn judge_launch(
        &mut self,
        suspect: &Suspect,
        claim: &LaunchRecovery,
        remeasured: &Remeasurement,
        moved: Option<f64>,
    ) {
        let anomaly = &suspect.anomaly;
        let cell = claim.cell.id;
        let now_ns = match recovery::of_launch(suspect, claim, remeasured) {
            None | Some(Outcome::Unchanged) => return,
            Some(Outcome::Recovered) => {
                self.recovered_cells.push(cell);
                if moved.is_none() && !suspect.is_emulated() {
                    self.steps.push(Step::fresh_start(
                        anomaly.series.id,
                        anomaly.since,
                        anomaly.result,
                    ));
                }
                return;
            }
            Some(Outcome::StillSlow { now_ns }) => now_ns,
            Some(Outcome::Ambiguous) => {
                self.ambiguous_cells.push(AmbiguousCell {
                    cell,
                    alert: claim.cell.alert.id,
                    older_cells: recovery::older_cells(claim)
                        .iter()
                        .map(|older| older.id)
                        .collect(),
                });
                None
            }
        };
        self.slow_cells.push(SlowCell {
            cell,
            result: anomaly.result,
        });
        if let Some(now_ns) = now_ns {
            self.partial_fixes.push(PartialFix { cell, now_ns });
        }
    }
}

/// `ratios` is never empty.
fn card_standing(uuid: String, mut ratios: Vec<f64>) -> CardStanding {
    ratios.sort_by(f64::total_cmp);
    CardStanding {
        uuid,
        slowdown: ratios[ratios.len() / 2] - 1.0,
        series_count: ratios.len(),
    }
}
