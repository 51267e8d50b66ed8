//! The agents that the daemon has met, so that it knows them again after a restart.

use rusqlite::{Connection, OptionalExtension, Row, named_params};
use serde::{Deserialize, Serialize};
use warpfleet_model::{AgentId, AgentStanding, SetAside, Target, TargetKey, TokenId, UtcTime};

use crate::SqlResult;
use crate::sql::{Json, RowExt, Sql};

#[derive(Clone, Debug, PartialEq)]
pub struct StoredAgent {
    pub id: AgentId,
    pub name: String,
    pub host: String,
    pub version: String,
    pub last_seen_at: UtcTime,
    pub targets: Vec<Target>,
    /// The token that the agent uses. No other token may act as this agent until this one is
    /// revoked.
    pub token: Option<TokenId>,
    pub standing: AgentStanding,
}

/// The JSON in the column `standing`.
#[derive(Serialize, Deserialize)]
struct StandingJson {
    is_drained: bool,
    /// Each entry is a JSON array of a target and the reason why it is set aside.
    set_aside: Vec<(TargetKey, String)>,
}

impl From<&AgentStanding> for StandingJson {
    fn from(standing: &AgentStanding) -> Self {
        let entries = standing.set_aside.iter().cloned();
        Self {
            is_drained: standing.is_drained,
            set_aside: entries.map(|entry| (entry.target, entry.reason)).collect(),
        }
    }
}

fn read_standing(row: &Row<'_>) -> SqlResult<AgentStanding> {
    let json: StandingJson = row.json("standing")?;
    let entries = json.set_aside.into_iter();
    Ok(AgentStanding {
        is_drained: json.is_drained,
        set_aside: entries
            .map(|(target, reason)| SetAside { target, reason })
            .collect(),
    })
}

fn read_agent(row: &Row<'_>) -> SqlResult<StoredAgent> {
    Ok(StoredAgent {
        id: row.decode("id")?,
        name: row.get("name")?,
        host: row.get("host")?,
        version: row.get("version")?,
        last_seen_at: row.decode("last_seen_at")?,
        targets: row.json("targets")?,
        token: row.decode("token_id")?,
        standing: read_standing(row)?,
    })
}

/// Adds the agent, or replaces the one with its id.
pub fn save(connection: &Connection, agent: &StoredAgent) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT OR REPLACE INTO agents
             (id, name, host, version, last_seen_at, targets, standing, token_id)
         VALUES (:id, :name, :host, :version, :last_seen_at, :targets, :standing, :token_id)",
    )?;
    statement.execute(named_params! {
        ":id": Sql(agent.id),
        ":name": agent.name,
        ":host": agent.host,
        ":version": agent.version,
        ":last_seen_at": Sql(agent.last_seen_at),
        ":targets": Json(&agent.targets),
        ":standing": Json(StandingJson::from(&agent.standing)),
        ":token_id": Sql(agent.token),
    })?;
    Ok(())
}

pub fn remove(connection: &Connection, id: AgentId) -> SqlResult<()> {
    let mut statement = connection.prepare_cached("DELETE FROM agents WHERE id = ?")?;
    statement.execute([Sql(id)])?;
    Ok(())
}

/// An unknown agent is not drained, and has nothing set aside.
pub fn standing(connection: &Connection, id: AgentId) -> SqlResult<AgentStanding> {
    let mut statement = connection.prepare_cached("SELECT standing FROM agents WHERE id = ?")?;
    let standing = statement.query_row([Sql(id)], read_standing).optional()?;
    Ok(standing.unwrap_or_default())
}

pub fn all(connection: &Connection) -> SqlResult<Vec<StoredAgent>> {
    let mut statement = connection.prepare("SELECT * FROM agents")?;
    statement.query_map([], read_agent)?.collect()
}
