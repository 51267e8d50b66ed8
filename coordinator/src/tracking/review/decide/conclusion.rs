//! The end of a review: which alerts to raise, which to close, and where series begin new levels.

use warpfleet_model::{AlertCellId, Run, ScheduleKey, SeriesId, Target, UtcTime};
use warpfleet_store::alerts::NewAlert;

use super::compare::Claim;
use super::confirmation::Remeasurement;
use super::screening::RunScreening;
use super::suspect::Suspect;
use super::{gaps, grouping, verdict};

/// All that a review's last commit must write.
pub struct Conclusion {
    pub card_standings: Vec<CardStanding>,
    pub recoveries: Vec<Recovery>,
    pub regressions: Vec<Regression>,
    /// The alerts' cells that had no time, and have one again.
    pub mended_cells: Vec<AlertCellId>,
    /// The run's schedule, if all of the run's cells ended. The schedule's own alerts, such as for a missed
    /// run, are then closed.
    pub completed_schedule: Option<ScheduleKey>,
    /// Alerts for cells without a time, and for an incomplete run.
    pub gaps: Vec<NewAlert>,
}

/// How a card compares with the other cards of its model.
pub struct CardStanding {
    pub uuid: String,
    /// The fraction by which the card is slower than its siblings, as the median over `series_count` series.
    pub slowdown: f64,
    pub series_count: usize,
}

pub struct Recovery {
    pub cell: AlertCellId,
    pub level: NewLevel,
}

pub struct Regression {
    pub alert: NewAlert,
    pub levels: Vec<NewLevel>,
}

/// Later results are compared with the points from `since` on, so that one change raises only one alert.
#[derive(Debug, PartialEq)]
pub struct NewLevel {
    pub series: SeriesId,
    pub since: UtcTime,
    /// The UUID of the one card that has a new level, if the series as a whole keeps its old one.
    pub card: Option<String>,
}

impl NewLevel {
    fn of(suspect: &Suspect, is_of_card: bool) -> Self {
        let anomaly = &suspect.anomaly;
        Self {
            series: anomaly.series.id,
            since: anomaly.since,
            card: is_of_card.then(|| anomaly.point.source.clone()),
        }
    }
}

/// There must be one of `remeasurements` for each of the screening's suspects.
pub fn conclude(
    run: &Run,
    targets: &[Target],
    screening: RunScreening,
    remeasurements: &[Remeasurement],
    incomplete_run_alert: Option<NewAlert>,
) -> Conclusion {
    let mut findings = Vec::new();
    let mut recoveries = Vec::new();
    for (suspect, remeasured) in screening.suspects.iter().zip(remeasurements) {
        findings.extend(verdict::findings(suspect, remeasured));
        if let Claim::Recovered {
            cell, is_of_card, ..
        } = suspect.anomaly.claim
            && verdict::has_recovered(suspect, remeasured)
        {
            recoveries.push(Recovery {
                cell,
                level: NewLevel::of(suspect, is_of_card),
            });
        }
    }

    let mut regressions = Vec::new();
    for group in grouping::group(run, targets, &findings, &screening.compared_targets) {
        let levels = group
            .findings
            .iter()
            .map(|finding| NewLevel::of(finding.suspect, finding.is_of_card));
        regressions.push(Regression {
            levels: levels.collect(),
            alert: group.alert,
        });
    }

    let completed_schedule = match &run.schedule {
        Some(name) if incomplete_run_alert.is_none() => Some(ScheduleKey {
            project: run.project.clone(),
            name: name.clone(),
        }),
        _ => None,
    };
    let mut gaps = gaps::failing_alerts(run, &screening.losses, &screening.compared_targets);
    gaps.extend(incomplete_run_alert);

    let card_ratios = screening.card_ratios.into_iter();
    Conclusion {
        card_standings: card_ratios
            .map(|(uuid, ratios)| card_standing(uuid, ratios))
            .collect(),
        recoveries,
        regressions,
        mended_cells: screening.mended_cells,
        completed_schedule,
        gaps,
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
