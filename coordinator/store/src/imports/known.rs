//! Finds the points of an import that the database already has.

use std::collections::HashMap;

use rusqlite::{Connection, params};
use warpfleet_model::UtcTime;

use super::staged::{Milliseconds, StagedImport, StagedPoint, TextId, by_series};
use crate::sql::{RowExt, Sql};
use crate::{SqlResult, series};

/// Two points of one series with equal fingerprints are the same result.
#[derive(PartialEq, Eq, Hash)]
struct Fingerprint {
    at: Milliseconds,
    time_bits: u64,
    commit: Option<TextId>,
}

impl Fingerprint {
    fn of(point: &StagedPoint) -> Self {
        Self {
            at: point.at,
            time_bits: point.time_ns.to_bits(),
            commit: point.commit,
        }
    }
}

/// Removes the points that the database already has from the import, whose points must be sorted by
/// series and date.
///
/// Each stored point cancels only one equal point of the import. So a file with equal rows keeps
/// all of them the first time, and adds none the second time.
pub(super) fn remove_known(connection: &Connection, import: &mut StagedImport) -> SqlResult<()> {
    let mut are_new = Vec::with_capacity(import.points.len());
    for points in by_series(&import.points) {
        let mut stored = count_stored(connection, import, points)?;
        for point in points {
            match stored.get_mut(&Fingerprint::of(point)) {
                Some(count) if *count > 0 => {
                    *count -= 1;
                    are_new.push(false);
                }
                _ => are_new.push(true),
            }
        }
    }

    let mut are_new = are_new.into_iter();
    import.points.retain(|_| are_new.next() == Some(true));
    Ok(())
}

/// Counts the stored points that share their series and date with any of `points`, which must all
/// be of one series.
fn count_stored(
    connection: &Connection,
    import: &StagedImport,
    points: &[StagedPoint],
) -> SqlResult<HashMap<Fingerprint, u32>> {
    let mut counts = HashMap::new();
    let Some(first) = points.first() else {
        return Ok(counts);
    };
    let last = points.last().unwrap_or(first);
    let Some(series) = series::find(connection, &import.series_of(first).key)? else {
        return Ok(counts);
    };

    let mut statement = connection.prepare_cached(
        "SELECT at, time_ns, git_commit FROM visible_points
         WHERE series_id = ? AND position BETWEEN ? AND ?",
    )?;
    let earliest = first.at.to_time()?;
    let latest = last.at.to_time()?;
    let mut rows = statement.query(params![Sql(series), Sql(earliest), Sql(latest)])?;

    while let Some(row) = rows.next()? {
        let at = Milliseconds::from(row.decode::<UtcTime>(0)?);
        let is_date_imported = points.binary_search_by_key(&at, |point| point.at).is_ok();
        if !is_date_imported {
            continue;
        }

        let stored_commit = row.get_ref(2)?.as_str_or_null()?;
        let commit = stored_commit.and_then(|commit| import.texts.find(commit));
        if stored_commit.is_some() && commit.is_none() {
            // No point of the import has this commit.
            continue;
        }

        let time_ns: f64 = row.get(1)?;
        let fingerprint = Fingerprint {
            at,
            time_bits: time_ns.to_bits(),
            commit,
        };
        *counts.entry(fingerprint).or_default() += 1;
    }
    Ok(counts)
}
