//! How far each webhook has come through the alerts' events.

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_launch::BlobId;
use warpfleet_proto::v1;

use super::alert_reports::{self, FEW_CELLS};

pub struct Letter {
    pub id: i64,
    pub event: v1::AlertEvent,
    pub alert: v1::Alert,
}

/// A new webhook is spared the past.
pub fn subscribe(connection: &Connection, webhook: BlobId) -> Result<()> {
    connection
        .execute("INSERT OR IGNORE INTO webhooks SELECT ?, coalesce(max(id), 0) FROM alert_events", [webhook.0])
        .map(drop)
}

pub fn next(connection: &Connection, webhook: BlobId) -> Result<Option<Letter>> {
    let mut statement = connection.prepare_cached(
        "SELECT id, alert_id, at, event, note FROM alert_events
         WHERE id > (SELECT delivered_event FROM webhooks WHERE hash = ?) ORDER BY id LIMIT 1",
    )?;
    let Some((id, alert, at, event, note)) = statement.query_row([webhook.0], |row| row.try_into()).optional()? else {
        return Ok(None);
    };
    let event = v1::AlertEvent { at, event, note, author: None };
    Ok(alert_reports::get(connection, alert, FEW_CELLS)?.map(|alert| Letter { id, event, alert }))
}

pub fn mark_delivered(connection: &Connection, webhook: BlobId, event: i64) -> Result<()> {
    connection.execute("UPDATE webhooks SET delivered_event = ? WHERE hash = ?", params![event, webhook.0]).map(drop)
}
