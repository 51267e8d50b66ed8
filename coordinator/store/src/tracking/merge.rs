//! Merges one series into another, with all that refers to it.

use rusqlite::{Connection, named_params, params};
use serde::Serialize;
use warpfleet_model::{SeriesId, SeriesIdentity};

use super::hidden_points;
use super::series::{SeriesKey, find};
use crate::SqlResult;
use crate::sql::{Json, Sql};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Merge {
    pub from: SeriesId,
    pub into: SeriesId,
}

/// If another series already has the new identity, this one is merged into it.
pub(super) fn change_axes(
    connection: &Connection,
    id: SeriesId,
    identity: &SeriesIdentity,
) -> SqlResult<()> {
    let axes_key = identity.axes.key();
    if let Some(into) = find(connection, &SeriesKey::new(identity, &axes_key))? {
        return merge_at_once(connection, Merge { from: id, into });
    }
    connection.execute(
        "UPDATE series SET axes = ?, axes_key = ? WHERE id = ?",
        params![Sql(&identity.axes), axes_key.as_str(), Sql(id)],
    )?;
    Ok(())
}

fn merge_at_once(connection: &Connection, merge: Merge) -> SqlResult<()> {
    // Points that an interrupted edit has left hidden would show again in the other series.
    hidden_points::sweep_series(connection, merge.from)?;

    let updates = [
        "UPDATE results SET series_id = :into
         WHERE id IN (SELECT result_id FROM points WHERE series_id = :from)",
        "UPDATE points
         SET series_id = :into, number = number + (SELECT points FROM series WHERE id = :into)
         WHERE series_id = :from",
        "UPDATE series SET (points, pending_import_id) = (
             SELECT sum(points), max(pending_import_id) FROM series WHERE id IN (:from, :into))
         WHERE id = :into",
    ];
    for update in updates {
        connection.execute(
            update,
            named_params! { ":from": Sql(merge.from), ":into": Sql(merge.into) },
        )?;
    }
    move_all_but_points(connection, &[merge])?;
    connection.execute("DELETE FROM series WHERE id = ?", [Sql(merge.from)])?;
    Ok(())
}

/// Afterwards only its points refer to each `from`, and each `into` is due for analysis.
pub(crate) fn move_all_but_points(connection: &Connection, merges: &[Merge]) -> SqlResult<()> {
    const WITH_MERGES: &str = "
        WITH merges AS MATERIALIZED (
            SELECT value ->> 'from' AS old_id, value ->> 'into' AS new_id FROM json_each(?))";
    let statements = [
        "UPDATE series
         SET unanalysed = 1,
             only_imported = min(series.only_imported, old.only_imported),
             last_run = nullif(max(coalesce(series.last_run, 0), coalesce(old.last_run, 0)), 0)
         FROM (SELECT new_id, min(only_imported) AS only_imported, max(last_run) AS last_run
               FROM merges JOIN series ON id = old_id GROUP BY new_id) AS old
         WHERE id = new_id",
        "UPDATE results SET series_id = new_id
         FROM merges JOIN alert_cells ON alert_cells.series_id = old_id
         WHERE results.id = result_id",
        "UPDATE alert_cells SET series_id = new_id FROM merges WHERE series_id = old_id",
        "UPDATE steps SET series_id = new_id FROM merges WHERE series_id = old_id",
        "UPDATE changes SET series_id = new_id FROM merges WHERE series_id = old_id",
        // A matrix may have expected both series.
        "UPDATE OR REPLACE expected_series SET series_id = new_id
         FROM merges WHERE series_id = old_id",
    ];
    for statement in statements {
        connection.execute(&format!("{WITH_MERGES} {statement}"), [Json(merges)])?;
    }
    Ok(())
}
