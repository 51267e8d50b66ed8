//! Alerts for what a run lacks, so that silence means that all is well.

use std::collections::BTreeMap;

use warpfleet_model::{AlertKind, BeforeAfter, FleetTarget, Reason, ReasonCode, Run};
use warpfleet_store::alerts::{NewAlert, NewCell};
use warpfleet_store::provenance::Provenance;
use warpfleet_store::series::StoredSeries;
use warpfleet_wording::counted;

use super::screening::ComparedTargets;

const LONGEST_REASON: usize = 500;
const MOST_AGENTS_NAMED: usize = 5;

/// A series that has no time in this run, although it should have one.
pub struct Loss {
    pub series: StoredSeries,
    pub result: Provenance,
}

/// Whether a result without a time deserves an alert. A skipped cell does only if its series has had times,
/// or if the cell was not compiled. Otherwise its target could never run it.
pub fn is_loss(result: &Provenance, has_had_times: bool) -> bool {
    let Err(reason) = &result.outcome else {
        return false;
    };
    has_had_times || !reason.code.is_skip() || reason.code == ReasonCode::NotCompiled
}

/// Returns one alert for each reason code among the losses.
pub fn failing_alerts(run: &Run, losses: &[Loss], compared: &ComparedTargets) -> Vec<NewAlert> {
    let mut alerts = BTreeMap::new();
    for Loss { series, result } in losses {
        let Err(reason) = &result.outcome else {
            continue;
        };
        let alert = alerts
            .entry(reason.code.name())
            .or_insert_with(|| failing_alert(run, result, reason));
        if let Some(targets) = compared.get(&series.identity.benchmark) {
            alert.examined.extend(targets.iter().cloned());
        }
        alert.cells.push(NewCell {
            series: series.id,
            source: String::new(),
            result: result.result,
            earlier_result: None,
            at: result.ended_at,
            times_ns: None,
            is_confirmed: true,
            is_of_card: false,
            evidence: vec![reason.text.chars().take(LONGEST_REASON).collect()],
        });
    }
    alerts.into_values().collect()
}

fn failing_alert(run: &Run, first: &Provenance, reason: &Reason) -> NewAlert {
    let what_happened = if reason.code.is_skip() {
        "is newly skipped"
    } else {
        "newly fails"
    };
    let statement = format!(
        "It {what_happened}: {}.",
        reason.code.name().replace('_', " ")
    );
    let topic = format!("{} in run {}", reason.code, run.id);
    NewAlert {
        run: Some(run.id),
        schedule: run.schedule.clone(),
        commits: BeforeAfter {
            before: None,
            after: first
                .revision
                .as_ref()
                .map(|revision| revision.commit.clone()),
        },
        ..NewAlert::new(&run.project, AlertKind::Failing, topic, statement)
    }
}

/// `missing_cells` counts the run's cells without a result, by the name of their target.
pub fn incomplete_run_alert(
    run: &Run,
    schedule: &str,
    missing_cells: &BTreeMap<String, usize>,
    fleet: &[FleetTarget],
) -> NewAlert {
    let mut evidence = Vec::new();
    for (target, &count) in missing_cells {
        let cards = fleet.iter().filter(|entry| entry.target.name == *target);
        let away: Vec<_> = cards
            .flat_map(|entry| &entry.away_agents)
            .take(MOST_AGENTS_NAMED)
            .cloned()
            .collect();
        let cells = counted(count, "cell");
        evidence.push(if away.is_empty() {
            format!("{target} lacks {cells}.")
        } else {
            format!("{target} lacks {cells}; away: {}.", away.join(", "))
        });
    }

    let missing = run.cells.saturating_sub(run.ended_cells());
    let statement = format!(
        "Run {} of the schedule {schedule} ended without {missing} of its {} cells.",
        run.id, run.cells
    );
    NewAlert {
        run: Some(run.id),
        schedule: Some(schedule.into()),
        evidence,
        ..NewAlert::new(
            &run.project,
            AlertKind::Incomplete,
            schedule.into(),
            statement,
        )
    }
}
