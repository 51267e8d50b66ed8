//! The life of an alert: raised, extended, triaged, recovered. Each step is an event, which webhooks are sent.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, Result, params};
use strum::{EnumString, IntoStaticStr, VariantNames};
use warpfleet_matrix::covers;
use warpfleet_model::PROGRAM_METHOD;

use super::schedules::ScheduleKey;
use super::series::SeriesId;
use super::tokens::Author;
use super::{Json, json, now};
use crate::scheduler::RunId;

pub type AlertId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Regression,
    Failing,
    Missing,
    Incomplete,
    SetAside,
}

/// What people can make of an alert. `recovered` is the one further state.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Triage {
    Open,
    Acknowledged,
    Accepted,
    Dismissed,
}

#[derive(Clone, Debug)]
pub struct NewAlert {
    pub project: String,
    pub kind: Kind,
    pub topic: String,
    pub cause: Option<&'static str>,
    pub statement: String,
    pub run: Option<RunId>,
    pub schedule: Option<String>,
    pub commits: [Option<String>; 2],
    pub evidence: Vec<String>,
    pub examined: BTreeSet<String>,
    pub cells: Vec<NewCell>,
}

#[derive(Clone, Debug)]
pub struct NewCell {
    pub series: SeriesId,
    pub source: String,
    pub result: i64,
    pub earlier_result: Option<i64>,
    pub at: String,
    /// Before and after.
    pub times_ns: Option<[f64; 2]>,
    pub is_confirmed: bool,
    pub is_of_card: bool,
    pub evidence: Vec<String>,
}

impl NewAlert {
    pub fn new(project: &str, kind: Kind, topic: String, statement: String) -> Self {
        Self {
            project: project.into(),
            kind,
            topic,
            cause: None,
            statement,
            run: None,
            schedule: None,
            commits: [None, None],
            evidence: Vec::new(),
            examined: BTreeSet::new(),
            cells: Vec::new(),
        }
    }
}

/// A series' part in an alert.
#[derive(Clone, Debug)]
pub struct Hit {
    pub id: i64,
    pub source: String,
    pub at: String,
    /// Before and after. `None` for a cell that failed.
    pub times_ns: Option<[f64; 2]>,
    pub earlier_result: Option<i64>,
    /// A sibling was spared.
    pub is_of_card: bool,
    pub is_of_environment: bool,
    pub has_recovered: bool,
    /// That of its alert, if that is open and has no known cause.
    pub unexplained_topic: Option<String>,
}

pub fn hits(connection: &Connection, series: SeriesId) -> Result<Vec<Hit>> {
    let mut statement = connection.prepare_cached(
        "SELECT alert_cells.*, cause IS 'environment' AS of_environment,
                iif(cause = 'unknown' AND state IN ('open', 'acknowledged'), topic, NULL) AS unexplained_topic
         FROM alert_cells JOIN alerts ON alerts.id = alert_id WHERE series_id = ?",
    )?;
    let rows = statement.query_map([series], |row| {
        Ok(Hit {
            id: row.get("id")?,
            source: row.get("source")?,
            at: row.get("at")?,
            times_ns: Option::zip(row.get("before_ns")?, row.get("after_ns")?).map(Into::into),
            earlier_result: row.get("earlier_result_id")?,
            is_of_card: row.get("of_card")?,
            is_of_environment: row.get("of_environment")?,
            has_recovered: row.get("recovered")?,
            unexplained_topic: row.get("unexplained_topic")?,
        })
    })?;
    rows.collect()
}

#[derive(Default)]
struct NewEvent<'a> {
    event: &'a str,
    note: &'a str,
    run: Option<RunId>,
    author: Option<&'a str>,
}

fn add_event(connection: &Connection, alert: AlertId, new: NewEvent<'_>) -> Result<()> {
    connection
        .prepare_cached(
            "INSERT INTO alert_events (alert_id, run_id, at, event, note, author) VALUES (?, ?, ?, ?, ?, ?)",
        )?
        .execute(params![alert, new.run, now(), new.event, new.note, new.author])
        .map(drop)
}

