//! Makes sure that no id of a run, alert, event or series is given out again after a return to a
//! backup. All of this works on every released schema.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use crate::SqlResult;

/// 2026-01-01, which is before any database was made.
const EPOCH_S: i64 = 1_767_225_600;

struct Sequence {
    table: &'static str,
    /// This is more than any fleet gives out, on average over its life.
    max_ids_per_second: i64,
}

const SEQUENCES: [Sequence; 4] = [
    Sequence {
        table: "runs",
        max_ids_per_second: 100,
    },
    Sequence {
        table: "alerts",
        max_ids_per_second: 100,
    },
    Sequence {
        table: "alert_events",
        max_ids_per_second: 1000,
    },
    Sequence {
        table: "series",
        max_ids_per_second: 1000,
    },
];

fn last_id(connection: &Connection, table: &str) -> SqlResult<i64> {
    let query = format!(
        "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0),
                    coalesce(max(id), 0))
         FROM {table}"
    );
    connection.query_row(&query, [table], |row| row.get(0))
}

/// Makes the table's next id greater than `last`.
fn skip_past(connection: &Connection, table: &str, last: i64) -> SqlResult<()> {
    let last = last.max(last_id(connection, table)?);
    connection.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])?;
    connection.execute(
        "INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)",
        params![table, last],
    )?;
    Ok(())
}

/// Skips the ids that the database `other` has given out.
pub fn skip_those_of(connection: &Connection, other: &Connection) -> SqlResult<()> {
    for sequence in SEQUENCES {
        skip_past(connection, sequence.table, last_id(other, sequence.table)?)?;
    }
    Ok(())
}

/// Skips every id that could have been given out by now. This is for when the last ids in use are
/// unknown.
pub fn skip_all_possible(connection: &Connection) -> SqlResult<()> {
    let seconds = Timestamp::now().as_second() - EPOCH_S;
    for sequence in SEQUENCES {
        skip_past(
            connection,
            sequence.table,
            seconds * sequence.max_ids_per_second,
        )?;
    }
    Ok(())
}

/// A backup is marked by an empty table, which a file of any released schema can have.
pub fn is_backup(connection: &Connection) -> SqlResult<bool> {
    connection.table_exists(None, "backup_mark")
}

pub fn mark_as_backup(connection: &Connection) -> SqlResult<()> {
    connection.execute_batch("CREATE TABLE IF NOT EXISTS backup_mark (unused)")
}

pub fn remove_backup_mark(connection: &Connection) -> SqlResult<()> {
    connection.execute_batch("DROP TABLE IF EXISTS backup_mark")
}
