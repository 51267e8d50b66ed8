//! The changes that were found in each series, and which series must be analysed again.

use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use warpfleet_model::{BeforeAfter, Change, ImportId, SeriesId, UtcTime};

use crate::SqlResult;
use crate::sql::{RowExt, Since, Sql};

pub(crate) fn read_change(row: &Row<'_>) -> SqlResult<Change> {
    Ok(Change {
        at: row.decode("at")?,
        times_ns: BeforeAfter {
            before: row.get("before_ns")?,
            after: row.get("after_ns")?,
        },
        is_drift: row.get("drift")?,
        commits: BeforeAfter {
            before: row.get("commit_before")?,
            after: row.get("commit_after")?,
        },
        coincides_with: row.decode("coincides_with")?,
        cause: row.decode("cause")?,
        alert: row.decode("alert_id")?,
    })
}

/// The oldest change comes first.
pub fn of_series(connection: &Connection, id: SeriesId) -> SqlResult<Vec<Change>> {
    let changes = stored(connection, id)?;
    Ok(changes.into_iter().map(|stored| stored.change).collect())
}

/// A change, with the position of its first point.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredChange {
    pub position: UtcTime,
    pub change: Change,
}

/// The same changes as `of_series`.
pub fn stored(connection: &Connection, id: SeriesId) -> SqlResult<Vec<StoredChange>> {
    let mut statement = connection
        .prepare_cached("SELECT * FROM changes WHERE series_id = ? ORDER BY position, rowid")?;
    let changes = statement.query_map([Sql(id)], |row| {
        Ok(StoredChange {
            position: row.decode("position")?,
            change: read_change(row)?,
        })
    })?;
    changes.collect()
}

/// The changes from after the position `after`, up to and including `until`. The oldest comes first.
pub fn between(
    connection: &Connection,
    id: SeriesId,
    after: Option<UtcTime>,
    until: Option<UtcTime>,
) -> SqlResult<Vec<Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM changes WHERE series_id = ? AND position > ? AND position <= ?
         ORDER BY position, rowid",
    )?;
    let values = params![Sql(id), Since(after), Since(until)];
    statement.query_map(values, read_change)?.collect()
}

/// A series' state at the time when its points were read for analysis. When the changes are stored,
/// it shows whether they are already out of date.
#[derive(Clone, Copy)]
pub struct SeriesState {
    id: SeriesId,
    last_number: i64,
    /// The stored changes did not reflect all of the series' points.
    was_behind: bool,
    /// The import whose points were still hidden.
    hidden_import: Option<ImportId>,
}

impl SeriesState {
    /// Returns `None` if the series has been merged into another.
    pub fn read(connection: &Connection, id: SeriesId) -> SqlResult<Option<Self>> {
        let mut statement = connection.prepare_cached(
            "SELECT points, unanalysed OR pending_import_id NOT NULL AS is_behind,
                    iif(pending_import_id > (SELECT id FROM last_import), pending_import_id, NULL)
                        AS hidden_import
             FROM series WHERE id = ?",
        )?;
        let state = statement.query_row([Sql(id)], |row| {
            Ok(Self {
                id,
                last_number: row.get("points")?,
                was_behind: row.get("is_behind")?,
                hidden_import: row.decode("hidden_import")?,
            })
        });
        state.optional()
    }
}

/// The series whose changes must be found anew: merged ones and, if `with_imported`, those to which
/// a finished import has added points.
pub fn unanalysed(connection: &Connection, with_imported: bool) -> SqlResult<Vec<SeriesId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM series WHERE unanalysed
         UNION ALL
         SELECT id FROM series
         WHERE ? AND pending_import_id <= (SELECT id FROM last_import) AND NOT unanalysed",
    )?;
    statement
        .query_map([with_imported], |row| row.decode(0))?
        .collect()
}

pub fn mark_unanalysed(connection: &Connection, id: SeriesId) -> SqlResult<()> {
    let mut statement =
        connection.prepare_cached("UPDATE series SET unanalysed = 1 WHERE id = ?")?;
    statement.execute([Sql(id)])?;
    Ok(())
}

/// Stores the changes that were found in all of a series' points. If the series has gained points
/// since `state` was read, it stays due for analysis.
pub fn store_whole(
    connection: &Connection,
    state: SeriesState,
    changes: &[StoredChange],
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE series
         SET unanalysed = points != :last_number,
             pending_import_id =
                 iif(points = :last_number AND :hidden_import IS NULL, NULL, pending_import_id)
         WHERE id = :id",
    )?;
    let updated = statement.execute(named_params! {
        ":id": Sql(state.id),
        ":last_number": state.last_number,
        ":hidden_import": Sql(state.hidden_import),
    })?;

    let series_exists = updated > 0;
    if series_exists {
        replace(connection, state.id, changes)?;
    }
    Ok(())
}

/// Stores changes that were found by revising the stored ones, without analysing all points. If the
/// stored changes were out of date, or the series has gained points since `state` was read, the
/// whole series becomes due for analysis.
pub fn store_revised(
    connection: &Connection,
    state: SeriesState,
    changes: &[StoredChange],
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE series SET unanalysed = unanalysed OR points != ? OR ? WHERE id = ?",
    )?;
    let updated = statement.execute(params![state.last_number, state.was_behind, Sql(state.id)])?;

    let series_exists = updated > 0;
    if series_exists {
        replace(connection, state.id, changes)?;
    }
    Ok(())
}

fn replace(connection: &Connection, id: SeriesId, changes: &[StoredChange]) -> SqlResult<()> {
    let mut delete = connection.prepare_cached("DELETE FROM changes WHERE series_id = ?")?;
    delete.execute([Sql(id)])?;

    let mut insert = connection.prepare_cached(
        "INSERT INTO changes (series_id, position, at, before_ns, after_ns, drift,
                              commit_before, commit_after, coincides_with, cause, alert_id)
         VALUES (:series_id, :position, :at, :before_ns, :after_ns, :drift,
                 :commit_before, :commit_after, :coincides_with, :cause, :alert_id)",
    )?;
    for StoredChange { position, change } in changes {
        insert.execute(named_params! {
            ":series_id": Sql(id),
            ":position": Sql(position),
            ":at": Sql(change.at),
            ":before_ns": change.times_ns.before,
            ":after_ns": change.times_ns.after,
            ":drift": change.is_drift,
            ":commit_before": change.commits.before,
            ":commit_after": change.commits.after,
            ":coincides_with": Sql(&change.coincides_with),
            ":cause": Sql(&change.cause),
            ":alert_id": Sql(change.alert),
        })?;
    }
    Ok(())
}
