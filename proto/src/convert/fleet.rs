//! Agents, and the targets that they offer, on the wire.

use warpfleet_model::{Agent, FleetTarget};

use super::{Malformed, parse_time, required};
use crate::v1;

impl From<Agent> for v1::Agent {
    fn from(agent: Agent) -> Self {
        Self {
            id: agent.id.to_string(),
            name: agent.name,
            host: agent.host,
            version: agent.version,
            online: agent.is_online,
            last_seen_at: agent.last_seen_at.to_string(),
            targets: agent.targets,
            leases: agent.leases,
            drained: agent.is_drained,
            trouble: agent.trouble,
            set_aside: agent.set_aside,
        }
    }
}

impl TryFrom<v1::Agent> for Agent {
    type Error = Malformed;

    fn try_from(agent: v1::Agent) -> Result<Self, Malformed> {
        Ok(Self {
            id: agent
                .id
                .parse()
                .map_err(|_| Malformed::new("an agent's id must be a UUID"))?,
            name: agent.name,
            host: agent.host,
            version: agent.version,
            is_online: agent.online,
            last_seen_at: parse_time(&agent.last_seen_at)?,
            targets: agent.targets,
            leases: agent.leases,
            is_drained: agent.drained,
            trouble: agent.trouble,
            set_aside: agent.set_aside,
        })
    }
}

impl From<FleetTarget> for v1::list_targets_response::Entry {
    fn from(entry: FleetTarget) -> Self {
        Self {
            target: Some((&entry.target).into()),
            online_agents: entry.online_agents,
            away_agents: entry.away_agents,
            set_aside_agents: entry.set_aside_agents,
        }
    }
}

impl TryFrom<v1::list_targets_response::Entry> for FleetTarget {
    type Error = Malformed;

    fn try_from(entry: v1::list_targets_response::Entry) -> Result<Self, Malformed> {
        Ok(Self {
            target: required(entry.target, "target")?.try_into()?,
            online_agents: entry.online_agents,
            away_agents: entry.away_agents,
            set_aside_agents: entry.set_aside_agents,
        })
    }
}
