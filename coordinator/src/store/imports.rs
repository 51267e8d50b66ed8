//! Imported records as points of their series.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use rusqlite::{Connection, Result, params};

use super::Json;
use super::series::{Identity, SeriesId, count_point, find_or_add};

pub struct ImportedPoint {
    pub identity: Identity,
    pub at: String,
    /// Of its file, if `at` is only the time of the import.
    pub file_hash: Option<Vec<u8>>,
    pub time_ns: f64,
    pub source: String,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    pub labels: BTreeMap<String, String>,
}

/// Returns how many points were new, and their series.
pub fn import(connection: &Connection, points: Vec<ImportedPoint>) -> Result<(u64, BTreeSet<SeriesId>)> {
    let (mut added, mut touched) = (0, BTreeSet::new());
    // Equal rows are told apart by their count, so that a file keeps all of its own and adds none the second time.
    let mut unmatched = HashMap::<_, HashMap<(u64, Option<String>), u32>>::new();
    for ImportedPoint { identity, mut at, file_hash, time_ns, source, is_disturbed, commit, labels } in points {
        if let Some(hash) = file_hash {
            at = connection
                .prepare_cached(
                    "INSERT INTO undated_files VALUES (?, ?) ON CONFLICT DO UPDATE SET at = at RETURNING at",
                )?
                .query_row(params![hash, at], |row| row.get(0))?;
        }
        let id = find_or_add(connection, &identity)?;
        let stored = match unmatched.entry((id, at.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(stored_at(connection, id, &at)?),
        };
        if let Some(count @ 1..) = stored.get_mut(&(time_ns.to_bits(), commit.clone())) {
            *count -= 1;
            continue;
        }
        let labels = (!labels.is_empty()).then_some(Json(labels));
        connection
            .prepare_cached("INSERT INTO points VALUES (?, ?, ?, ?, ?, NULL, ?, ?, NULL, ?)")?
            .execute(params![id, at, count_point(connection, id)?, time_ns, source, is_disturbed, commit, labels])?;
        added += 1;
        if touched.insert(id) {
            connection.prepare_cached("UPDATE series SET unanalysed = 1 WHERE id = ?")?.execute([id])?;
        }
    }
    Ok((added, touched))
}

fn stored_at(connection: &Connection, id: SeriesId, at: &str) -> Result<HashMap<(u64, Option<String>), u32>> {
    connection
        .prepare_cached(
            "SELECT time_ns, git_commit, count(*) FROM points WHERE series_id = ? AND at = ? GROUP BY 1, 2",
        )?
        .query_map(params![id, at], |row| Ok(((row.get::<_, f64>(0)?.to_bits(), row.get(1)?), row.get(2)?)))?
        .collect()
}
