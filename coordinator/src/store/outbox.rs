//! How far each webhook has come through the alerts' events, and which of them it has refused.

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_model::BlobId;
use warpfleet_proto::v1;

use super::alert_reports::{self, FEW_CELLS};

pub type EventId = i64;

/// A refused event is given up when it is so old and its alert is closed.
const DAYS_TO_RETRY: u32 = 7;

#[derive(Clone)]
pub struct Receiver {
    /// Of its URL, which is a secret.
    pub hash: BlobId,
    pub host: String,
}

pub struct Notification {
    pub id: EventId,
    pub event: v1::AlertEvent,
    pub alert: v1::Alert,
}

pub struct Backlog {
    pub host: String,
    pub waiting: i64,
    pub refused: i64,
    /// Why the last attempt failed, if it did.
    pub problem: Option<String>,
}

impl Backlog {
    pub fn is_in_trouble(&self) -> bool {
        self.problem.is_some() || self.refused > 0
    }
}

/// A new URL may be an earlier one corrected, so it gets what any earlier one has not received. The very first is
/// spared the past. The events of a URL that is left out wait until they are a week old, or with no receiver at all,
/// until there is one.
pub fn subscribe(connection: &Connection, receivers: &[Receiver]) -> Result<()> {
    connection.execute("UPDATE webhooks SET host = NULL", [])?;
    let mut has_new_receiver = false;
    for Receiver { hash, host } in receivers {
        let added = connection.execute(
            "INSERT OR IGNORE INTO webhooks (hash, delivered_event)
             VALUES (?, coalesce((SELECT min(delivered_event) FROM webhooks), (SELECT max(id) FROM alert_events), 0))",
            [hash.0],
        )?;
        if added == 1 {
            has_new_receiver = true;
            connection.execute(
                "INSERT INTO refused_events (webhook_hash, event_id) SELECT DISTINCT ?1, event_id FROM refused_events
                 WHERE event_id <= (SELECT delivered_event FROM webhooks WHERE hash = ?1)",
                [hash.0],
            )?;
        }
        connection.execute(
            "UPDATE webhooks SET host = ? WHERE hash = ?",
            params![host, hash.0],
        )?;
    }
    if !receivers.is_empty() {
        connection.execute(
            "DELETE FROM webhooks WHERE host IS NULL AND (?1 OR NOT EXISTS (
                 SELECT 1 FROM alert_events
                 WHERE (id = (SELECT min(id) FROM alert_events WHERE id > delivered_event)
                        OR id IN (SELECT event_id FROM refused_events WHERE webhook_hash = webhooks.hash))
                   AND unixepoch(at) >= unixepoch() - ?2 * 86400))",
            params![has_new_receiver, DAYS_TO_RETRY],
        )?;
    }
    Ok(())
}

pub fn notification(connection: &Connection, id: EventId) -> Result<Option<Notification>> {
    let mut statement = connection.prepare_cached("SELECT * FROM alert_events WHERE id = ?")?;
    let (alert, event) = statement.query_row([id], |row| {
        Ok((row.get("alert_id")?, alert_reports::event(row)?))
    })?;
    Ok(
        alert_reports::get(connection, alert, FEW_CELLS)?.map(|alert| Notification {
            id,
            event,
            alert,
        }),
    )
}

pub fn next(connection: &Connection, webhook: BlobId) -> Result<Option<Notification>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alert_events WHERE id > (SELECT delivered_event FROM webhooks WHERE hash = ?) ORDER BY id LIMIT 1",
    )?;
    statement
        .query_row([webhook.0], |row| notification(connection, row.get(0)?))
        .optional()
        .map(Option::flatten)
}

pub fn mark_delivered(connection: &Connection, webhook: BlobId, event: EventId) -> Result<()> {
    let update = "UPDATE webhooks SET delivered_event = max(delivered_event, ?), problem = NULL WHERE hash = ?";
    connection.execute(update, params![event, webhook.0])?;
    let delete = "DELETE FROM refused_events WHERE webhook_hash = ? AND event_id = ?";
    connection
        .execute(delete, params![webhook.0, event])
        .map(drop)
}

/// Later events go ahead of it.
pub fn mark_refused(connection: &Connection, webhook: BlobId, event: EventId) -> Result<()> {
    mark_delivered(connection, webhook, event)?;
    let insert = "INSERT INTO refused_events (webhook_hash, event_id) VALUES (?, ?)";
    connection
        .execute(insert, params![webhook.0, event])
        .map(drop)
}

pub fn set_problem(connection: &Connection, webhook: BlobId, problem: &str) -> Result<()> {
    connection
        .execute(
            "UPDATE webhooks SET problem = ? WHERE hash = ?",
            params![problem, webhook.0],
        )
        .map(drop)
}

/// The refused events that are still worth sending, oldest first.
pub fn refused_to_retry(connection: &Connection, webhook: BlobId) -> Result<Vec<EventId>> {
    connection.execute(
        "DELETE FROM refused_events WHERE EXISTS (
             SELECT 1 FROM alert_events JOIN alerts ON alerts.id = alert_id
             WHERE alert_events.id = event_id AND state NOT IN ('open', 'acknowledged')
               AND unixepoch(at) < unixepoch() - ? * 86400)",
        [DAYS_TO_RETRY],
    )?;
    let mut statement = connection
        .prepare("SELECT event_id FROM refused_events WHERE webhook_hash = ? ORDER BY 1")?;
    statement
        .query_map([webhook.0], |row| row.get(0))?
        .collect()
}

pub fn backlogs(connection: &Connection) -> Result<Vec<Backlog>> {
    let mut statement = connection.prepare_cached(
        "SELECT host, problem, (SELECT count(*) FROM alert_events WHERE id > delivered_event) AS waiting,
                (SELECT count(*) FROM refused_events WHERE webhook_hash = hash) AS refused
         FROM webhooks WHERE host NOT NULL ORDER BY host",
    )?;
    let backlogs = statement.query_map([], |row| {
        Ok(Backlog {
            host: row.get("host")?,
            waiting: row.get("waiting")?,
            refused: row.get("refused")?,
            problem: row.get("problem")?,
        })
    })?;
    backlogs.collect()
}
