//! Stores an import in many small commits, whose points stay hidden until the last one.
//!
//! The caller holds the `ImportLock`. It discards what an earlier import has left unfinished, since the next import
//! gets the same id. Then it makes a `Plan`, writes that piece by piece, and finishes it.

mod known;
mod lock;
mod staged;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Result, params};

pub use self::lock::ImportLock;
use self::staged::milliseconds;
pub use self::staged::{Date, ImportedPoint, StagedImport};
use super::series::{self, SeriesId};
use super::{now, time_text};

pub type ImportId = i64;

/// A piece takes a few milliseconds to write or to discard.
const PIECE_POINTS: usize = 1000;

/// The newest import that is whole, or 0.
pub fn last_whole(connection: &Connection) -> Result<ImportId> {
    connection
        .prepare_cached("SELECT id FROM last_import")?
        .query_row([], |row| row.get(0))
}

fn at_text(at_ms: i64) -> Result<String> {
    let time = Timestamp::from_millisecond(at_ms);
    time.map(time_text)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn parse_at(text: &str) -> Result<i64> {
    Ok(text
        .parse()
        .map(milliseconds)
        .map_err(|error: jiff::Error| FromSqlError::Other(error.into()))?)
}

/// The points that an import adds, in the order of the table's key, and how many of them are written.
pub struct Plan {
    id: ImportId,
    import: StagedImport,
    /// For each of the import's undated files.
    file_dates_ms: Vec<i64>,
    written: usize,
}

impl Plan {
    /// Only reads. An undated file that is new gets the date `received_at`.
    pub fn new(
        connection: &Connection,
        mut import: StagedImport,
        received_at: Timestamp,
    ) -> Result<Self> {
        let mut statement =
            connection.prepare_cached("SELECT at FROM undated_files WHERE hash = ?")?;
        let mut file_dates_ms = Vec::new();
        for hash in &import.undated_files {
            let stored = statement
                .query_row([hash], |row| parse_at(row.get_ref(0)?.as_str()?))
                .optional()?;
            file_dates_ms.push(stored.unwrap_or(milliseconds(received_at)));
        }
        for point in &mut import.points {
            if let Some(file) = point.undated_file {
                point.at_ms = file_dates_ms[file as usize];
            }
        }
        // The sort is stable, so the points of one instant stay in the order in which they came.
        import
            .points
            .sort_by_key(|point| (point.series, point.at_ms));
        known::remove_known(connection, &mut import)?;
        Ok(Self {
            id: last_whole(connection)? + 1,
            import,
            file_dates_ms,
            written: 0,
        })
    }

    pub fn point_count(&self) -> usize {
        self.import.points.len()
    }

    pub fn series_count(&self) -> usize {
        self.import
            .points
            .chunk_by(|a, b| a.series == b.series)
            .count()
    }

    /// Writes the next few points, all of one series. Returns false if none was left.
    pub fn write_piece(&mut self, connection: &Connection) -> Result<bool> {
        let left = &self.import.points[self.written..];
        let Some(piece) = left[..left.len().min(PIECE_POINTS)]
            .chunk_by(|a, b| a.series == b.series)
            .next()
        else {
            return Ok(false);
        };
        // The series is looked up for each piece, because a review may have merged it into another.
        let (key, axes_json) = self.import.series(&piece[0]);
        let id = match series::find(connection, &key)? {
            Some(id) => id,
            None => series::add(connection, &key, axes_json)?,
        };
        let first_number = series::take_numbers(connection, id, piece.len())?;
        // An earlier import may still await its analysis, and must get it even if this one is discarded.
        connection
            .prepare_cached(
                "UPDATE series SET pending_import_id = ?2, unanalysed = unanalysed OR coalesce(pending_import_id < ?2, 0)
                 WHERE id = ?1",
            )?
            .execute([id, self.id])?;
        let mut insert = connection.prepare_cached(
            "INSERT INTO points (series_id, at, number, time_ns, source, disturbed, git_commit, labels, import_id)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let texts = &self.import.texts;
        for (number, point) in (first_number..).zip(piece) {
            insert.execute(params![
                id,
                at_text(point.at_ms)?,
                number,
                point.time_ns,
                texts.get(point.source),
                point.is_disturbed,
                point.commit.map(|commit| texts.get(commit)),
                point.labels_json.map(|labels| texts.get(labels)),
                self.id,
            ])?;
        }
        self.written += piece.len();
        Ok(true)
    }

    /// Makes all that was written visible at once.
    pub fn finish(&self, connection: &Connection) -> Result<()> {
        let mut insert = connection
            .prepare_cached("INSERT OR IGNORE INTO undated_files (hash, at) VALUES (?, ?)")?;
        for (hash, &at_ms) in self.import.undated_files.iter().zip(&self.file_dates_ms) {
            insert.execute(params![hash, at_text(at_ms)?])?;
        }
        connection
            .execute(
                "INSERT INTO imports (id, ended_at) VALUES (?, ?)",
                params![self.id, now()],
            )
            .map(drop)
    }
}

/// A series to which an unfinished import has written, if there is one.
pub fn unfinished_series(connection: &Connection) -> Result<Option<SeriesId>> {
    connection
        .prepare_cached(
            "SELECT id FROM series WHERE pending_import_id > (SELECT id FROM last_import) LIMIT 1",
        )?
        .query_row([], |row| row.get(0))
        .optional()
}

/// Removes a few of an unfinished import's points, or a series that it has made. Returns false if nothing was left.
pub fn discard_piece(connection: &Connection) -> Result<bool> {
    let Some(id) = unfinished_series(connection)? else {
        return Ok(false);
    };
    let removed = connection
        .prepare_cached(
            "DELETE FROM points WHERE series_id = ?1 AND (at, number) IN (
                 SELECT at, number FROM points WHERE series_id = ?1 AND import_id > (SELECT id FROM last_import)
                 ORDER BY at DESC, number DESC LIMIT ?2)",
        )?
        .execute([id, PIECE_POINTS as i64])?;
    if removed < PIECE_POINTS {
        connection
            .prepare_cached(
                "UPDATE series SET pending_import_id = NULL,
                                   points = (SELECT coalesce(max(number), 0) FROM points WHERE series_id = ?1)
                 WHERE id = ?1",
            )?
            .execute([id])?;
        connection
            .prepare_cached("DELETE FROM series WHERE id = ? AND only_imported AND points = 0")?
            .execute([id])?;
    }
    Ok(true)
}
