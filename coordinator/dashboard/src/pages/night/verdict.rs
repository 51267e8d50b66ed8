//! Sums up last night in one sentence.

use std::time::Duration;

use warpfleet_model::{
    Alert, AlertCause, AlertCell, AlertKind, Run, RunState, UtcTime, describe_cell,
};
use warpfleet_wording::{age, counted, percent, signed_percent};

use crate::html::Tone;
use crate::parts::heat_map::HeatMap;

/// A nightly run that is older than this was not last night's.
const STALE_AFTER: Duration = Duration::from_hours(36);
/// Once a cell's current slowdown differs from its alert's by more than this share of the alert's,
/// the verdict states both.
const OUTDATED_SHARE: f64 = 0.25;

pub struct Night {
    /// The oldest run comes first.
    pub runs: Vec<Run>,
    /// The worst alert comes first. These may be from earlier nights.
    pub active_alerts: Vec<Alert>,
    pub heat_map: HeatMap,
    /// One of the runs raised or extended an alert, which may have been closed since.
    pub raised_alerts: bool,
}

pub struct Verdict {
    pub tone: Tone,
    pub sentence: String,
}

impl Verdict {
    fn new(tone: Tone, sentence: impl Into<String>) -> Self {
        Self {
            tone,
            sentence: sentence.into(),
        }
    }

    fn no_alert_but(caveat: String) -> Self {
        Self::new(Tone::Wary, format!("No alert is open, but {caveat}."))
    }
}

impl Night {
    pub fn verdict(&self, now: UtcTime) -> Verdict {
        if let [worst, others @ ..] = &self.active_alerts[..] {
            let ending = match others.len() {
                0 => String::new(),
                1 => ", and another alert is open".into(),
                count => format!(", and {count} more alerts are open"),
            };
            return Verdict::new(Tone::Bad, format!("{}{ending}.", self.describe(worst)));
        }

        let Some(newest) = self.runs.last() else {
            return Verdict::new(Tone::Plain, "Nothing has run yet.");
        };
        if !newest.tracked {
            let sentence = "No run is tracked yet, so there is nothing to hold this one against.";
            return Verdict::new(Tone::Plain, sentence);
        }
        if !newest.counts_in_history() {
            return Verdict::no_alert_but("no tracked run counts in the history".into());
        }
        if let Some(verdict) = self.runs.iter().find_map(verdict_if_incomplete) {
            return verdict;
        }

        if newest.submitted_at.duration_since(now).as_hours() > 0 {
            return Verdict::no_alert_but(format!(
                "run {} is dated in the future, so its age is unknown",
                newest.id
            ));
        }
        let elapsed =
            Duration::try_from(now.duration_since(newest.submitted_at)).unwrap_or_default();
        if elapsed >= STALE_AFTER {
            return Verdict::no_alert_but(format!("nothing has been tracked for {}", age(elapsed)));
        }
        self.verdict_on_results()
    }

    /// Judges a night whose runs are all done and reviewed, when no alert is active.
    fn verdict_on_results(&self) -> Verdict {
        let total = self.heat_map.total();
        if total.failed > 0 {
            Verdict::no_alert_but(format!("{} failed", counted(total.failed as usize, "cell")))
        } else if let Some(run) = self.runs.iter().find(|run| run.ok == 0) {
            Verdict::no_alert_but(format!("every cell of run {} was skipped", run.id))
        } else if self.raised_alerts {
            Verdict::new(
                Tone::Good,
                "Last night's alerts have been closed, and no other is open.",
            )
        } else if total.compared == 0 {
            let sentence =
                "These are the first results of their series, so nothing has changed yet.";
            Verdict::new(Tone::Plain, sentence)
        } else {
            Verdict::new(Tone::Good, "Nothing got slower.")
        }
    }

    /// Says what an alert is about, as a sentence without its full stop.
    fn describe(&self, alert: &Alert) -> String {
        let Some(cell) = alert.cells.first() else {
            return describe_without_cells(alert);
        };
        let AlertCell {
            benchmark, target, ..
        } = cell;
        let Some(times_ns) = cell.times_ns() else {
            return format!(
                "{} no longer runs on {target}",
                describe_cell(benchmark, &cell.axes)
            );
        };

        let why = match alert.cause {
            Some(AlertCause::Code) => "because of the code",
            Some(AlertCause::Environment) => "because of its environment",
            Some(AlertCause::Gpu) => "because of one card",
            _ => "for no known reason",
        };
        let slowdown = times_ns.relative_change();
        let finding = format!("{} slower on {target} {why}", percent(slowdown));

        if let Some(newest) = self.heat_map.newest_change(alert)
            && (newest - slowdown).abs() > OUTDATED_SHARE * slowdown
        {
            return format!(
                "{benchmark} got {finding}, and now stands at {}",
                signed_percent(newest)
            );
        }
        let verb = if alert.confirmed { "is" } else { "seems" };
        format!("{benchmark} {verb} {finding}")
    }
}

fn describe_without_cells(alert: &Alert) -> String {
    let schedule = alert.schedule.as_deref().unwrap_or_default();
    match alert.kind {
        AlertKind::SetAside => {
            let without_reason = alert.summary.split(", because").next();
            without_reason.unwrap_or_default().into()
        }
        // The schedule has run, but its results were left out of the history.
        AlertKind::Missing if alert.run.is_some() => {
            let without_consequence = alert.summary.split(", so ").next();
            without_consequence.unwrap_or_default().into()
        }
        AlertKind::Missing => format!("The schedule {schedule} did not run"),
        _ => format!("The schedule {schedule} did not finish"),
    }
}

/// Returns `None` if the run is done and has been reviewed.
fn verdict_if_incomplete(run: &Run) -> Option<Verdict> {
    let activity = match run.state {
        RunState::Running => "is still running",
        RunState::Done if run.awaits_review => "awaits its review",
        RunState::Done => return None,
        RunState::Cancelled | RunState::Interrupted => {
            return Some(Verdict::no_alert_but(format!(
                "run {} was {}",
                run.id,
                run.state_with_reason()
            )));
        }
    };
    let sentence = format!("It is too early to say: run {} {activity}.", run.id);
    Some(Verdict::new(Tone::Busy, sentence))
}
