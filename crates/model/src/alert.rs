//! An alert: news that something got slower or did not run, and what has been done about it.
//!
//! The JSON of these types is public, in `warpfleet alerts` and in webhooks. Add fields, but change none.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr};
use warpfleet_wording::{counted, percent, short_commit};

use crate::{AlertId, Axes, BeforeAfter, RunId, SeriesId, UtcTime, describe_cell};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub id: AlertId,
    pub kind: AlertKind,
    pub state: AlertState,
    /// Only a regression has a cause.
    pub cause: Option<AlertCause>,
    /// It is false for a regression of which no cell could be measured again.
    pub confirmed: bool,
    pub summary: String,
    pub project: String,
    pub run: Option<RunId>,
    pub schedule: Option<String>,
    pub commit_before: Option<String>,
    pub commit_after: Option<String>,
    pub evidence: Vec<String>,
    /// The targets with cells that have not recovered.
    pub targets_hit: Vec<String>,
    /// The targets on which the same benchmarks ran and were not affected.
    pub targets_spared: Vec<String>,
    pub raised_at: UtcTime,
    /// How many cells the alert has, of which `cells` may hold only the first few.
    pub cell_count: u32,
    /// Measured cells come before emulated ones, and within each the worst comes first.
    pub cells: Vec<AlertCell>,
    /// The most recent events, oldest first.
    pub events: Vec<AlertEvent>,
    /// The one commit to blame, if `warpfleet bisect` has found it.
    pub bisected_commit: Option<String>,
    /// The targets that were hit, and on which every cell has recovered.
    pub targets_recovered: Vec<String>,
}

impl Alert {
    /// One sentence each for the targets that are hit, that have recovered, and that were never hit.
    pub fn target_sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.targets_hit.is_empty() {
            sentences.push(format!("Hit: {}.", self.targets_hit.join(", ")));
        }
        if !self.targets_recovered.is_empty() {
            sentences.push(format!("Recovered: {}.", self.targets_recovered.join(", ")));
        }
        if !self.targets_spared.is_empty() {
            sentences.push(format!("Not hit: {}.", self.targets_spared.join(", ")));
        }
        sentences
    }

    /// Writes the alert's `summary` from its first cell and from `statement`, which gives the cause. For
    /// an alert without cells, the summary is `statement` alone. `open_cells` counts the cells that have
    /// neither recovered nor been dropped.
    pub fn summarize(&self, statement: &str, open_cells: u32) -> String {
        let Some(worst) = self.cells.first() else {
            return statement.into();
        };

        let mut summary = worst.describe_condition();
        if open_cells > 1 {
            let targets = counted(self.targets_hit.len(), "target");
            summary += &format!(" (one of {open_cells} cells on {targets})");
        } else if open_cells == 0 && self.cell_count > 1 {
            summary += &format!(" (one of {} cells)", self.cell_count);
        }

        // The statement of a failure speaks of the present.
        if open_cells == 0 && worst.times_ns().is_none() {
            return summary + ".";
        }
        summary += &format!(". {statement}");
        if !self.confirmed {
            summary += " Not confirmed: it could not be measured again.";
        }
        if let Some(commit) = &self.bisected_commit {
            summary += &format!(" Bisected to {}.", short_commit(commit));
        }
        summary
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Regression,
    /// Cells have failed, or were skipped although they had a time before or only need to be compiled.
    Failing,
    /// Something that was expected did not come: a schedule's run, a benchmark or a program's row.
    Missing,
    /// A scheduled run ended while some of its cells had no result.
    Incomplete,
    /// A GPU fails a kernel that is known to be good, and gets no more work.
    SetAside,
    /// A kind from a newer release, which is shown by its name.
    #[strum(default)]
    #[serde(untagged)]
    Other(String),
}

