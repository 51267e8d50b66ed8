//! Finds the points of an import that the database has already.

use std::collections::HashMap;

use rusqlite::{Connection, Result, params};

use super::staged::{StagedImport, StagedPoint, TextId};
use super::{at_text, parse_at};
use crate::store::series;

/// What makes two points of one series the same result.
#[derive(PartialEq, Eq, Hash)]
struct Fingerprint {
    at_ms: i64,
    time_bits: u64,
    commit: Option<TextId>,
}

impl Fingerprint {
    fn of(point: &StagedPoint) -> Self {
        Self {
            at_ms: point.at_ms,
            time_bits: point.time_ns.to_bits(),
            commit: point.commit,
        }
    }
}

/// The points must be sorted by series and date.
///
/// Equal rows are told apart by their count, so that a file keeps all of its own and adds none the second time.
pub(super) fn remove_known(connection: &Connection, import: &mut StagedImport) -> Result<()> {
    let mut is_known = Vec::with_capacity(import.points.len());
    for points in import.points.chunk_by(|a, b| a.series == b.series) {
        let mut stored = count_stored(connection, import, points)?;
        is_known.extend(
            points
                .iter()
                .map(|point| match stored.get_mut(&Fingerprint::of(point)) {
                    Some(count @ 1..) => {
                        *count -= 1;
                        true
                    }
                    _ => false,
                }),
        );
    }
    let mut is_known = is_known.into_iter();
    import.points.retain(|_| is_known.next() == Some(false));
    Ok(())
}

/// Counts the stored points of the one series of `points` that share a date with any of those.
fn count_stored(
    connection: &Connection,
    import: &StagedImport,
    points: &[StagedPoint],
) -> Result<HashMap<Fingerprint, u32>> {
    let mut counts = HashMap::new();
    let Some((first, last)) = points.first().zip(points.last()) else {
        return Ok(counts);
    };
    let (key, _) = import.series(first);
    let Some(id) = series::find(connection, &key)? else {
        return Ok(counts);
    };
    let mut statement = connection.prepare_cached(
        "SELECT at, time_ns, git_commit FROM visible_points WHERE series_id = ? AND at BETWEEN ? AND ?",
    )?;
    let mut rows = statement.query(params![id, at_text(first.at_ms)?, at_text(last.at_ms)?])?;
    while let Some(row) = rows.next()? {
        let at_ms = parse_at(row.get_ref(0)?.as_str()?)?;
        if points
            .binary_search_by_key(&at_ms, |point| point.at_ms)
            .is_err()
        {
            continue;
        }
        let commit = match row
            .get_ref(2)?
            .as_str_or_null()?
            .map(|commit| import.texts.find(commit))
        {
            // No point of the import has this commit.
            Some(None) => continue,
            commit => commit.flatten(),
        };
        let time_bits = row.get::<_, f64>(1)?.to_bits();
        *counts
            .entry(Fingerprint {
                at_ms,
                time_bits,
                commit,
            })
            .or_default() += 1;
    }
    Ok(counts)
}