/// Joins the open alert on the same topic, if there is one.
pub fn raise(connection: &Connection, new: &NewAlert) -> Result<AlertId> {
    let NewAlert {
        project,
        topic,
        cause,
        statement,
        run,
        schedule,
        commits: [before, after],
        evidence,
        ..
    } = new;
    let kind: &str = new.kind.into();
    let open: Option<(AlertId, BTreeSet<String>)> = connection
        .prepare_cached(
            "SELECT id, examined FROM alerts WHERE (project, kind, topic) = (?, ?, ?) AND state IN ('open', 'acknowledged')",
        )?
        .query_row(params![project, kind, topic], |row| Ok((row.get(0)?, json(row, "examined")?)))
        .optional()?;
    let alert = match open {
        Some((alert, examined)) => {
            let examined = Json(&examined | &new.examined);
            connection.execute(
                "UPDATE alerts SET examined = ? WHERE id = ?",
                params![examined, alert],
            )?;
            let note = match new.cells.len() {
                0 => statement.clone(),
                count => format!(
                    "{} got slower.",
                    warpfleet_matrix::number::counted(count, "cell")
                ),
            };
            add_event(
                connection,
                alert,
                NewEvent {
                    event: "extended",
                    note: &note,
                    run: *run,
                    author: None,
                },
            )?;
            alert
        }
        None => {
            let (evidence, examined) = (Json(evidence), Json(&new.examined));
            let values = params![
                project,
                kind,
                topic,
                cause,
                statement,
                run,
                schedule,
                before,
                after,
                evidence,
                examined,
                now()
            ];
            let mut insert = connection
                .prepare_cached("INSERT INTO alerts VALUES (NULL, ?, ?, ?, 'open', ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)")?;
            let alert = insert.insert(values)?;
            add_event(
                connection,
                alert,
                NewEvent {
                    event: "raised",
                    run: *run,
                    ..Default::default()
                },
            )?;
            alert
        }
    };
    new.cells
        .iter()
        .try_for_each(|cell| add_cell(connection, alert, cell))
        .map(|()| alert)
}

/// One that the alert has already keeps its time before, so that a drift shows whole.
fn add_cell(connection: &Connection, alert: AlertId, cell: &NewCell) -> Result<()> {
    let NewCell {
        series,
        source,
        result,
        earlier_result,
        at,
        times_ns,
        is_confirmed,
        is_of_card,
        evidence,
    } = cell;
    let ([before_ns, after_ns], evidence) = (
        [0, 1].map(|side| times_ns.map(|times_ns| times_ns[side])),
        Json(evidence),
    );
    let mut update = connection.prepare_cached(
        "UPDATE alert_cells SET result_id = ?, at = ?, after_ns = ?, confirmed = ?, evidence = ?
         WHERE +alert_id = ? AND series_id = ? AND source = ? AND NOT recovered",
    )?;
    if update.execute(params![
        result,
        at,
        after_ns,
        is_confirmed,
        evidence,
        alert,
        series,
        source
    ])? == 0
    {
        let values = params![
            alert,
            series,
            source,
            result,
            earlier_result,
            at,
            before_ns,
            after_ns,
            is_confirmed,
            is_of_card,
            evidence
        ];
        connection
            .prepare_cached(
                "INSERT INTO alert_cells VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
            )?
            .execute(values)?;
    }
    Ok(())
}

fn close(connection: &Connection, alert: AlertId, run: Option<RunId>, note: &str) -> Result<()> {
    let update =
        "UPDATE alerts SET state = 'recovered' WHERE id = ? AND state IN ('open', 'acknowledged')";
    if connection.prepare_cached(update)?.execute([alert])? == 1 {
        add_event(
            connection,
            alert,
            NewEvent {
                event: "recovered",
                note,
                run,
                author: None,
            },
        )?;
    }
    Ok(())
}

fn close_as_recovered(connection: &Connection, alert: AlertId, run: RunId) -> Result<()> {
    close(
        connection,
        alert,
        Some(run),
        &format!("Run {run} is as it should be."),
    )
}

pub fn recover_topic(connection: &Connection, kind: Kind, topic: &str, note: &str) -> Result<()> {
    let mut open = connection.prepare(
        "SELECT id FROM alerts WHERE kind = ? AND topic = ? AND state IN ('open', 'acknowledged')",
    )?;
    let open: Vec<AlertId> = open
        .query_map([kind.into(), topic], |row| row.get(0))?
        .collect::<Result<_>>()?;
    open.into_iter()
        .try_for_each(|alert| close(connection, alert, None, note))
}

/// By kind, those that nobody has acknowledged.
pub fn open_counts(connection: &Connection) -> Result<Vec<(String, i64)>> {
    let mut statement = connection.prepare_cached(
        "SELECT kind, sum(state = 'open') FROM alerts INDEXED BY open_alerts WHERE state IN ('open', 'acknowledged') GROUP BY kind",
    )?;
    statement.query_map([], |row| row.try_into())?.collect()
}

