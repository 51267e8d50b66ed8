//! A series' points, as reviews add them and as change detection reads them.
//!
//! A point's *position* orders it in its series. It has the form of a time, and is the point's date unless a
//! clock was wrong. A series can have millions of points, so these queries read columns by number.

use indexmap::IndexSet;
use jiff::SignedDuration;
use rusqlite::{Connection, OptionalExtension, named_params, params};
use warpfleet_model::{AlertId, ResultId, SeriesId, UtcTime};

use crate::SqlResult;
use crate::series::reserve_point_numbers;
use crate::sql::{RowExt, Sql};

/// The first bytes of a launch's hash, which are enough to tell the launches of one series apart.
pub type ShortHash = [u8; 8];

#[derive(Clone, Debug, Default)]
pub struct StoredPoint {
    pub position: UtcTime,
    pub at: UtcTime,
    pub time_ns: f64,
    pub source: Source,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    /// An imported point has no result.
    pub result: Option<ResultId>,
    /// An imported point has no launch, and an old point's is not noted here.
    pub launch: Option<ShortHash>,
    /// Points have the same number here if they had the same driver, compiler and inputs to their builds.
    pub host_software: Option<i64>,
    /// The point's launch has been measured beside earlier ones, and the outcome was clear.
    pub is_compared: bool,
}

/// What measured a point.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Source {
    /// The card's UUID, or the emulator's version and its profile's hash with a slash between them. It is empty
    /// if neither is known.
    pub name: String,
    /// Times of different timers are never compared.
    pub timer: String,
    /// The alert that blamed the card at the time. Such points count as another card's, so that they do not
    /// move the card's usual level.
    pub card_alert: Option<AlertId>,
}

/// Adds a timed result at the end of a series. `commit` is the run's commit. A program that has a repository
/// of its own gives the point that repository's commit instead.
pub fn add(
    connection: &Connection,
    series: SeriesId,
    result: ResultId,
    commit: Option<&str>,
) -> SqlResult<()> {
    let mut select = connection.prepare_cached(
        "SELECT ended_at, concat_ws('|', environment ->> 'driver', environment ->> 'cuda',
                                    environment ->> 'compiler', environment ->> 'toolchain',
                                    environment ->> 'build_inputs')
         FROM results WHERE id = ?",
    )?;
    let (date, versions): (UtcTime, String) =
        select.query_row([Sql(result)], |row| Ok((row.decode(0)?, row.get(1)?)))?;
    let position = next_position(connection, series, date)?;

    let mut insert = connection.prepare_cached(
        "INSERT INTO points (series_id, position, other_date, number, time_ns, source, timer,
                             gpu_alert, disturbed, git_commit, result_id, launch, host_software)
         SELECT :series, :position, nullif(ended_at, :position), :number, time_ns, made_by,
             coalesce(environment ->> 'timer', ''),
             (SELECT max(alert_id) FROM alert_cells
              WHERE series_id = :series AND source = made_by AND of_card AND NOT recovered),
             disturbance IS NOT NULL, coalesce(environment ->> 'commit', :commit), :result,
             substr(launch_hash, 1, 8), :host_software
         FROM (
             SELECT ended_at, time_ns, disturbance, environment, launch_hash, coalesce(
                 environment ->> 'uuid',
                 concat_ws('/', environment ->> 'model_version', environment ->> 'profile_hash')
             ) AS made_by
             FROM results WHERE id = :result)",
    )?;
    insert.execute(named_params! {
        ":series": Sql(series),
        ":position": Sql(position),
        ":number": reserve_point_numbers(connection, series, 1)?,
        ":commit": commit,
        ":result": Sql(result),
        ":host_software": host_software_id(connection, &versions)?,
    })?;
    Ok(())
}

/// The position for a new point: `date`, unless that would not come after all of the series' points.
pub fn next_position(
    connection: &Connection,
    series: SeriesId,
    date: UtcTime,
) -> SqlResult<UtcTime> {
    let mut statement =
        connection.prepare_cached("SELECT max(position) FROM points WHERE series_id = ?")?;
    let last: Option<UtcTime> = statement.query_row([Sql(series)], |row| row.decode(0))?;
    let Some(last) = last else {
        return Ok(date);
    };
    let after_last = last.timestamp().checked_add(SignedDuration::from_millis(1));
    Ok(date.max(after_last.map_or(last, UtcTime::from)))
}

