//! Which alert events each webhook has received, and which it has refused.
//!
//! A webhook is known by the hash of its URL, because the URL is a secret.

use rusqlite::{Connection, OptionalExtension, named_params, params};
use warpfleet_model::{Alert, AlertEvent, AlertEventId, BlobId};

use super::alert_reports::{self, FEW_CELLS, read_event};
use crate::SqlResult;
use crate::sql::{RowExt, Sql};

#[derive(Clone)]
pub struct Receiver {
    /// The hash of the webhook's URL.
    pub hash: BlobId,
    pub host: String,
}

pub struct Notification {
    pub id: AlertEventId,
    pub event: AlertEvent,
    /// The alert as it is now, which may be later than the event.
    pub alert: Alert,
}

/// The events that one webhook has not received.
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

/// Makes `receivers` the current webhooks.
///
/// A webhook that is left out keeps its undelivered events until a new webhook takes them over, or
/// until they are `days_to_retry` old. While there is no receiver at all, they are kept for ever.
pub fn subscribe(
    connection: &Connection,
    receivers: &[Receiver],
    days_to_retry: u32,
) -> SqlResult<()> {
    connection.execute("UPDATE webhooks SET host = NULL", [])?;
    if receivers.is_empty() {
        return Ok(());
    }

    let mut has_new_receiver = false;
    for receiver in receivers {
        has_new_receiver |= add_if_new(connection, receiver.hash)?;
        connection.execute(
            "UPDATE webhooks SET host = ? WHERE hash = ?",
            params![receiver.host, Sql(receiver.hash)],
        )?;
    }

    connection.execute(
        "DELETE FROM webhooks WHERE host IS NULL AND (:has_new_receiver OR NOT EXISTS (
             SELECT 1 FROM alert_events
             WHERE (id = (SELECT min(id) FROM alert_events WHERE id > delivered_event)
                    OR id IN (SELECT event_id FROM refused_events
                              WHERE webhook_hash = webhooks.hash))
               AND unixepoch(at) >= unixepoch() - :days * 86400))",
        named_params! { ":has_new_receiver": has_new_receiver, ":days": days_to_retry },
    )?;
    Ok(())
}

/// Returns whether the webhook is new.
///
/// A new URL may be a correction of an earlier one, so it gets every event that any earlier webhook
/// has not received. The very first webhook gets no past events.
fn add_if_new(connection: &Connection, webhook: BlobId) -> SqlResult<bool> {
    let added = connection.execute(
        "INSERT OR IGNORE INTO webhooks (hash, delivered_event)
         VALUES (?, coalesce((SELECT min(delivered_event) FROM webhooks),
                             (SELECT max(id) FROM alert_events), 0))",
        [Sql(webhook)],
    )?;
    if added == 0 {
        return Ok(false);
    }

    connection.execute(
        "INSERT INTO refused_events (webhook_hash, event_id)
         SELECT DISTINCT ?1, event_id FROM refused_events
         WHERE event_id <= (SELECT delivered_event FROM webhooks WHERE hash = ?1)",
        [Sql(webhook)],
    )?;
    Ok(true)
}

pub fn notification(connection: &Connection, id: AlertEventId) -> SqlResult<Option<Notification>> {
    let mut statement = connection.prepare_cached("SELECT * FROM alert_events WHERE id = ?")?;
    statement.query_row([Sql(id)], |row| {
        let event = read_event(row)?;
        let alert = alert_reports::get(connection, row.decode("alert_id")?, FEW_CELLS)?;
        Ok(alert.map(|alert| Notification { id, event, alert }))
    })
}

/// The oldest event that the webhook has neither received nor refused.
pub fn next(connection: &Connection, webhook: BlobId) -> SqlResult<Option<Notification>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alert_events
         WHERE id > (SELECT delivered_event FROM webhooks WHERE hash = ?) ORDER BY id LIMIT 1",
    )?;
    match statement
        .query_row([Sql(webhook)], |row| row.decode(0))
        .optional()?
    {
        Some(event) => notification(connection, event),
        None => Ok(None),
    }
}

pub fn mark_delivered(
    connection: &Connection,
    webhook: BlobId,
    event: AlertEventId,
) -> SqlResult<()> {
    connection.execute(
        "UPDATE webhooks SET delivered_event = max(delivered_event, ?), problem = NULL
         WHERE hash = ?",
        params![Sql(event), Sql(webhook)],
    )?;
    connection.execute(
        "DELETE FROM refused_events WHERE webhook_hash = ? AND event_id = ?",
        params![Sql(webhook), Sql(event)],
    )?;
    Ok(())
}

/// Puts the event aside for later attempts, so that newer events can go ahead of it.
pub fn mark_refused(
    connection: &Connection,
    webhook: BlobId,
    event: AlertEventId,
) -> SqlResult<()> {
    mark_delivered(connection, webhook, event)?;
    connection.execute(
        "INSERT INTO refused_events (webhook_hash, event_id) VALUES (?, ?)",
        params![Sql(webhook), Sql(event)],
    )?;
    Ok(())
}

pub fn set_problem(connection: &Connection, webhook: BlobId, problem: &str) -> SqlResult<()> {
    connection.execute(
        "UPDATE webhooks SET problem = ? WHERE hash = ?",
        params![problem, Sql(webhook)],
    )?;
    Ok(())
}

/// The webhook's refused events, oldest first. This first gives up on every webhook's refused
/// events that are over `days_to_retry` old and whose alerts are no longer active.
pub fn refused_to_retry(
    connection: &Connection,
    webhook: BlobId,
    days_to_retry: u32,
) -> SqlResult<Vec<AlertEventId>> {
    connection.execute(
        "DELETE FROM refused_events WHERE EXISTS (
             SELECT 1 FROM alert_events JOIN alerts ON alerts.id = alert_id
             WHERE alert_events.id = event_id AND state NOT IN ('open', 'acknowledged')
               AND unixepoch(at) < unixepoch() - ? * 86400)",
        [days_to_retry],
    )?;

    let mut statement = connection
        .prepare("SELECT event_id FROM refused_events WHERE webhook_hash = ? ORDER BY event_id")?;
    statement
        .query_map([Sql(webhook)], |row| row.decode(0))?
        .collect()
}

/// The backlog of each current webhook.
pub fn backlogs(connection: &Connection) -> SqlResult<Vec<Backlog>> {
    let mut statement = connection.prepare_cached(
        "SELECT host, problem,
                (SELECT count(*) FROM alert_events WHERE id > delivered_event) AS waiting,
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
