//! Alerts on the wire.

use warpfleet_model::{Alert, AlertCell, AlertEvent, AlertId, RunId, SeriesId};

use super::{
    Malformed, convert_all, into_all, optional_axes_json, parse_axes, parse_name,
    parse_optional_axes, parse_optional_name, parse_time,
};
use crate::v1;

impl From<Alert> for v1::Alert {
    fn from(alert: Alert) -> Self {
        Self {
            id: alert.id.0,
            kind: alert.kind.to_string(),
            state: alert.state.to_string(),
            cause: alert.cause.map(|cause| cause.to_string()),
            confirmed: alert.confirmed,
            summary: alert.summary,
            project: alert.project,
            run: alert.run.map(|id| id.0),
            schedule: alert.schedule,
            commit_before: alert.commit_before,
            commit_after: alert.commit_after,
            evidence: alert.evidence,
            targets_hit: alert.targets_hit,
            targets_recovered: alert.targets_recovered,
            targets_spared: alert.targets_spared,
            raised_at: alert.raised_at.to_string(),
            cell_count: alert.cell_count,
            cells: into_all(alert.cells),
            events: into_all(alert.events),
            bisected_commit: alert.bisected_commit,
        }
    }
}

impl TryFrom<v1::Alert> for Alert {
    type Error = Malformed;

    fn try_from(alert: v1::Alert) -> Result<Self, Malformed> {
        Ok(Self {
            id: AlertId(alert.id),
            kind: parse_name("kind of alert", &alert.kind)?,
            state: parse_name("state of an alert", &alert.state)?,
            cause: parse_optional_name("cause", alert.cause)?,
            confirmed: alert.confirmed,
            summary: alert.summary,
            project: alert.project,
            run: alert.run.map(RunId),
            schedule: alert.schedule,
            commit_before: alert.commit_before,
            commit_after: alert.commit_after,
            evidence: alert.evidence,
            targets_hit: alert.targets_hit,
            targets_recovered: alert.targets_recovered,
            targets_spared: alert.targets_spared,
            raised_at: parse_time(&alert.raised_at)?,
            cell_count: alert.cell_count,
            cells: convert_all(alert.cells)?,
            events: convert_all(alert.events)?,
            bisected_commit: alert.bisected_commit,
        })
    }
}

impl From<AlertCell> for v1::AlertCell {
    fn from(cell: AlertCell) -> Self {
        Self {
            benchmark: cell.benchmark,
            axes_json: cell.axes.to_json(),
            target: cell.target,
            before_ns: cell.before_ns,
            after_ns: cell.after_ns,
            now_ns: cell.now_ns,
            confirmed: cell.confirmed,
            recovered: cell.recovered,
            dropped: cell.dropped,
            evidence: cell.evidence,
            series: cell.series.0,
            best_before_json: optional_axes_json(cell.best_before.as_ref()),
            best_after_json: optional_axes_json(cell.best_after.as_ref()),
        }
    }
}

impl TryFrom<v1::AlertCell> for AlertCell {
    type Error = Malformed;

    fn try_from(cell: v1::AlertCell) -> Result<Self, Malformed> {
        Ok(Self {
            benchmark: cell.benchmark,
            axes: parse_axes(&cell.axes_json)?,
            target: cell.target,
            before_ns: cell.before_ns,
            after_ns: cell.after_ns,
            now_ns: cell.now_ns,
            confirmed: cell.confirmed,
            recovered: cell.recovered,
            dropped: cell.dropped,
            evidence: cell.evidence,
            series: SeriesId(cell.series),
            best_before: parse_optional_axes(&cell.best_before_json)?,
            best_after: parse_optional_axes(&cell.best_after_json)?,
        })
    }
}

impl From<AlertEvent> for v1::AlertEvent {
    fn from(event: AlertEvent) -> Self {
        Self {
            at: event.at.to_string(),
            event: event.kind.to_string(),
            note: event.note,
            author: event.author,
        }
    }
}

impl TryFrom<v1::AlertEvent> for AlertEvent {
    type Error = Malformed;

    fn try_from(event: v1::AlertEvent) -> Result<Self, Malformed> {
        Ok(Self {
            at: parse_time(&event.at)?,
            kind: parse_name("event", &event.event)?,
            note: event.note,
            author: event.author,
        })
    }
}
