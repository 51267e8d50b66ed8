//! Finds the points that an edit is about.

use rusqlite::{Connection, named_params};
use serde::Serialize;
use warpfleet_model::{DateRange, ImportId, RunId, SeriesId};

use crate::SqlResult;
use crate::sql::{Json, RowExt, Since, Sql};

/// Chooses the points that meet all of these conditions. The default chooses every point.
#[derive(Clone, Copy, Debug, Default)]
pub struct PointChoice {
    /// Only imported points, of these dates.
    pub imported: Option<DateRange>,
    pub import: Option<ImportId>,
    pub run: Option<RunId>,
}

/// The chosen points of one series.
#[derive(Clone, Debug, Serialize)]
pub struct Extent {
    pub series: SeriesId,
    pub points: u64,
    /// The series has no other points.
    pub is_whole: bool,
    /// Both positions are empty if no point is chosen.
    pub(super) first_position: String,
    pub(super) last_position: String,
}

/// Returns an extent for each of the series, in the order of their ids.
pub fn extents(
    connection: &Connection,
    series: &[SeriesId],
    choice: PointChoice,
) -> SqlResult<Vec<Extent>> {
    let mut statement = connection.prepare(
        "SELECT id, count(*) FILTER (WHERE is_chosen) AS points,
                count(*) FILTER (WHERE is_chosen) = count(position) AS is_whole,
                coalesce(min(position) FILTER (WHERE is_chosen), '') AS first_position,
                coalesce(max(position) FILTER (WHERE is_chosen), '') AS last_position
         FROM (
             SELECT series.id, position,
                    position >= :since AND (:before IS NULL OR position < :before)
                    AND (NOT :only_imported OR result_id IS NULL)
                    AND (:import IS NULL OR import_id = :import)
                    AND (:run IS NULL OR result_id IN (SELECT id FROM results WHERE run_id = :run))
                        AS is_chosen
             FROM series LEFT JOIN points ON series_id = series.id
             WHERE series.id IN (SELECT value FROM json_each(:series)))
         GROUP BY id ORDER BY id",
    )?;
    let dates = choice.imported.unwrap_or_default();
    let values = named_params! {
        ":series": Json(series),
        ":since": Since(dates.since),
        ":before": Sql(dates.before),
        ":only_imported": choice.imported.is_some(),
        ":import": Sql(choice.import),
        ":run": Sql(choice.run),
    };
    let extents = statement.query_map(values, |row| {
        Ok(Extent {
            series: row.decode("id")?,
            points: row.decode("points")?,
            is_whole: row.get("is_whole")?,
            first_position: row.get("first_position")?,
            last_position: row.get("last_position")?,
        })
    })?;
    extents.collect()
}
