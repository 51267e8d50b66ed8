//! The list of finished imports: who added what, and whether it has been undone.

use rusqlite::{Connection, OptionalExtension, Row, params};
use warpfleet_model::{ImportId, StoredImport};

use crate::sql::{RowExt, Sql};
use crate::tokens::Author;
use crate::{SqlResult, now};

const PAGE_IMPORTS: u32 = 100;

fn read_import(row: &Row<'_>) -> SqlResult<StoredImport> {
    Ok(StoredImport {
        id: row.decode("id")?,
        imported_at: row.decode("ended_at")?,
        author: row.get("author")?,
        file: row.get("file")?,
        projects: row.json("projects")?,
        points: row.decode("points")?,
        series: row.decode("series")?,
        undone_at: row.decode("undone_at")?,
        undone_by: row.get("undone_by")?,
    })
}

/// An import that added nothing is not found.
pub fn get(connection: &Connection, id: ImportId) -> SqlResult<Option<StoredImport>> {
    let query = "SELECT * FROM imports WHERE id = ? AND points > 0";
    connection
        .query_row(query, [Sql(id)], read_import)
        .optional()
}

/// The newest import comes first. Those that added nothing are left out.
pub fn page(connection: &Connection, before: Option<ImportId>) -> SqlResult<Vec<StoredImport>> {
    let before = before.unwrap_or(ImportId(i64::MAX));
    let mut statement = connection
        .prepare("SELECT * FROM imports WHERE id < ? AND points > 0 ORDER BY id DESC LIMIT ?")?;
    statement
        .query_map(params![Sql(before), PAGE_IMPORTS], read_import)?
        .collect()
}

pub fn mark_undone(connection: &Connection, id: ImportId, author: &Author) -> SqlResult<()> {
    connection.execute(
        "UPDATE imports SET undone_at = ?, undone_by = ? WHERE id = ?",
        params![Sql(now()), author.name, Sql(id)],
    )?;
    Ok(())
}
