//! Copies the points of series that are being merged, a piece at a time. The copies stay hidden until
//! `series::merge` reveals them.

use rusqlite::{Connection, named_params};
use warpfleet_model::SeriesId;

use super::Extent;
use crate::SqlResult;
use crate::series::reserve_point_numbers;
use crate::sql::Sql;
use crate::tracking::pieces::{IN_PIECE, Pieces};

struct Copy {
    pieces: Pieces,
    into: SeriesId,
    /// What is added to the points' numbers. It is chosen when the first piece is written.
    offset: Option<i64>,
}

#[derive(Default)]
pub struct Copies {
    unfinished: Vec<Copy>,
}

impl Copies {
    pub fn add(&mut self, extent: &Extent, into: SeriesId) {
        self.unfinished.push(Copy {
            pieces: Pieces::between(
                extent.series,
                extent.first_position.clone(),
                extent.last_position.clone(),
            ),
            into,
            offset: None,
        });
    }

    /// Returns false if nothing was left to copy.
    ///
    /// An imported point that the other series already has is left out, as an import would leave it out.
    pub fn write_piece(&mut self, connection: &Connection) -> SqlResult<bool> {
        let Some(copy) = self.unfinished.last_mut() else {
            return Ok(false);
        };
        let offset = match copy.offset {
            Some(offset) => offset,
            None => reserve_hidden_numbers(connection, copy)?,
        };
        copy.offset = Some(offset);

        let mut statement = connection.prepare_cached(&format!(
            "INSERT INTO points (series_id, number, {COPIED_COLUMNS})
             SELECT :into, number + :offset, {COPIED_COLUMNS} FROM points
             WHERE {IN_PIECE} AND (result_id NOT NULL OR NOT EXISTS (
                 SELECT 1 FROM points AS known
                 WHERE known.series_id = :into AND known.position = points.position
                   AND known.number <= :offset
                   AND known.time_ns = points.time_ns AND known.git_commit IS points.git_commit))"
        ))?;
        let values = named_params! { ":into": Sql(copy.into), ":offset": offset };
        let piece = copy.pieces.next(connection)?;
        piece.execute(&mut statement, values)?;

        self.unfinished.pop_if(|copy| copy.pieces.are_done());
        Ok(true)
    }
}

/// All columns of `points` but `series_id` and `number`.
const COPIED_COLUMNS: &str =
    "position, time_ns, source, gpu_alert, disturbed, git_commit, result_id,
    labels, import_id, other_date, timer, launch, host_software, compared";

/// Returns the number before the first one that it has reserved.
fn reserve_hidden_numbers(connection: &Connection, copy: &Copy) -> SqlResult<i64> {
    let mut select = connection.prepare_cached("SELECT points FROM series WHERE id = ?")?;
    let count: i64 = select.query_row([Sql(copy.pieces.series)], |row| row.get(0))?;
    let first = reserve_point_numbers(connection, copy.into, count as usize)?;

    // Every position sorts between '' and '~'.
    let mut hide = connection.prepare_cached(
        "INSERT INTO hidden_points (series_id, first_position, last_position, first_number, last_number)
         VALUES (:series, '', '~', :first, :last)
         ON CONFLICT DO UPDATE SET last_number = :last",
    )?;
    hide.execute(named_params! {
        ":series": Sql(copy.into),
        ":first": first,
        ":last": first + count - 1,
    })?;
    Ok(first - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_memory;

    #[test]
    fn a_copy_has_every_column_of_a_point() {
        let connection = in_memory();
        let statement = connection.prepare("SELECT * FROM points").unwrap();
        let mut stored: Vec<&str> = statement.column_names().collect();
        stored.sort();

        let mut copied: Vec<&str> = COPIED_COLUMNS.split(',').map(str::trim).collect();
        copied.extend(["series_id", "number"]);
        copied.sort();
        assert_eq!(copied, stored);
    }
}
