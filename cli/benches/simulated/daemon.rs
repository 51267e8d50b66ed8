//! A coordinator in a process of its own, and what it has consumed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use warpfleet_proto::{Bearer, Channel, Credentials};

use super::workspace::Workspace;

/// A coordinator, which is killed when this value is dropped.
pub struct Daemon {
    pub url: String,
    pub dashboard_url: String,
    process: Child,
    agent_credentials: Credentials,
}

impl Daemon {
    pub fn start(workspace: &Workspace) -> Self {
        Self::start_with(workspace, &[], Credentials::default())
    }

    /// Starts a coordinator with TLS and tokens.
    pub fn start_secured(workspace: &Workspace) -> Self {
        workspace.run("setup");
        let file: toml::Table = workspace.read("agent.toml").parse().unwrap();
        let credentials = Credentials {
            bearer: Bearer::new(file["token"].as_str().unwrap()).unwrap(),
            authority: Some(file["ca"].as_str().unwrap().into()),
        };

        let tls = ["--tls-cert=coordinator.crt", "--tls-key=coordinator.key"];
        Self::start_with(workspace, &tls, credentials)
    }

    fn start_with(workspace: &Workspace, options: &[&str], agent_credentials: Credentials) -> Self {
        let mut process = workspace
            .command("coordinator --listen 127.0.0.1:0 --http 127.0.0.1:0")
            .args(options)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        let stderr = process.stderr.take().unwrap();
        let mut log = BufReader::new(stderr).lines().map_while(Result::ok);
        let url = next_url_after(&mut log, "listening on ");
        let dashboard_url = next_url_after(&mut log, "dashboard at ");
        // The later lines are read and dropped, so that the coordinator never blocks on a full pipe.
        std::thread::spawn(move || log.count());

        Self {
            url,
            dashboard_url,
            process,
            agent_credentials,
        }
    }

    /// The options with which a command reaches a secured coordinator as its admin.
    pub fn admin_options(&self) -> String {
        format!("--credentials admin.toml --coordinator {}", self.url)
    }

    /// Opens a new connection with an agent's credentials.
    pub fn agent_channel(&self) -> Channel {
        let endpoint = self.agent_credentials.endpoint(&self.url).unwrap();
        self.agent_credentials.over(endpoint.connect_lazy())
    }

    pub fn peak_megabytes(&self) -> f64 {
        let status = self.read_proc("status");
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let kibibytes: f64 = rest.split_whitespace().next().unwrap().parse().unwrap();
        kibibytes * 1024e-6
    }

    /// The processor time that the coordinator has used so far.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = self.read_proc("stat");
        let fields: Vec<_> = stat.split(' ').collect();
        let user_ticks: f64 = fields[13].parse().unwrap();
        let system_ticks: f64 = fields[14].parse().unwrap();
        (user_ticks + system_ticks) / rustix::param::clock_ticks_per_second() as f64
    }

    fn read_proc(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn next_url_after(log: &mut impl Iterator<Item = String>, words: &str) -> String {
    let line = log.find(|line| line.contains(words)).expect(words);
    let (_, rest) = line.split_once(words).unwrap();
    rest.split(' ').next().unwrap().to_owned()
}
