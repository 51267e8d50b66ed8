//! Series and their points as clients get them, a page at a time.

use prost::Message;
use rusqlite::{Connection, Result, Row, params};
use warpfleet_proto::v1;
use warpfleet_proto::v1::list_history_response::Part;

use super::series::{self, Series, SeriesId};
use super::{Json, changes, imports};

const PAGE_POINTS: u32 = 1000;
const PAGE_SERIES: usize = 1000;
/// A page ends soon after it has this size.
const PAGE_BYTES: usize = 1 << 20;

const POINT_COLUMNS: &str = "at, points.time_ns, source, git_commit, run_id, disturbed, labels, gpu_alert, coalesce(best, '')";

/// From a row that starts with `POINT_COLUMNS`.
fn point(row: &Row<'_>) -> Result<v1::Point> {
    let (at, time_ns, source, commit, run, disturbed, labels, card_alert, best_json) =
        row.try_into()?;
    let labels = Option::map(labels, |Json(labels)| labels).unwrap_or_default();
    Ok(v1::Point {
        at,
        time_ns,
        source,
        commit,
        run,
        disturbed,
        labels,
        card_alert,
        best_json,
    })
}

fn series_message(series: Series, changes: Vec<v1::Change>) -> v1::Series {
    let series::Identity {
        project,
        benchmark,
        axes,
        target,
        method,
    } = series.identity;
    let axes_json = serde_json::Value::from(axes).to_string();
    v1::Series {
        id: series.id,
        project,
        benchmark,
        axes_json,
        target,
        method,
        changes,
    }
}

/// The series with points from the id ?1 on: of the project ?2 unless that is NULL, and with changes if ?3.
const CANDIDATES: &str = "SELECT * FROM visible_series WHERE id >= ?1 AND has_points AND +project = coalesce(?2, project)
                          AND (NOT ?3 OR EXISTS (SELECT 1 FROM changes WHERE series_id = visible_series.id)) ORDER BY id";

/// The series that have points, each with its changes.
pub fn series(
    connection: &Connection,
    request: &v1::ListSeriesRequest,
    is_wanted: impl Fn(&Series) -> bool,
) -> Result<v1::ListSeriesResponse> {
    let mut statement = connection.prepare_cached(CANDIDATES)?;
    let mut page = v1::ListSeriesResponse::default();
    let mut bytes = 0;
    let values = params![
        request.first_series,
        request.project,
        request.only_with_changes
    ];
    for found in statement.query_map(values, series::series)? {
        let found = found?;
        if page.series.len() == PAGE_SERIES || bytes >= PAGE_BYTES {
            page.next_series = Some(found.id);
            break;
        }
        if is_wanted(&found) {
            let changes = changes::of_series(connection, found.id)?;
            bytes += page
                .series
                .push_mut(series_message(found, changes))
                .encoded_len();
        }
    }
    Ok(page)
}

pub fn points(connection: &Connection, id: SeriesId, skipped: u32) -> Result<Vec<v1::Point>> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT {POINT_COLUMNS} FROM visible_points AS points LEFT JOIN results ON id = result_id
         WHERE points.series_id = ? ORDER BY at, number LIMIT ? OFFSET ?"
    ))?;
    statement
        .query_map(params![id, PAGE_POINTS, skipped], point)?
        .collect()
}

/// The points of many series. Every page costs the same, since a cursor leads straight to its first point.
pub fn history(
    connection: &Connection,
    filter: &v1::ListSeriesRequest,
    cursor: Option<v1::HistoryCursor>,
    is_wanted: impl Fn(&Series) -> bool,
) -> Result<v1::ListHistoryResponse> {
    let last_whole = imports::last_whole(connection)?;
    let first = v1::HistoryCursor {
        series: filter.first_series,
        last_import: last_whole,
        ..Default::default()
    };
    let mut cursor = cursor.unwrap_or(first);
    cursor.last_import = cursor.last_import.min(last_whole);

    let mut statement = connection.prepare_cached(CANDIDATES)?;
    let mut page = v1::ListHistoryResponse::default();
    let mut bytes = 0;
    let values = params![cursor.series, filter.project, filter.only_with_changes];
    for found in statement.query_map(values, series::series)? {
        let found = found?;
        if !is_wanted(&found) {
            continue;
        }
        if found.id != cursor.series {
            cursor = v1::HistoryCursor {
                series: found.id,
                last_import: cursor.last_import,
                ..Default::default()
            };
        }
        let start = cursor.at.clone();
        let points = points_after(connection, &mut cursor, PAGE_BYTES - bytes)?;
        if !points.is_empty() {
            let changes = changes::between(connection, found.id, &start, &cursor.at)?;
            bytes += page
                .parts
                .push_mut(Part {
                    series: Some(series_message(found, changes)),
                    points,
                })
                .encoded_len();
        }
        if bytes >= PAGE_BYTES {
            page.next = Some(cursor);
            break;
        }
    }
    Ok(page)
}

/// Reads on in the cursor's series, until that ends or the points have `enough_bytes`, and moves the cursor along.
fn points_after(
    connection: &Connection,
    cursor: &mut v1::HistoryCursor,
    enough_bytes: usize,
) -> Result<Vec<v1::Point>> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT {POINT_COLUMNS}, number FROM points LEFT JOIN results ON id = result_id
         WHERE points.series_id = ? AND (at, number) > (?, ?) AND import_id <= ? ORDER BY at, number"
    ))?;
    let mut rows = statement.query(params![
        cursor.series,
        cursor.at,
        cursor.number,
        cursor.last_import
    ])?;
    let mut points = Vec::new();
    let mut bytes = 0;
    while bytes < enough_bytes
        && let Some(row) = rows.next()?
    {
        let point = points.push_mut(point(row)?);
        bytes += point.encoded_len();
        cursor.at.clone_from(&point.at);
        cursor.number = row.get("number")?;
    }
    Ok(points)
}
