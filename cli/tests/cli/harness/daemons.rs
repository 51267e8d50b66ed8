//! Coordinators and agents, each in a process of its own.

use std::path::Path;

use super::home::{DATABASE, Home};
use super::process::Process;

pub const ANY_PORT: &str = "127.0.0.1:0";
/// The options that make a coordinator use the certificate from `setup --dir keys`.
pub const WITH_TLS: &str = "--tls-cert keys/coordinator.crt --tls-key keys/coordinator.key";

/// A coordinator, which is killed when this value is dropped.
pub struct Coordinator {
    pub process: Process,
    pub url: String,
}

impl Coordinator {
    /// Waits until a coordinator that was just started listens.
    pub fn once_listening(mut process: Process) -> Self {
        let url = process.wait_for_url("listening on ");
        Self { process, url }
    }

    /// The address at which another coordinator can take this one's place.
    pub fn address(&self) -> String {
        self.url.strip_prefix("http://").unwrap().to_owned()
    }
}

impl Home {
    /// Starts a coordinator on the home's database, where the home's commands find it.
    pub fn coordinator(&self) -> Coordinator {
        self.coordinator_with("")
    }

    pub fn coordinator_with(&self, options: &str) -> Coordinator {
        self.coordinator_at(ANY_PORT, options)
    }

    pub fn coordinator_at(&self, address: &str, options: &str) -> Coordinator {
        let process = self.start(&format!("coordinator --listen {address} {options}"));
        Coordinator::once_listening(process)
    }

    /// The URL of the coordinator that serves the home's database, if one does.
    pub fn find_coordinator(&self) -> Option<String> {
        warpfleet_store::daemon_address(&self.path(DATABASE))
    }

    pub fn coordinator_url(&self) -> String {
        self.find_coordinator().unwrap()
    }

    /// Starts an agent, and waits until it has registered.
    pub fn agent(&self, url: &str, name: &str, options: &str) -> Process {
        let arguments = format!("agent --coordinator {url} --name {name} --threads 1 {options}");
        let mut process = self.start(&arguments);
        process.wait_for_log("registered");
        process
    }

    /// Whether an agent with `--state-dir state` holds results that it has not delivered.
    pub fn has_spooled_results(&self) -> bool {
        let names = self.list("state/spool");
        names
            .iter()
            .any(|name| Path::new(name).extension().is_some())
    }
}
