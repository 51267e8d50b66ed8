//! The changes that were found in each series, and which series must be analysed again.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_proto::v1;

use super::imports::ImportId;
use super::series::SeriesId;

fn change(row: &Row<'_>) -> Result<v1::Change> {
    let (at, before_ns, after_ns, drift, commit_before, commit_after) = row.try_into()?;
    Ok(v1::Change {
        at,
        before_ns,
        after_ns,
        drift,
        commit_before,
        commit_after,
    })
}

/// Oldest first.
pub fn of_series(connection: &Connection, id: SeriesId) -> Result<Vec<v1::Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, before_ns, after_ns, drift, commit_before, commit_after FROM changes
         WHERE series_id = ? ORDER BY at, rowid",
    )?;
    statement.query_map([id], change)?.collect()
}

/// The changes later than `after`, up to and including `until`. Oldest first.
pub fn between(
    connection: &Connection,
    id: SeriesId,
    after: &str,
    until: &str,
) -> Result<Vec<v1::Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, before_ns, after_ns, drift, commit_before, commit_after FROM changes
         WHERE series_id = ? AND at > ? AND at <= ? ORDER BY at, rowid",
    )?;
    statement
        .query_map(params![id, after, until], change)?
        .collect()
}

/// Where a series stood when its points were read, which shows whether the changes found in them are out of date.
#[derive(Clone, Copy)]
pub struct SeriesState {
    id: SeriesId,
    last_number: i64,
    /// Its stored changes did not reflect all of its points.
    was_behind: bool,
    /// The import whose points were still hidden.
    hidden_import: Option<ImportId>,
}

impl SeriesState {
    /// Returns `None` if the series has been merged into another.
    pub fn read(connection: &Connection, id: SeriesId) -> Result<Option<Self>> {
        let mut statement = connection.prepare_cached(
            "SELECT points, unanalysed OR pending_import_id NOT NULL,
                    iif(pending_import_id > (SELECT id FROM last_import), pending_import_id, NULL)
             FROM series WHERE id = ?",
        )?;
        let state = statement.query_row([id], |row| {
            let (last_number, was_behind, hidden_import) = row.try_into()?;
            Ok(Self {
                id,
                last_number,
                was_behind,
                hidden_import,
            })
        });
        state.optional()
    }
}

/// The series whose changes must be found anew: merged ones and, if `with_imported`, those that an import has added to.
pub fn unanalysed(connection: &Connection, with_imported: bool) -> Result<Vec<SeriesId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM series WHERE unanalysed
         UNION ALL SELECT id FROM series WHERE ? AND pending_import_id <= (SELECT id FROM last_import) AND NOT unanalysed",
    )?;
    statement
        .query_map([with_imported], |row| row.get(0))?
        .collect()
}

/// Stores the changes that were found in all of a series' points. If it has gained points since, it is analysed again.
pub fn store_whole(
    connection: &Connection,
    state: SeriesState,
    changes: &[v1::Change],
) -> Result<()> {
    let updated = connection
        .prepare_cached(
            "UPDATE series SET unanalysed = points != ?2,
                               pending_import_id = iif(points = ?2 AND ?3 IS NULL, NULL, pending_import_id)
             WHERE id = ?1",
        )?
        .execute(params![state.id, state.last_number, state.hidden_import])?;
    if updated == 0 {
        Ok(())
    } else {
        replace(connection, state.id, changes)
    }
}

/// Stores changes that build on the stored ones. If those were out of date, the whole series is analysed again.
pub fn store_revised(
    connection: &Connection,
    state: SeriesState,
    changes: &[v1::Change],
) -> Result<()> {
    let updated = connection
        .prepare_cached(
            "UPDATE series SET unanalysed = unanalysed OR points != ?2 OR ?3 WHERE id = ?1",
        )?
        .execute(params![state.id, state.last_number, state.was_behind])?;
    if updated == 0 {
        Ok(())
    } else {
        replace(connection, state.id, changes)
    }
}

fn replace(connection: &Connection, id: SeriesId, changes: &[v1::Change]) -> Result<()> {
    connection
        .prepare_cached("DELETE FROM changes WHERE series_id = ?")?
        .execute([id])?;
    let mut insert = connection.prepare_cached(
        "INSERT INTO changes (series_id, at, before_ns, after_ns, drift, commit_before, commit_after)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
    )?;
    for v1::Change {
        at,
        before_ns,
        after_ns,
        drift,
        commit_before,
        commit_after,
    } in changes
    {
        insert.execute(params![
            id,
            at,
            before_ns,
            after_ns,
            drift,
            commit_before,
            commit_after
        ])?;
    }
    Ok(())
}
