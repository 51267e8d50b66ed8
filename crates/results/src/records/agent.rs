//! The record of an agent.

use serde::Serialize;
use warpfleet_model::{Agent, AgentId, AgentState, UtcTime};

#[derive(Clone, Debug, Serialize)]
pub struct AgentRecord<'a> {
    pub name: &'a str,
    pub id: AgentId,
    pub host: &'a str,
    pub version: &'a str,
    pub state: AgentState,
    pub last_seen_at: UtcTime,
    pub leases: u32,
    pub targets: &'a [String],
    /// Why the agent has stopped taking work, and which of its targets are set aside.
    pub problem: Option<String>,
}

impl<'a> AgentRecord<'a> {
    pub fn new(agent: &'a Agent) -> Self {
        let problems: Vec<&str> = agent
            .trouble
            .iter()
            .chain(&agent.set_aside)
            .map(String::as_str)
            .collect();
        Self {
            name: &agent.name,
            id: agent.id,
            host: &agent.host,
            version: &agent.version,
            state: agent.state(),
            last_seen_at: agent.last_seen_at,
            leases: agent.leases,
            targets: &agent.targets,
            problem: (!problems.is_empty()).then(|| problems.join(" ")),
        }
    }
}
