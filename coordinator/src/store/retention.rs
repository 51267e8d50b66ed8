//! The time by which samples and data expire, and how long data is kept.
//!
//! A clock that is wrong by a year must not expire a year's data. So expiry goes by a stored time, which follows the
//! clock in steps of a limited size.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Result};

use super::time_text;

/// Moves the stored time towards `now`, and returns the earlier of the two.
pub fn advance_time(
    connection: &Connection,
    now: Timestamp,
    longest_step: Duration,
) -> Result<Timestamp> {
    let stored: String =
        connection.query_row("SELECT trusted_time FROM upkeep", [], |row| row.get(0))?;
    let stored: Timestamp = stored
        .parse()
        .map_err(|error: jiff::Error| FromSqlError::Other(error.into()))?;
    let trusted = stored.checked_add(longest_step).unwrap_or(stored).min(now);
    if trusted > stored {
        connection.execute("UPDATE upkeep SET trusted_time = ?", [time_text(trusted)])?;
    }
    Ok(trusted)
}

/// It is stored so that a `warpfleet run` on the daemon's file expires nothing that the daemon would keep.
pub fn set_keep_data(connection: &Connection, time: Duration) -> Result<()> {
    connection
        .execute(
            "UPDATE upkeep SET keep_data_s = ?",
            [i64::try_from(time.as_secs()).ok()],
        )
        .map(drop)
}

pub fn keep_data(connection: &Connection) -> Result<Duration> {
    let seconds: Option<i64> =
        connection.query_row("SELECT keep_data_s FROM upkeep", [], |row| row.get(0))?;
    Ok(seconds.map_or(Duration::MAX, |seconds| {
        Duration::from_secs(seconds.unsigned_abs())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn the_time_of_expiry_follows_the_clock_but_not_its_jumps() {
        let connection = crate::store::in_memory();
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        let advance_to = |now| advance_time(&connection, now, 2 * HOUR).unwrap();
        assert_eq!(advance_to(start), start);
        assert_eq!(advance_to(start + 9000 * HOUR), start + 2 * HOUR);
        assert_eq!(advance_to(start - 9000 * HOUR), start - 9000 * HOUR);
        assert_eq!(advance_to(start + 3 * HOUR), start + 3 * HOUR);
    }
}
