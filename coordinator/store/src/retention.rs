//! The clock that decides when samples and data expire, and the setting for how long data is kept.
//!
//! A clock that is wrong by a year must not expire a year's data. So expiry goes by a stored time,
//! which follows the clock in steps of a limited size.

use std::time::Duration;

use rusqlite::Connection;
use warpfleet_model::UtcTime;

use crate::SqlResult;
use crate::sql::{RowExt, Sql};

/// Moves the stored time towards `now`, and returns the earlier of the two.
pub fn advance_time(
    connection: &Connection,
    now: UtcTime,
    longest_step: Duration,
) -> SqlResult<UtcTime> {
    let stored: UtcTime =
        connection.query_row("SELECT trusted_time FROM upkeep", [], |row| row.decode(0))?;
    let furthest = stored.timestamp().checked_add(longest_step);
    let trusted = furthest.map_or(stored, UtcTime::from).min(now);
    if trusted > stored {
        connection.execute("UPDATE upkeep SET trusted_time = ?", [Sql(trusted)])?;
    }
    Ok(trusted)
}

/// Stores how long data is kept, so that a `warpfleet run` on the daemon's file expires nothing
/// that the daemon would keep.
pub fn set_keep_data(connection: &Connection, time: Duration) -> SqlResult<()> {
    let seconds = i64::try_from(time.as_secs()).ok();
    connection.execute("UPDATE upkeep SET keep_data_s = ?", [seconds])?;
    Ok(())
}

/// Returns `Duration::MAX` if data is kept for ever.
pub fn keep_data(connection: &Connection) -> SqlResult<Duration> {
    let seconds: Option<i64> =
        connection.query_row("SELECT keep_data_s FROM upkeep", [], |row| row.get(0))?;
    match seconds {
        Some(seconds) => Ok(Duration::from_secs(seconds.unsigned_abs())),
        None => Ok(Duration::MAX),
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    fn advance_to(connection: &Connection, now: Timestamp) -> Timestamp {
        advance_time(connection, now.into(), 2 * HOUR)
            .unwrap()
            .timestamp()
    }

    #[test]
    fn the_time_of_expiry_follows_the_clock_but_not_its_jumps() {
        let connection = &crate::in_memory();
        let start = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        assert_eq!(advance_to(connection, start), start);
        assert_eq!(
            advance_to(connection, start + 9000 * HOUR),
            start + 2 * HOUR
        );
        assert_eq!(
            advance_to(connection, start - 9000 * HOUR),
            start - 9000 * HOUR
        );
        assert_eq!(advance_to(connection, start + 3 * HOUR), start + 3 * HOUR);
    }
}
