//! The agents that the daemon has met.

use rusqlite::{Connection, OptionalExtension, Result, params};
use uuid::Uuid;

use super::alerts::{self, Kind, NewAlert};
use super::{Json, json};
use crate::registry::{AgentRecord, describe_set_aside};
use crate::scheduler::{AgentId, Standing};

/// Keeps one alert open for as long as the agent has targets set aside. Without a record it is forgotten.
pub fn save(
    connection: &Connection,
    id: AgentId,
    agent: Option<&AgentRecord>,
    standing: &Standing,
) -> Result<()> {
    let mut delete =
        connection.prepare_cached("DELETE FROM agents WHERE id = ? RETURNING standing")?;
    let before: Standing = delete
        .query_row([id.0.as_bytes()], |row| json(row, "standing"))
        .optional()?
        .unwrap_or_default();
    if !before.set_aside.is_empty() && standing.set_aside.is_empty() {
        alerts::recover_topic(
            connection,
            Kind::SetAside,
            &id.0.to_string(),
            "It has nothing set aside any more.",
        )?;
    }
    let Some(AgentRecord {
        name,
        host,
        version,
        last_seen_at,
        targets,
        token,
        ..
    }) = agent
    else {
        return Ok(());
    };
    let is_new = |(place, _): &&(_, _)| !before.set_aside.iter().any(|(known, _)| known == place);
    for aside in standing.set_aside.iter().filter(is_new) {
        let statement = format!("On the agent {name}, {}", describe_set_aside(aside));
        alerts::raise(
            connection,
            &NewAlert::new("", Kind::SetAside, id.0.to_string(), statement),
        )?;
    }
    let values = params![
        id.0.as_bytes(),
        name,
        host,
        version,
        last_seen_at,
        Json(targets),
        Json(standing),
        token
    ];
    connection
        .prepare_cached("INSERT INTO agents VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(values)
        .map(drop)
}

pub fn all(connection: &Connection) -> Result<Vec<(AgentId, AgentRecord, Standing)>> {
    let mut statement = connection.prepare("SELECT * FROM agents")?;
    let rows = statement.query_map([], |row| {
        let record = AgentRecord {
            name: row.get("name")?,
            host: row.get("host")?,
            version: row.get("version")?,
            last_seen_at: row.get("last_seen_at")?,
            targets: json(row, "targets")?,
            token: row.get("token_id")?,
            instance: None,
            profile_hashes: Default::default(),
        };
        Ok((
            AgentId(Uuid::from_bytes(row.get("id")?)),
            record,
            json(row, "standing")?,
        ))
    })?;
    rows.collect()
}
