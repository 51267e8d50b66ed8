//! Edits of the history: what a user can take out, rename or merge, and what came of it.

use serde::Serialize;
use strum::{Display, EnumString};

use crate::{AlertEventKind, AlertId, ImportId, RunId, SeriesId, SeriesIdentity, UtcTime};

#[derive(Clone, Debug)]
pub enum Edit {
    UndoImport(ImportId),
    /// Takes a run's points out of their series. The run and its results stay.
    ForgetRun(RunId),
    RenameSeries {
        selection: SeriesSelection,
        renaming: Renaming,
        /// Series that get the same name become one. Otherwise that is refused.
        may_merge: bool,
    },
    DeleteSeries {
        selection: SeriesSelection,
        /// If this is set, only the imported points of these dates are deleted.
        only_imported: Option<DateRange>,
    },
    RenameProject {
        from: String,
        to: String,
        /// `to` must exist if this is set, and must not exist otherwise.
        is_merge: bool,
    },
    DeleteProject(String),
}

/// A series is selected if it meets all of these conditions. An empty list admits every series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SeriesSelection {
    pub ids: Vec<SeriesId>,
    pub project: Option<String>,
    /// The benchmarks and the targets are patterns, with `*` as a wildcard.
    pub benchmarks: Vec<String>,
    pub targets: Vec<String>,
    /// Each has the form `NAME=V1,V2`.
    pub axes: Vec<String>,
    pub method: Option<String>,
}

/// The parts of a series' identity that change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renaming {
    /// The series takes the whole identity of this other one. No other field may then be set.
    pub into: Option<SeriesId>,
    pub benchmark: Option<String>,
    pub target: Option<String>,
    pub method: Option<String>,
    /// Each has the form `OLD=NEW`.
    pub renamed_axes: Vec<String>,
    /// Each has the form `NAME=VALUE`.
    pub set_axes: Vec<String>,
    pub dropped_axes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DateRange {
    pub since: Option<UtcTime>,
    /// This time itself is outside the range.
    pub before: Option<UtcTime>,
}

/// What an edit has done, or would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EditReport {
    /// At most `MAX_LISTED_SERIES` of them.
    pub series: Vec<EditedSeries>,
    pub series_count: u64,
    /// The points that were taken out, or that the renamed and merged series had.
    pub points: u64,
    pub alerts: Vec<EditedAlert>,
    /// The runs that have left the history, or moved to another project.
    pub runs: u64,
    /// The names of the schedules that were removed, or moved to another project.
    pub schedules: Vec<String>,
}

impl EditReport {
    pub const MAX_LISTED_SERIES: usize = 1000;
}

#[derive(Clone, Debug, PartialEq)]
pub struct EditedSeries {
    pub id: SeriesId,
    /// The identity before the edit.
    pub identity: SeriesIdentity,
    pub points: u64,
    pub outcome: SeriesOutcome,
    /// The series that has the points now, if they were renamed or merged.
    pub successor: Option<Successor>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Successor {
    pub id: SeriesId,
    pub identity: SeriesIdentity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum SeriesOutcome {
    /// The series has lost some points.
    Shortened,
    Deleted,
    Renamed,
    Merged,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EditedAlert {
    pub alert: AlertId,
    /// The event that the edit has added to the alert.
    pub event: AlertEventKind,
}

/// One imported file. Its JSON is public: add fields, but change none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StoredImport {
    pub id: ImportId,
    pub imported_at: UtcTime,
    /// In the form of `Run::author`.
    pub author: Option<String>,
    pub file: Option<String>,
    /// The first few projects that the import added points to.
    pub projects: Vec<String>,
    pub points: u64,
    pub series: u64,
    pub undone_at: Option<UtcTime>,
    pub undone_by: Option<String>,
}

/// A project that has series, schedules or a tracked branch. Its JSON is public: add fields, but change none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProjectSummary {
    /// It is empty for the files that name no project.
    pub project: String,
    pub branches: Vec<FollowedBranch>,
    pub series: u64,
    pub schedules: u64,
    pub open_alerts: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FollowedBranch {
    /// It is empty for the checkout of the benchmarks' files, and otherwise the URL of their programs' source.
    pub repository: String,
    /// It is empty until a run has named a branch.
    pub branch: String,
}
