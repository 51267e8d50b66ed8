//! Edits of the history, their reports, imports and projects on the wire.

use warpfleet_model::{
    AlertId, DateRange, EditReport, EditedAlert, EditedSeries, FollowedBranch, ImportId,
    ProjectSummary, Renaming, Series, SeriesId, SeriesIdentity, SeriesSelection, StoredImport,
    Successor,
};

use super::{
    Malformed, convert_all, into_all, parse_name, parse_optional_time, parse_time, required,
};
use crate::v1;

impl From<SeriesSelection> for v1::SeriesSelection {
    fn from(selection: SeriesSelection) -> Self {
        Self {
            ids: selection.ids.iter().map(|id| id.0).collect(),
            project: selection.project,
            benchmarks: selection.benchmarks,
            targets: selection.targets,
            axes: selection.axes,
            method: selection.method,
        }
    }
}

impl From<v1::SeriesSelection> for SeriesSelection {
    fn from(selection: v1::SeriesSelection) -> Self {
        Self {
            ids: selection.ids.into_iter().map(SeriesId).collect(),
            project: selection.project,
            benchmarks: selection.benchmarks,
            targets: selection.targets,
            axes: selection.axes,
            method: selection.method,
        }
    }
}

impl From<Renaming> for v1::Renaming {
    fn from(renaming: Renaming) -> Self {
        Self {
            into: renaming.into.map(|id| id.0),
            benchmark: renaming.benchmark,
            target: renaming.target,
            method: renaming.method,
            renamed_axes: renaming.renamed_axes,
            set_axes: renaming.set_axes,
            dropped_axes: renaming.dropped_axes,
        }
    }
}

impl From<v1::Renaming> for Renaming {
    fn from(renaming: v1::Renaming) -> Self {
        Self {
            into: renaming.into.map(SeriesId),
            benchmark: renaming.benchmark,
            target: renaming.target,
            method: renaming.method,
            renamed_axes: renaming.renamed_axes,
            set_axes: renaming.set_axes,
            dropped_axes: renaming.dropped_axes,
        }
    }
}

impl From<DateRange> for v1::DateRange {
    fn from(range: DateRange) -> Self {
        Self {
            since: range.since.map(|time| time.to_string()),
            before: range.before.map(|time| time.to_string()),
        }
    }
}

impl TryFrom<v1::DateRange> for DateRange {
    type Error = Malformed;

    fn try_from(range: v1::DateRange) -> Result<Self, Malformed> {
        Ok(Self {
            since: parse_optional_time(range.since)?,
            before: parse_optional_time(range.before)?,
        })
    }
}

impl From<EditReport> for v1::EditReport {
    fn from(report: EditReport) -> Self {
        Self {
            series: into_all(report.series),
            series_count: report.series_count,
            points: report.points,
            alerts: into_all(report.alerts),
            runs: report.runs,
            schedules: report.schedules,
        }
    }
}

impl TryFrom<v1::EditReport> for EditReport {
    type Error = Malformed;

    fn try_from(report: v1::EditReport) -> Result<Self, Malformed> {
        Ok(Self {
            series: convert_all(report.series)?,
            series_count: report.series_count,
            points: report.points,
            alerts: convert_all(report.alerts)?,
            runs: report.runs,
            schedules: report.schedules,
        })
    }
}

fn series_without_changes(id: SeriesId, identity: SeriesIdentity) -> v1::Series {
    v1::Series::from(Series {
        id,
        identity,
        changes: Vec::new(),
    })
}

impl From<EditedSeries> for v1::EditedSeries {
    fn from(edited: EditedSeries) -> Self {
        Self {
            series: Some(series_without_changes(edited.id, edited.identity)),
            points: edited.points,
            outcome: edited.outcome.to_string(),
            successor: edited
                .successor
                .map(|successor| series_without_changes(successor.id, successor.identity)),
        }
    }
}

impl TryFrom<v1::EditedSeries> for EditedSeries {
    type Error = Malformed;

    fn try_from(edited: v1::EditedSeries) -> Result<Self, Malformed> {
        let series = Series::try_from(required(edited.series, "series")?)?;
        let successor = edited.successor.map(Series::try_from).transpose()?;
        Ok(Self {
            id: series.id,
            identity: series.identity,
            points: edited.points,
            outcome: parse_name("outcome", &edited.outcome)?,
            successor: successor.map(|series| Successor {
                id: series.id,
                identity: series.identity,
            }),
        })
    }
}

impl From<EditedAlert> for v1::EditedAlert {
    fn from(edited: EditedAlert) -> Self {
        Self {
            alert: edited.alert.0,
            event: edited.event.to_string(),
        }
    }
}

impl TryFrom<v1::EditedAlert> for EditedAlert {
    type Error = Malformed;

    fn try_from(edited: v1::EditedAlert) -> Result<Self, Malformed> {
        Ok(Self {
            alert: AlertId(edited.alert),
            event: parse_name("event", &edited.event)?,
        })
    }
}

impl From<StoredImport> for v1::StoredImport {
    fn from(import: StoredImport) -> Self {
        Self {
            id: import.id.0,
            imported_at: import.imported_at.to_string(),
            author: import.author,
            file: import.file,
            projects: import.projects,
            points: import.points,
            series: import.series,
            undone_at: import.undone_at.map(|time| time.to_string()),
            undone_by: import.undone_by,
        }
    }
}

impl TryFrom<v1::StoredImport> for StoredImport {
    type Error = Malformed;

    fn try_from(import: v1::StoredImport) -> Result<Self, Malformed> {
        Ok(Self {
            id: ImportId(import.id),
            imported_at: parse_time(&import.imported_at)?,
            author: import.author,
            file: import.file,
            projects: import.projects,
            points: import.points,
            series: import.series,
            undone_at: parse_optional_time(import.undone_at)?,
            undone_by: import.undone_by,
        })
    }
}

impl From<ProjectSummary> for v1::ProjectSummary {
    fn from(summary: ProjectSummary) -> Self {
        let branches = summary.branches.into_iter().map(|own| v1::FollowedBranch {
            repository: own.repository,
            branch: own.branch,
        });
        Self {
            project: summary.project,
            branches: branches.collect(),
            series: summary.series,
            schedules: summary.schedules,
            open_alerts: summary.open_alerts,
        }
    }
}

impl From<v1::ProjectSummary> for ProjectSummary {
    fn from(summary: v1::ProjectSummary) -> Self {
        let branches = summary.branches.into_iter().map(|own| FollowedBranch {
            repository: own.repository,
            branch: own.branch,
        });
        Self {
            project: summary.project,
            branches: branches.collect(),
            series: summary.series,
            schedules: summary.schedules,
            open_alerts: summary.open_alerts,
        }
    }
}
