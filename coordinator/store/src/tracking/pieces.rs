//! Cuts a series' points into pieces, each of which a statement can copy or delete in a few milliseconds.

use rusqlite::{Connection, OptionalExtension, Statement, ToSql, named_params};
use warpfleet_model::SeriesId;

use crate::SqlResult;
use crate::sql::Sql;

pub const PIECE_POINTS: usize = 1000;

/// The condition on `points` whose parameters `Piece::execute` binds.
pub const IN_PIECE: &str = "
    points.series_id = :series AND (points.position, points.number) > (:after, :after_number)
                               AND (points.position, points.number) <= (:last, :last_number)";

#[derive(Clone, PartialEq)]
struct PointKey {
    position: String,
    number: i64,
}

/// The points after one key, up to and including another.
pub struct Piece {
    series: SeriesId,
    after: PointKey,
    last: PointKey,
}

impl Piece {
    /// `others` are the statement's parameters beside those of `IN_PIECE`.
    pub fn execute(
        &self,
        statement: &mut Statement<'_>,
        others: &[(&str, &dyn ToSql)],
    ) -> SqlResult<()> {
        let own = named_params! {
            ":series": Sql(self.series),
            ":after": self.after.position,
            ":after_number": self.after.number,
            ":last": self.last.position,
            ":last_number": self.last.number,
        };
        statement.execute([own, others].concat().as_slice())?;
        Ok(())
    }
}

/// The points of a series that no piece has had yet.
pub struct Pieces {
    pub series: SeriesId,
    after: PointKey,
    last: PointKey,
}

impl Pieces {
    /// Both positions are included.
    pub fn between(series: SeriesId, first_position: String, last_position: String) -> Self {
        Self {
            series,
            after: PointKey {
                position: first_position,
                number: i64::MIN,
            },
            last: PointKey {
                position: last_position,
                number: i64::MAX,
            },
        }
    }

    pub fn are_done(&self) -> bool {
        self.after == self.last
    }

    pub fn next(&mut self, connection: &Connection) -> SqlResult<Piece> {
        let mut statement = connection.prepare_cached(
            "SELECT position, number FROM points
             WHERE series_id = :series AND (position, number) > (:after, :after_number)
               AND position <= :last
             ORDER BY position, number LIMIT 1 OFFSET :skipped",
        )?;
        let values = named_params! {
            ":series": Sql(self.series),
            ":after": self.after.position,
            ":after_number": self.after.number,
            ":last": self.last.position,
            ":skipped": PIECE_POINTS as i64 - 1,
        };
        let end_of_full_piece = statement.query_row(values, |row| {
            Ok(PointKey {
                position: row.get("position")?,
                number: row.get("number")?,
            })
        });

        let last = end_of_full_piece.optional()?.unwrap_or(self.last.clone());
        Ok(Piece {
            series: self.series,
            after: std::mem::replace(&mut self.after, last.clone()),
            last,
        })
    }
}