/// The alert closes with its last cell.
pub fn recover_hit(connection: &Connection, hit: i64, run: RunId) -> Result<()> {
    let alert: AlertId = connection
        .prepare_cached("UPDATE alert_cells SET recovered = 1 WHERE id = ? RETURNING alert_id")?
        .query_row([hit], |row| row.get(0))?;
    let is_any_left = connection
        .prepare_cached("SELECT 1 FROM alert_cells WHERE alert_id = ? AND recovered = 0")?
        .exists([alert])?;
    if is_any_left {
        Ok(())
    } else {
        close_as_recovered(connection, alert, run)
    }
}

/// The failures whose series get no result once they are mended, and that this run shows to be: a program that has rows
/// again, and a configuration that is back among the others of its tuning axes.
pub fn mended_elsewhere(connection: &Connection, run: RunId) -> Result<Vec<i64>> {
    let mut statement = connection.prepare(
        "WITH open AS MATERIALIZED (
             SELECT alert_cells.id AS hit, series.* FROM runs JOIN alerts USING (project)
             JOIN alert_cells ON alert_id = alerts.id JOIN series ON series.id = series_id
             WHERE runs.id = ?1 AND kind = 'failing' AND NOT recovered AND at < runs.ended_at
               AND series.id NOT IN (SELECT series_id FROM results WHERE run_id = ?1 AND series_id NOT NULL))
         SELECT hit, open.axes, results.axes FROM open CROSS JOIN results ON results.run_id = ?1
         JOIN run_targets ON run_targets.run_id = ?1 AND position = target_position AND run_targets.name = open.target
         WHERE (open.method = ?2 AND program = open.benchmark)
            OR ((results.benchmark, results.method) = (open.benchmark, open.method) AND status != 'failed')",
    )?;
    let mut rows = statement.query(params![run, PROGRAM_METHOD])?;
    let mut mended = BTreeSet::new();
    while let Some(row) = rows.next()? {
        let (hit, Json(failed), Json(axes)): (i64, _, _) = row.try_into()?;
        mended.extend(covers(&axes, &failed).then_some(hit));
    }
    Ok(mended.into_iter().collect())
}

pub fn note_bisection(
    connection: &Connection,
    alert: AlertId,
    commit: Option<&str>,
    note: &str,
    author: &Author,
) -> Result<()> {
    connection.execute(
        "UPDATE alerts SET bisected_commit = coalesce(?, bisected_commit) WHERE id = ?",
        params![commit, alert],
    )?;
    add_event(
        connection,
        alert,
        NewEvent {
            event: "bisected",
            note,
            run: None,
            author: author.name.as_deref(),
        },
    )
}

/// The open ones about its missing and incomplete runs.
pub fn of_schedule(connection: &Connection, schedule: &ScheduleKey) -> Result<Vec<AlertId>> {
    let mut open = connection.prepare(
        "SELECT id FROM alerts WHERE project = ? AND kind IN ('missing', 'incomplete') AND topic = ?
           AND state IN ('open', 'acknowledged')",
    )?;
    open.query_map([&schedule.project, &schedule.name], |row| row.get(0))?
        .collect()
}

/// After a whole run.
pub fn recover_schedule(connection: &Connection, schedule: &ScheduleKey, run: RunId) -> Result<()> {
    of_schedule(connection, schedule)?
        .into_iter()
        .try_for_each(|alert| close_as_recovered(connection, alert, run))
}

/// False if there is no such alert, or if it has recovered.
pub fn triage(
    connection: &Connection,
    alert: AlertId,
    triage: Triage,
    note: &str,
    author: &Author,
) -> Result<bool> {
    let state: &str = triage.into();
    let update = "UPDATE alerts SET state = ?1 WHERE id = ?2 AND state != 'recovered'
                  AND (SELECT min(recovered) FROM alert_cells WHERE alert_id = ?2) IS NOT 1";
    if connection.execute(update, params![state, alert])? == 0 {
        return Ok(false);
    }
    let event = if triage == Triage::Open {
        "reopened"
    } else {
        state
    };
    add_event(
        connection,
        alert,
        NewEvent {
            event,
            note,
            run: None,
            author: author.name.as_deref(),
        },
    )
    .map(|()| true)
}
