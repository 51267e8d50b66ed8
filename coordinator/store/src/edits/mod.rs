//! The reads and writes with which users correct the history.
//!
//! The caller holds the `ImportLock` and has the `ReviewLock` to itself, so nothing else writes points
//! meanwhile. It first sweeps away what an interrupted import or edit has left hidden. Then:
//!
//! 1. It measures the `Extent` of the edit in each series, and a merge makes hidden `Copies`.
//! 2. One commit makes the whole edit take effect. Its cost grows with the number of series, but not
//!    with the number of points, which it only hides or reveals.
//! 3. A `Sweep` deletes the hidden points.

pub mod alerts;
mod copies;
mod extent;
pub mod findings;
pub mod projects;
pub mod runs;
pub mod series;

use rusqlite::Connection;

pub use self::copies::Copies;
pub use self::extent::{Extent, PointChoice, extents};
use crate::SqlResult;
pub use crate::tracking::merge::Merge;

/// Does the work, and then undoes it.
pub fn rehearse<T>(
    connection: &Connection,
    work: impl FnOnce(&Connection) -> SqlResult<T>,
) -> SqlResult<T> {
    connection.execute_batch("SAVEPOINT rehearsal")?;
    let outcome = work(connection)?;
    connection.execute_batch("ROLLBACK TO rehearsal; RELEASE rehearsal")?;
    Ok(outcome)
}