impl AlertKind {
    pub const KNOWN: [Self; 5] = [
        Self::Regression,
        Self::Failing,
        Self::Missing,
        Self::Incomplete,
        Self::SetAside,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AlertState {
    Open,
    /// Someone is working on the alert. It still gains cells, and can still recover.
    Acknowledged,
    Accepted,
    Dismissed,
    /// Only a later run can put an alert into this state, and nobody can reopen it.
    Recovered,
}

impl AlertState {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Open | Self::Acknowledged)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AlertCause {
    Code,
    /// The compiler, the driver or the clocks changed.
    Environment,
    /// One card is slower than the others of its model.
    Gpu,
    Unknown,
    /// A cause from a newer release, which is shown by its name.
    #[strum(default)]
    #[serde(untagged)]
    Other(String),
}

/// One series' entry in an alert.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AlertCell {
    pub benchmark: String,
    pub axes: Axes,
    pub target: String,
    pub before_ns: Option<f64>,
    pub after_ns: Option<f64>,
    pub confirmed: bool,
    pub recovered: bool,
    pub evidence: Vec<String>,
    pub series: SeriesId,
    /// The values of the tuning axes that were fastest before, if the benchmark has any.
    pub best_before: Option<Axes>,
    pub best_after: Option<Axes>,
    /// The time that is left after a partial fix.
    pub now_ns: Option<f64>,
    /// No matrix runs the cell any more.
    pub dropped: bool,
}

impl AlertCell {
    /// Says how the cell is now, as in "copy n=4 is 20% slower on gpu:a100".
    fn describe_condition(&self) -> String {
        let mut cell = describe_cell(&self.benchmark, &self.axes);
        if let Some(best) = &self.best_after {
            cell += &format!(" at its best ({best})");
        }
        let target = &self.target;
        let ending = if self.recovered {
            Some("has recovered")
        } else if self.dropped {
            Some("is no longer run")
        } else {
            None
        };

        let Some(times_ns) = self.times_ns() else {
            return match ending {
                Some(ending) => format!("{cell} had no result on {target}, and {ending}"),
                None => format!("{cell} has no result on {target}"),
            };
        };
        let slowdown = percent(times_ns.relative_change());
        match (ending, self.now_ns) {
            (Some(ending), _) => format!("{cell} was {slowdown} slower on {target}, and {ending}"),
            (None, Some(now_ns)) => {
                let left = percent(now_ns / times_ns.before - 1.0);
                format!("{cell} is {left} slower on {target}, down from {slowdown}")
            }
            (None, None) => format!("{cell} is {slowdown} slower on {target}"),
        }
    }

    /// Returns `None` for a cell that failed.
    pub fn times_ns(&self) -> Option<BeforeAfter<f64>> {
        Some(BeforeAfter {
            before: self.before_ns?,
            after: self.after_ns?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AlertEvent {
    pub at: UtcTime,
    #[serde(rename = "event")]
    pub kind: AlertEventKind,
    pub note: String,
    /// Who triaged or bisected the alert, in the form of `Run::author`.
    pub author: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AlertEventKind {
    Raised,
    Extended,
    /// The alert has been confirmed, or some of its cells have got better.
    Updated,
    Acknowledged,
    Accepted,
    Dismissed,
    Reopened,
    Bisected,
    Recovered,
    /// An event from a newer release, which is shown by its name.
    #[strum(default)]
    #[serde(untagged)]
    Other(String),
}

impl AlertEventKind {
    /// The event that is recorded when an existing alert enters `state`.
    pub fn of_entering(state: AlertState) -> Self {
        match state {
            AlertState::Open => Self::Reopened,
            AlertState::Acknowledged => Self::Acknowledged,
            AlertState::Accepted => Self::Accepted,
            AlertState::Dismissed => Self::Dismissed,
            AlertState::Recovered => Self::Recovered,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_keeps_its_name_whether_or_not_this_release_knows_it() {
        assert_eq!("set_aside".parse(), Ok(AlertKind::SetAside));
        for name in ["set_aside", "from_the_future"] {
            let kind: AlertKind = name.parse().unwrap();
            assert_eq!(kind.to_string(), name);
            assert_eq!(serde_json::to_value(kind).unwrap(), name);
        }
    }
}
