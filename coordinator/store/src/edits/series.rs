//! Shortens, deletes, renames and merges series.
//!
//! Each statement deals with all of the series at once. One for each series would need a statement journal,
//! whose cost grows with the transaction.

use rusqlite::{Connection, named_params};
use serde::Serialize;
use warpfleet_model::{SeriesId, SeriesIdentity};

use super::{Extent, Merge, PointChoice};
use crate::SqlResult;
use crate::series::{self, SeriesKey, StoredSeries, read_series};
use crate::sql::{Json, RowExt, Sql};
use crate::tracking::merge::move_all_but_points;

/// The ids of all series, in order.
pub fn ids(connection: &Connection) -> SqlResult<Vec<SeriesId>> {
    let mut statement = connection.prepare("SELECT id FROM series ORDER BY id")?;
    statement.query_map([], |row| row.decode(0))?.collect()
}

/// The series that are wanted, in the order of their ids.
pub fn select(
    connection: &Connection,
    is_wanted: impl Fn(&StoredSeries) -> bool,
) -> SqlResult<Vec<StoredSeries>> {
    let mut statement = connection.prepare("SELECT * FROM series ORDER BY id")?;
    let mut wanted = Vec::new();
    for series in statement.query_map([], read_series)? {
        let series = series?;
        if is_wanted(&series) {
            wanted.push(series);
        }
    }
    Ok(wanted)
}

pub fn with_identity(
    connection: &Connection,
    identity: &SeriesIdentity,
) -> SqlResult<Option<SeriesId>> {
    series::find(connection, &SeriesKey::new(identity, &identity.axes.key()))
}

fn execute_for_all(
    connection: &Connection,
    statements: &[&str],
    ids: &[SeriesId],
) -> SqlResult<()> {
    for statement in statements {
        let sql = format!("WITH edited AS (SELECT value FROM json_each(?)) {statement}");
        connection.execute(&sql, [Json(ids)])?;
    }
    Ok(())
}

/// An analysis that has already read a series notices the edit by the higher `points`, and leaves it due.
fn require_analysis(connection: &Connection, ids: &[SeriesId]) -> SqlResult<()> {
    let statements = [
        "UPDATE series SET unanalysed = 1, points = points + (points > 0) WHERE id IN edited",
        "DELETE FROM changes WHERE series_id IN edited",
    ];
    execute_for_all(connection, &statements, ids)
}

/// Hides the points that `choice` has given these extents.
pub fn hide_points(
    connection: &Connection,
    extents: &[&Extent],
    choice: PointChoice,
) -> SqlResult<()> {
    connection.execute(
        "INSERT INTO hidden_points (series_id, first_position, last_position, first_number, last_number,
                                    only_imported, of_import, of_run)
         SELECT series.id, value ->> 'first_position', value ->> 'last_position', 0, points,
                :only_imported, :import, :run
         FROM json_each(:extents) CROSS JOIN series ON series.id = value ->> 'series'",
        named_params! {
            ":extents": Json(extents),
            ":only_imported": choice.imported.is_some(),
            ":import": Sql(choice.import),
            ":run": Sql(choice.run),
        },
    )?;
    let ids: Vec<SeriesId> = extents.iter().map(|extent| extent.series).collect();
    require_analysis(connection, &ids)
}

/// Those of the series that no alert names.
pub fn without_alerts(connection: &Connection, ids: &[SeriesId]) -> SqlResult<Vec<SeriesId>> {
    let mut statement = connection.prepare(
        "SELECT value FROM json_each(?)
         WHERE NOT EXISTS (SELECT 1 FROM alert_cells WHERE series_id = value)",
    )?;
    statement
        .query_map([Json(ids)], |row| row.decode(0))?
        .collect()
}

/// Deletes series whose points are all hidden, and which no alert names.
///
/// Their rows stay until the points have been swept. They are invisible as an unfinished import's series
/// are, and have names that nothing can ask for, so a later result starts a new series.
pub fn delete(connection: &Connection, ids: &[SeriesId]) -> SqlResult<()> {
    let statements = [
        "DELETE FROM steps WHERE series_id IN edited",
        "DELETE FROM expected_series WHERE series_id IN edited",
        "UPDATE series
         SET only_imported = 1, benchmark = '', axes_key = CAST(id AS TEXT), unanalysed = 0,
             pending_import_id = NULL, last_run = NULL, declared_as = NULL
         WHERE id IN edited",
    ];
    execute_for_all(connection, &statements, ids)
}

#[derive(Serialize)]
pub struct NewName {
    id: SeriesId,
    project: String,
    benchmark: String,
    axes: String,
    axes_key: String,
    target: String,
    method: String,
}

impl NewName {
    pub fn new(id: SeriesId, identity: &SeriesIdentity) -> Self {
        Self {
            id,
            project: identity.project.clone(),
            benchmark: identity.benchmark.clone(),
            axes: identity.axes.to_json(),
            axes_key: identity.axes.key().as_str().into(),
            target: identity.target.clone(),
            method: identity.method.to_string(),
        }
    }
}

/// No series may have any of the new identities yet.
pub fn rename(connection: &Connection, names: &[NewName]) -> SqlResult<()> {
    // A benchmark is declared under its own name, and a program's row `program/row` under the program's.
    connection.execute(
        "WITH new AS MATERIALIZED (
             SELECT value ->> 'id' AS id, value ->> 'project' AS project,
                    value ->> 'benchmark' AS benchmark, value ->> 'axes' AS axes,
                    value ->> 'axes_key' AS axes_key, value ->> 'target' AS target,
                    value ->> 'method' AS method
             FROM json_each(?))
         UPDATE series
         SET (project, benchmark, axes, axes_key, target, method) =
                 (new.project, new.benchmark, new.axes, new.axes_key, new.target, new.method),
             declared_as = CASE
                 WHEN declared_as = series.benchmark THEN new.benchmark
                 WHEN instr(series.benchmark, declared_as || '/') = 1
                      AND instr(new.benchmark, declared_as || '/') != 1
                     THEN substr(new.benchmark, 1, instr(new.benchmark || '/', '/') - 1)
                 ELSE declared_as END
         FROM new WHERE series.id = new.id",
        [Json(names)],
    )?;
    Ok(())
}

/// Reveals the `Copies`, and deletes each `from`, whose points must already be hidden.
pub fn merge(connection: &Connection, merges: &[Merge]) -> SqlResult<()> {
    move_all_but_points(connection, merges)?;
    connection.execute(
        "WITH merges AS MATERIALIZED (
             SELECT value ->> 'from' AS old_id, value ->> 'into' AS new_id FROM json_each(?))
         UPDATE hidden_points SET successor = new_id FROM merges WHERE series_id = old_id",
        [Json(merges)],
    )?;

    let successors: Vec<SeriesId> = merges.iter().map(|merge| merge.into).collect();
    let reveal = ["DELETE FROM hidden_points WHERE series_id IN edited"];
    execute_for_all(connection, &reveal, &successors)?;
    require_analysis(connection, &successors)?;

    let merged: Vec<SeriesId> = merges.iter().map(|merge| merge.from).collect();
    delete(connection, &merged)
}
