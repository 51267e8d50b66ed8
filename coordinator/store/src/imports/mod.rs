//! Stores an import in many small commits, whose points stay hidden until the last one.
//!
//! The caller holds the `ImportLock`. It first discards what an earlier import has left unfinished,
//! since the next import gets the same id. Then it makes a `Plan`, writes that piece by piece, and
//! finishes it.

mod known;
mod plan;
mod records;
mod staged;
#[cfg(test)]
mod tests;

use rusqlite::{Connection, OptionalExtension, named_params};
use warpfleet_model::{ImportId, SeriesId};

pub use self::plan::Plan;
pub use self::records::{get, mark_undone, page};
pub use self::staged::{BadAxes, Date, ImportedPoint, StagedImport};
use crate::SqlResult;
pub use crate::file::ImportLock;
use crate::sql::{RowExt, Sql};
use crate::tracking::pieces::PIECE_POINTS;

/// The newest import that was finished. Its id is 0 if there is none.
pub(crate) fn last_finished(connection: &Connection) -> SqlResult<ImportId> {
    let mut statement = connection.prepare_cached("SELECT id FROM last_import")?;
    statement.query_row([], |row| row.decode(0))
}

/// A series to which an unfinished import has written, if there is one.
pub fn unfinished_series(connection: &Connection) -> SqlResult<Option<SeriesId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM series WHERE pending_import_id > (SELECT id FROM last_import) LIMIT 1",
    )?;
    statement.query_row([], |row| row.decode(0)).optional()
}

/// Removes a few of an unfinished import's points. Returns false if nothing was left to remove.
pub fn discard_piece(connection: &Connection) -> SqlResult<bool> {
    let Some(series) = unfinished_series(connection)? else {
        return Ok(false);
    };

    let mut delete = connection.prepare_cached(
        "DELETE FROM points WHERE series_id = :series AND (position, number) IN (
             SELECT position, number FROM points
             WHERE series_id = :series AND import_id > (SELECT id FROM last_import)
             ORDER BY position DESC, number DESC LIMIT :limit)",
    )?;
    let removed = delete.execute(named_params! {
        ":series": Sql(series),
        ":limit": PIECE_POINTS as i64,
    })?;
    if removed < PIECE_POINTS {
        reset_series(connection, series)?;
    }
    Ok(true)
}

/// Returns a series to how it was before the discarded import, or deletes it if the import made it.
fn reset_series(connection: &Connection, series: SeriesId) -> SqlResult<()> {
    let mut reset = connection.prepare_cached(
        "UPDATE series
         SET pending_import_id = NULL,
             points = (SELECT coalesce(max(number), 0) FROM points WHERE series_id = ?1)
         WHERE id = ?1",
    )?;
    reset.execute([Sql(series)])?;

    let mut delete = connection
        .prepare_cached("DELETE FROM series WHERE id = ? AND only_imported AND points = 0")?;
    delete.execute([Sql(series)])?;
    Ok(())
}