fn host_software_id(connection: &Connection, versions: &str) -> SqlResult<i64> {
    let mut select =
        connection.prepare_cached("SELECT id FROM host_software WHERE versions = ?")?;
    if let Some(id) = select.query_row([versions], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let mut insert =
        connection.prepare_cached("INSERT INTO host_software (versions) VALUES (?)")?;
    insert.insert([versions])
}

/// The last `limit` points of the series, oldest first.
pub fn latest(connection: &Connection, id: SeriesId, limit: u32) -> SqlResult<Vec<StoredPoint>> {
    let mut statement = connection.prepare_cached(
        "SELECT position, other_date, time_ns, source, timer, gpu_alert, disturbed, git_commit,
                result_id, launch, host_software, compared
         FROM visible_points WHERE series_id = ? ORDER BY position DESC, number DESC LIMIT ?",
    )?;
    let rows = statement.query_map(params![Sql(id), limit], |row| {
        let position = row.decode(0)?;
        let other_date: Option<UtcTime> = row.decode(1)?;
        Ok(StoredPoint {
            position,
            at: other_date.unwrap_or(position),
            time_ns: row.get(2)?,
            source: Source {
                name: row.get(3)?,
                timer: row.get(4)?,
                card_alert: row.decode(5)?,
            },
            is_disturbed: row.get(6)?,
            commit: row.get(7)?,
            result: row.decode(8)?,
            launch: row.get_ref(9)?.as_blob_or_null()?.and_then(short_hash),
            host_software: row.get(10)?,
            is_compared: row.get(11)?,
        })
    })?;
    let mut points: Vec<StoredPoint> = rows.collect::<SqlResult<_>>()?;
    points.reverse();
    Ok(points)
}

pub fn short_hash(launch_hash: &[u8]) -> Option<ShortHash> {
    launch_hash.first_chunk().copied()
}

pub fn mark_compared(connection: &Connection, id: SeriesId, position: UtcTime) -> SqlResult<()> {
    let mut statement = connection
        .prepare_cached("UPDATE points SET compared = 1 WHERE series_id = ? AND position = ?")?;
    statement.execute(params![Sql(id), Sql(position)])?;
    Ok(())
}

/// Sets the `card_alert` of the points that one card has given the series from the position `since` on.
pub fn set_card_alert(
    connection: &Connection,
    id: SeriesId,
    source: &str,
    since: UtcTime,
    alert: Option<AlertId>,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE points SET gpu_alert = ? WHERE series_id = ? AND position >= ? AND source = ?",
    )?;
    statement.execute(params![Sql(alert), Sql(id), Sql(since), source])?;
    Ok(())
}

/// What change detection needs of a series' points.
#[derive(Default)]
pub struct Readings {
    /// The oldest point comes first.
    pub points: Vec<Reading>,
    /// The sources are in the order of their first appearance.
    pub sources: IndexSet<Source>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time_ns: f64,
    pub is_disturbed: bool,
    /// An index into `Readings::sources`.
    pub source: u32,
}

impl Readings {
    pub fn of(points: &[StoredPoint]) -> Self {
        let mut readings = Self::default();
        for point in points {
            readings.push(point.time_ns, point.is_disturbed, &point.source);
        }
        readings
    }

    fn push(&mut self, time_ns: f64, is_disturbed: bool, source: &Source) {
        // Most points have the source of the point before, which spares them the hashing.
        let previous = self.points.last().map(|point| point.source as usize);
        let number = match previous.filter(|&number| self.sources[number] == *source) {
            Some(number) => number,
            None => self.sources.insert_full(source.clone()).0,
        };
        self.points.push(Reading {
            time_ns,
            is_disturbed,
            source: number as u32,
        });
    }

    pub fn source_of(&self, index: usize) -> &Source {
        &self.sources[self.points[index].source as usize]
    }
}

/// All of a series' points.
pub fn readings(connection: &Connection, id: SeriesId) -> SqlResult<Readings> {
    let mut statement = connection.prepare_cached(
        "SELECT time_ns, disturbed, source, timer, gpu_alert FROM visible_points
         WHERE series_id = ? ORDER BY position, number",
    )?;
    let mut rows = statement.query([Sql(id)])?;

    let mut readings = Readings::default();
    while let Some(row) = rows.next()? {
        let source = Source {
            name: row.get(2)?,
            timer: row.get(3)?,
            card_alert: row.decode(4)?,
        };
        readings.push(row.get(0)?, row.get(1)?, &source);
    }
    Ok(readings)
}

/// How many of the series' points come before a position.
pub fn count_before(connection: &Connection, id: SeriesId, position: UtcTime) -> SqlResult<usize> {
    let mut statement = connection.prepare_cached(
        "SELECT count(*) FROM visible_points WHERE series_id = ? AND position < ?",
    )?;
    let count: u32 = statement.query_row(params![Sql(id), Sql(position)], |row| row.get(0))?;
    Ok(count as usize)
}

/// Where a point stands in its series, and what a change takes from it.
#[derive(Clone, Debug)]
pub struct Place {
    pub position: UtcTime,
    pub at: UtcTime,
    pub commit: Option<String>,
    /// The commit of the point before.
    pub previous_commit: Option<String>,
}

/// The places of the points with these indices, which must be sorted and may repeat.
pub fn places(connection: &Connection, id: SeriesId, indices: &[usize]) -> SqlResult<Vec<Place>> {
    let mut statement = connection.prepare_cached(
        "SELECT position, at, git_commit FROM visible_points
         WHERE series_id = ? ORDER BY position, number",
    )?;
    let mut rows = statement.query([Sql(id)])?;

    let mut wanted = indices.iter().peekable();
    let mut places = Vec::with_capacity(indices.len());
    let mut previous_commit = None;
    let mut index = 0;
    while wanted.peek().is_some()
        && let Some(row) = rows.next()?
    {
        while wanted.next_if_eq(&&index).is_some() {
            places.push(Place {
                position: row.decode(0)?,
                at: row.decode(1)?,
                commit: row.get(2)?,
                previous_commit: previous_commit.clone(),
            });
        }

        index += 1;
        if wanted.peek() == Some(&&index) {
            previous_commit = row.get(2)?;
        }
    }
    Ok(places)
}
