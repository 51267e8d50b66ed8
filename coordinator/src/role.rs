//! The three ways in which a process can have a coordinator.

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// The daemon remembers the fleet, and resumes its open runs after a restart. A database has at most one.
    Daemon { address: String },
    /// The coordinator inside `warpfleet run` knows only its own agent and its own runs.
    Local,
    /// The coordinator inside any other command has no agents, and starts no runs.
    Reader,
}

impl Role {
    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Daemon { .. })
    }
}
