//! Deletes the points that an edit of the history has hidden, a piece at a time.

use rusqlite::{Connection, OptionalExtension, named_params};
use warpfleet_model::SeriesId;

use super::pieces::{IN_PIECE, Pieces};
use crate::SqlResult;
use crate::sql::{RowExt, Sql};

/// Selects the points of a piece that no reader sees.
fn hidden_in_piece() -> String {
    format!(
        "{IN_PIECE} AND NOT EXISTS (
             SELECT 1 FROM visible_points AS visible
             WHERE (visible.series_id, visible.position, visible.number)
                 = (points.series_id, points.position, points.number))"
    )
}

/// A series that has hidden points, if there is one.
pub fn any_series(connection: &Connection) -> SqlResult<Option<SeriesId>> {
    let mut statement = connection.prepare_cached("SELECT min(series_id) FROM hidden_points")?;
    statement.query_row([], |row| row.decode(0))
}

/// Works through all series with hidden points. No import may be writing meanwhile.
#[derive(Default)]
pub struct Sweep {
    current: Option<Pieces>,
}

impl Sweep {
    /// Returns false if nothing was left to delete.
    pub fn delete_piece(&mut self, connection: &Connection) -> SqlResult<bool> {
        let Some(series) = any_series(connection)? else {
            return Ok(false);
        };
        self.current.take_if(|pieces| pieces.series != series);
        if self.current.is_none() {
            self.current = hidden_pieces(connection, series)?;
        }
        if let Some(pieces) = &mut self.current {
            delete_next(connection, pieces)?;
        }
        Ok(true)
    }
}

pub(super) fn sweep_series(connection: &Connection, series: SeriesId) -> SqlResult<()> {
    if let Some(mut pieces) = hidden_pieces(connection, series)? {
        while !pieces.are_done() {
            delete_next(connection, &mut pieces)?;
        }
    }
    Ok(())
}

fn hidden_pieces(connection: &Connection, series: SeriesId) -> SqlResult<Option<Pieces>> {
    let mut statement = connection.prepare_cached(
        "SELECT first_position, last_position FROM hidden_points WHERE series_id = ?",
    )?;
    let pieces = statement.query_row([Sql(series)], |row| {
        Ok(Pieces::between(series, row.get(0)?, row.get(1)?))
    });
    pieces.optional()
}

fn delete_next(connection: &Connection, pieces: &mut Pieces) -> SqlResult<()> {
    let piece = pieces.next(connection)?;

    let mut move_results = connection.prepare_cached(&format!(
        "UPDATE results SET series_id = successor
         FROM hidden_points WHERE hidden_points.series_id = :series AND successor NOT NULL
           AND id IN (SELECT result_id FROM points WHERE {IN_PIECE})"
    ))?;
    piece.execute(&mut move_results, &[])?;

    let mut delete =
        connection.prepare_cached(&format!("DELETE FROM points WHERE {}", hidden_in_piece()))?;
    piece.execute(&mut delete, &[])?;

    if pieces.are_done() {
        finish(connection, pieces.series)?;
    }
    Ok(())
}

/// A series that is left without points goes too, unless a run has used it.
fn finish(connection: &Connection, series: SeriesId) -> SqlResult<()> {
    let statements = [
        "DELETE FROM hidden_points WHERE series_id = :series",
        "UPDATE series SET points = 0
         WHERE id = :series AND NOT EXISTS (SELECT 1 FROM points WHERE series_id = :series)",
        "DELETE FROM changes
         WHERE series_id = :series AND (SELECT points FROM series WHERE id = :series) = 0",
        "DELETE FROM series WHERE id = :series AND only_imported AND points = 0",
    ];
    for statement in statements {
        let mut statement = connection.prepare_cached(statement)?;
        statement.execute(named_params! { ":series": Sql(series) })?;
    }
    Ok(())
}
