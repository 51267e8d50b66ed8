//! A series' points, as reviews and change detection read them.
//!
//! A series can have millions of points, so these queries read columns by position.

use indexmap::IndexSet;
use rusqlite::{Connection, params};
use warpfleet_model::{AlertId, BeforeAfter, Change, ResultId, SeriesId, UtcTime};

use crate::SqlResult;
use crate::sql::{RowExt, Sql};

#[derive(Clone, Debug)]
pub struct StoredPoint {
    pub at: UtcTime,
    pub time_ns: f64,
    /// The card's UUID, or the emulator's version. It is empty if neither is known.
    pub source: String,
    /// The alert that blamed the point's card at the time.
    pub card_alert: Option<AlertId>,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    /// An imported point has no result.
    pub result: Option<ResultId>,
}

/// The last `limit` points of the series, oldest first.
pub fn latest(connection: &Connection, id: SeriesId, limit: u32) -> SqlResult<Vec<StoredPoint>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, time_ns, source, gpu_alert, disturbed, git_commit, result_id
         FROM visible_points WHERE series_id = ? ORDER BY position DESC, number DESC LIMIT ?",
    )?;
    let rows = statement.query_map(params![Sql(id), limit], |row| {
        Ok(StoredPoint {
            at: row.decode(0)?,
            time_ns: row.get(1)?,
            source: row.get(2)?,
            card_alert: row.decode(3)?,
            is_disturbed: row.get(4)?,
            commit: row.get(5)?,
            result: row.decode(6)?,
        })
    })?;
    let mut points: Vec<StoredPoint> = rows.collect::<SqlResult<_>>()?;
    points.reverse();
    Ok(points)
}

/// Sets the `card_alert` of the points that one card has given the series from `since` on.
pub fn set_card_alert(
    connection: &Connection,
    id: SeriesId,
    source: &str,
    since: UtcTime,
    alert: Option<AlertId>,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE points SET gpu_alert = ? WHERE series_id = ? AND position >= ? AND source = ?",
    )?;
    statement.execute(params![Sql(alert), Sql(id), Sql(since), source])?;
    Ok(())
}

/// What change detection needs of a point.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time_ns: f64,
    pub is_disturbed: bool,
    /// Points with the same `source` and `card_alert` have the same number here. The numbers start
    /// at 0, and are given in order of first appearance.
    pub source: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct SourceKey {
    source: String,
    card_alert: Option<AlertId>,
}

/// All of a series' points, oldest first.
pub fn readings(connection: &Connection, id: SeriesId) -> SqlResult<Vec<Reading>> {
    let mut statement = connection.prepare_cached(
        "SELECT time_ns, disturbed, source, gpu_alert FROM visible_points
         WHERE series_id = ? ORDER BY position, number",
    )?;
    let mut sources = IndexSet::new();
    let readings = statement.query_map([Sql(id)], |row| {
        let (source_number, _) = sources.insert_full(SourceKey {
            source: row.get(2)?,
            card_alert: row.decode(3)?,
        });
        Ok(Reading {
            time_ns: row.get(0)?,
            is_disturbed: row.get(1)?,
            source: source_number as u32,
        })
    })?;
    readings.collect()
}

/// A change that was found in a series' `readings`.
#[derive(Clone, Copy, Debug)]
pub struct UndatedChange {
    /// The index of the first reading at the new level.
    pub index: usize,
    pub times_ns: BeforeAfter<f64>,
    pub is_drift: bool,
}

/// Gives each change the date and the commits of its points. `changes` must be sorted by index.
pub fn date_changes(
    connection: &Connection,
    id: SeriesId,
    changes: &[UndatedChange],
) -> SqlResult<Vec<Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, git_commit FROM visible_points WHERE series_id = ? ORDER BY position, number",
    )?;
    let mut rows = statement.query([Sql(id)])?;

    let mut undated = changes.iter().peekable();
    let mut dated = Vec::with_capacity(changes.len());
    let mut commit_before = None;
    let mut index = 0;
    while undated.peek().is_some()
        && let Some(row) = rows.next()?
    {
        if let Some(change) = undated.next_if(|change| change.index == index) {
            dated.push(Change {
                at: row.decode(0)?,
                times_ns: change.times_ns,
                is_drift: change.is_drift,
                commits: BeforeAfter {
                    before: commit_before.take(),
                    after: row.get(1)?,
                },
                coincides_with: None,
                cause: None,
                alert: None,
            });
        }

        index += 1;
        let is_last_before_change = undated.peek().is_some_and(|next| next.index == index);
        if is_last_before_change {
            commit_before = row.get(1)?;
        }
    }
    Ok(dated)
}
