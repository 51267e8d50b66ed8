//! The agents of a fleet and the targets that they offer, as clients see them.

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use crate::{AgentId, Target, TargetKey, UtcTime};

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub id: AgentId,
    pub name: String,
    pub host: String,
    pub version: String,
    pub is_online: bool,
    pub last_seen_at: UtcTime,
    pub targets: Vec<String>,
    /// How many leases the agent holds.
    pub leases: u32,
    /// An operator has asked that the agent get no more work.
    pub is_drained: bool,
    /// Why the agent has stopped taking work by itself, as it does on a full disk.
    pub trouble: Option<String>,
    /// A sentence for each of the agent's targets that fails its probe.
    pub set_aside: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, IntoStaticStr, VariantArray, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Online,
    Away,
    /// The agent gets no more work, but still holds leases.
    Draining,
    Drained,
    /// The agent has stopped taking work by itself.
    Stopped,
}

impl Agent {
    pub fn state(&self) -> AgentState {
        if self.is_drained && self.leases == 0 {
            AgentState::Drained
        } else if self.is_drained {
            AgentState::Draining
        } else if !self.is_online {
            AgentState::Away
        } else if self.trouble.is_some() {
            AgentState::Stopped
        } else {
            AgentState::Online
        }
    }
}

/// One card or profile, with the names of the agents that offer it.
#[derive(Clone, Debug, PartialEq)]
pub struct FleetTarget {
    pub target: Target,
    pub online_agents: Vec<String>,
    pub away_agents: Vec<String>,
    /// The agents on which the target fails its probe.
    pub set_aside_agents: Vec<String>,
}

/// What the coordinator remembers about an agent's condition across a restart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentStanding {
    pub is_drained: bool,
    pub set_aside: Vec<SetAside>,
}

/// A target that gets no work on one agent, because it has failed a kernel that is known to be good.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAside {
    pub target: TargetKey,
    pub reason: String,
}
