//! Series, their changes and their points on the wire.

use warpfleet_model::{
    AlertId, BeforeAfter, Change, Point, RunId, Series, SeriesId, SeriesIdentity,
};

use super::{
    Malformed, convert_all, into_all, optional_axes_json, parse_axes, parse_optional_axes,
    parse_optional_name, parse_time,
};
use crate::v1;

impl From<Series> for v1::Series {
    fn from(series: Series) -> Self {
        Self {
            id: series.id.0,
            project: series.identity.project,
            benchmark: series.identity.benchmark,
            axes_json: series.identity.axes.to_json(),
            target: series.identity.target,
            method: series.identity.method.to_string(),
            changes: into_all(series.changes),
        }
    }
}

impl TryFrom<v1::Series> for Series {
    type Error = Malformed;

    fn try_from(series: v1::Series) -> Result<Self, Malformed> {
        Ok(Self {
            id: SeriesId(series.id),
            identity: SeriesIdentity {
                project: series.project,
                benchmark: series.benchmark,
                axes: parse_axes(&series.axes_json)?,
                target: series.target,
                method: series.method.as_str().into(),
            },
            changes: convert_all(series.changes)?,
        })
    }
}

impl From<Change> for v1::Change {
    fn from(change: Change) -> Self {
        Self {
            at: change.at.to_string(),
            before_ns: change.times_ns.before,
            after_ns: change.times_ns.after,
            drift: change.is_drift,
            commit_before: change.commits.before,
            commit_after: change.commits.after,
            coincides_with: change.coincides_with.map(|novelty| novelty.to_string()),
            cause: change.cause.map(|cause| cause.to_string()),
            alert: change.alert.map(|id| id.0),
        }
    }
}

impl TryFrom<v1::Change> for Change {
    type Error = Malformed;

    fn try_from(change: v1::Change) -> Result<Self, Malformed> {
        Ok(Self {
            at: parse_time(&change.at)?,
            times_ns: BeforeAfter {
                before: change.before_ns,
                after: change.after_ns,
            },
            is_drift: change.drift,
            commits: BeforeAfter {
                before: change.commit_before,
                after: change.commit_after,
            },
            coincides_with: parse_optional_name("novelty", change.coincides_with)?,
            cause: parse_optional_name("cause", change.cause)?,
            alert: change.alert.map(AlertId),
        })
    }
}

impl From<Point> for v1::Point {
    fn from(point: Point) -> Self {
        Self {
            at: point.at.to_string(),
            time_ns: point.time_ns,
            source: point.source,
            commit: point.commit,
            run: point.run.map(|id| id.0),
            disturbed: point.is_disturbed,
            labels: point.labels,
            card_alert: point.card_alert.map(|id| id.0),
            best_json: optional_axes_json(point.best.as_ref()),
        }
    }
}

impl TryFrom<v1::Point> for Point {
    type Error = Malformed;

    fn try_from(point: v1::Point) -> Result<Self, Malformed> {
        Ok(Self {
            at: parse_time(&point.at)?,
            time_ns: point.time_ns,
            source: point.source,
            commit: point.commit,
            run: point.run.map(RunId),
            is_disturbed: point.disturbed,
            labels: point.labels,
            card_alert: point.card_alert.map(AlertId),
            best: parse_optional_axes(&point.best_json)?,
        })
    }
}
