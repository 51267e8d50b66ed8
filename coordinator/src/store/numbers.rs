//! The numbers of runs, alerts, events and series. After a return to a backup, none of them is given out again.

use jiff::Timestamp;
use rusqlite::{Connection, Result, params};

use super::Store;

/// 2026-01-01, before any database was made.
const EPOCH_S: i64 = 1_767_225_600;

struct Numbered {
    table: &'static str,
    /// More than any fleet gives out, on average over its life.
    most_per_second: i64,
}

const NUMBERED: [Numbered; 4] = [
    Numbered {
        table: "runs",
        most_per_second: 100,
    },
    Numbered {
        table: "alerts",
        most_per_second: 100,
    },
    Numbered {
        table: "alert_events",
        most_per_second: 1000,
    },
    Numbered {
        table: "series",
        most_per_second: 1000,
    },
];

/// This works on every released schema.
fn last_number(connection: &Connection, table: &str) -> Result<i64> {
    let query = format!(
        "SELECT max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0), coalesce(max(id), 0)) FROM {table}"
    );
    connection.query_row(&query, [table], |row| row.get(0))
}

fn skip_to(connection: &Connection, table: &str, last: i64) -> Result<()> {
    let last = last.max(last_number(connection, table)?);
    connection.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])?;
    connection
        .execute(
            "INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)",
            params![table, last],
        )
        .map(drop)
}

pub(super) fn skip_those_of(connection: &Connection, other: &Connection) -> Result<()> {
    NUMBERED.iter().try_for_each(|Numbered { table, .. }| {
        skip_to(connection, table, last_number(other, table)?)
    })
}

/// For when nobody knows how far the numbers had come.
pub(super) fn skip_all_possible(connection: &Connection) -> Result<()> {
    let seconds = Timestamp::now().as_second() - EPOCH_S;
    NUMBERED.iter().try_for_each(|numbered| {
        skip_to(
            connection,
            numbered.table,
            seconds * numbered.most_per_second,
        )
    })
}

/// The mark is an empty table, which a file of any released schema can have.
pub(super) fn is_backup(connection: &Connection) -> Result<bool> {
    connection.table_exists(None, "backup_mark")
}

pub(super) fn set_is_backup(connection: &Connection, is_backup: bool) -> Result<()> {
    connection.execute_batch(match is_backup {
        true => "CREATE TABLE IF NOT EXISTS backup_mark (unused)",
        false => "DROP TABLE IF EXISTS backup_mark",
    })
}

impl Store {
    /// A backup may have been copied into place by hand.
    pub async fn take_over_from_backup(&self) -> super::Result<()> {
        if self.read(is_backup).await? {
            self.write(|connection| {
                skip_all_possible(connection).and_then(|()| set_is_backup(connection, false))
            })
            .await?;
            tracing::info!(
                "this file is a backup, so its numbers skip all that its database may have given out"
            );
        }
        Ok(())
    }
}
