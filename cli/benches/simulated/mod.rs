//! A real coordinator process, and agents that speak its protocol but answer at once in place of a GPU.
#![allow(dead_code, reason = "each benchmark uses its part")]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use warpfleet_emulator::Profile;
use warpfleet_model::{Device, Measurement, Sampling, Target};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{Bearer, Channel, Credentials, FEATURES, v1};

/// As many and as long as a real card's, so that rows have their real size.
const FACTS: [(&str, &str); 11] = [
    ("cuda", "13.0"),
    ("driver", "580.178.04"),
    ("gpu", "NVIDIA H100 80GB HBM3"),
    ("memory_clock_mhz", "2619"),
    ("other_processes", "0"),
    ("power_limit_w", "700"),
    ("power_w", "121"),
    ("sm_clock_mhz", "1980"),
    ("temperature_c", "34"),
    ("throttle_reasons", "none"),
    ("attempts", "1"),
];
const SAMPLES: usize = 21;

/// Each agent has a connection, and the usual limit is 1,024 files.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}

pub fn warpfleet(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpfleet"));
    command
        .args(arguments.split(' '))
        .current_dir(folder)
        .env("WARPFLEET_DB", "fleet.db")
        .stdout(Stdio::null());
    command
        .env_remove("WARPFLEET_COORDINATOR")
        .env_remove("WARPFLEET_LOG");
    command
}

pub fn complete(folder: &Path, arguments: &str) {
    let output = warpfleet(folder, arguments).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// With two axes, `blocks` and `threads`.
pub fn write_benchmark(folder: &Path, name: &str, blocks: usize, threads: usize) {
    std::fs::write(
        folder.join("walk.ptx"),
        include_str!("../../tests/cli/column_walk.ptx"),
    )
    .unwrap();
    let text = format!(
        "name = '{name}'\nsource = 'walk.ptx'\nkernel = 'walk'\ngrid = ['blocks']\nblock = ['32 + threads']\n\
         args = [{{ name = 'out', type = 'u32', length = 1024 }}]\n\
         axes = {{ blocks = {{ from = 1, to = {blocks} }}, threads = {{ from = 1, to = {threads} }} }}"
    );
    std::fs::write(folder.join(format!("{name}.toml")), text).unwrap();
}

pub struct Daemon {
    pub process: Child,
    pub url: String,
    pub dashboard: String,
    for_agents: Credentials,
}

impl Daemon {
    pub fn start(folder: &Path) -> Self {
        Self::with(folder, "", Credentials::default())
    }

    /// With TLS and tokens.
    pub fn start_secured(folder: &Path) -> Self {
        complete(folder, "setup");
        let file: toml::Table = std::fs::read_to_string(folder.join("agent.toml"))
            .unwrap()
            .parse()
            .unwrap();
        let [token, authority] = ["token", "ca"].map(|key| file[key].as_str().unwrap());
        let credentials = Credentials {
            bearer: Bearer::new(token).unwrap(),
            authority: Some(authority.into()),
        };
        Self::with(
            folder,
            " --tls-cert coordinator.crt --tls-key coordinator.key",
            credentials,
        )
    }

    pub fn peak_megabytes(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            * 1024e-6
    }

    fn with(folder: &Path, options: &str, for_agents: Credentials) -> Self {
        let mut command = warpfleet(
            folder,
            &format!("coordinator --listen 127.0.0.1:0 --http 127.0.0.1:0{options}"),
        );
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let mut address = |words: &str| {
            lines
                .find_map(|line| Some(line.split_once(words)?.1.split(' ').next()?.to_owned()))
                .expect(words)
        };
        let (url, dashboard) = (address("listening on "), address("dashboard at "));
        std::thread::spawn(move || lines.count());
        Self {
            process,
            url,
            dashboard,
            for_agents,
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn measurement(card: usize, time_ns: f64) -> Measurement {
    let own = [
        ("uuid", format!("GPU-10000000-0000-0000-0000-{card:012}")),
        ("host", format!("node-{card}")),
    ];
    let facts = FACTS
        .map(|(name, fact)| (name, fact.to_owned()))
        .into_iter()
        .chain(own);
    Measurement {
        time_ns: time_ns * (1.0 + 0.004 * fastrand::f64()),
        samples_ns: vec![time_ns.round(); SAMPLES],
        environment: facts.map(|(name, fact)| (name.into(), fact)).collect(),
        sampling: Some(Sampling {
            interval_ns: 50.0,
            precision_met: true,
            disturbance: None,
        }),
        ..Default::default()
    }
}

/// With a connection of its own.
pub struct Agent {
    client: AgentsClient<Channel>,
    card: usize,
    id: String,
}

impl Agent {
    pub async fn register(daemon: &Daemon, card: usize, model: &str) -> Self {
        static LIKE: std::sync::LazyLock<Device> =
            std::sync::LazyLock::new(|| Profile::built_in().pop().unwrap().target().device);
        let id = format!("10000000-0000-0000-0000-{card:012}");
        let registration = v1::RegisterRequest {
            agent_id: id.clone(),
            name: format!("node-{card}"),
            features: FEATURES.iter().map(|&feature| feature.into()).collect(),
            targets: vec![
                (&Target::gpu(
                    Device {
                        name: model.into(),
                        ..LIKE.clone()
                    },
                    format!("GPU-{id}"),
                ))
                    .into(),
            ],
            ..Default::default()
        };
        let mut client = AgentsClient::new(
            daemon.for_agents.over(
                daemon
                    .for_agents
                    .endpoint(&daemon.url)
                    .unwrap()
                    .connect_lazy(),
            ),
        );
        let interval_ms = client
            .register(registration)
            .await
            .unwrap()
            .into_inner()
            .heartbeat_interval_ms;
        let (mut beating, beat) = (
            client.clone(),
            v1::HeartbeatRequest {
                agent_id: id.clone(),
                ..Default::default()
            },
        );
        tokio::spawn(async move {
            while beating.heartbeat(beat.clone()).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(interval_ms.into())).await;
            }
        });
        Self { client, card, id }
    }

    /// Until the coordinator goes. `time_ns` is asked as a lease arrives, and `reported` told how long a report took.
    pub async fn work(
        mut self,
        batch: u32,
        time_ns: impl Fn(&v1::Lease) -> f64,
        reported: impl Fn(usize, Duration),
    ) {
        let request = v1::TakeLeasesRequest {
            agent_id: self.id.clone(),
            targets: vec![0],
            most: batch,
            instance: 0,
        };
        while let Ok(taken) = self.client.take_leases(request.clone()).await {
            let outcome = |lease: v1::Lease| v1::LeaseOutcome {
                outcome: Some(Ok(measurement(self.card, time_ns(&lease))).into()),
                lease_id: lease.id,
                launch_hash: lease.launch_hash,
            };
            let outcomes: Vec<_> = taken.into_inner().leases.into_iter().map(outcome).collect();
            let held_leases =
                Vec::from_iter(outcomes.iter().map(|outcome| outcome.lease_id.clone()));
            let beat = v1::HeartbeatRequest {
                agent_id: self.id.clone(),
                running_leases: held_leases.clone(),
                held_leases,
                ..Default::default()
            };
            _ = self.client.heartbeat(beat).await;
            let (count, started) = (outcomes.len(), Instant::now());
            if count > 0
                && self
                    .client
                    .report(v1::ReportRequest {
                        agent_id: self.id.clone(),
                        outcomes,
                    })
                    .await
                    .is_ok()
            {
                reported(count, started.elapsed());
            }
        }
    }
}

/// In milliseconds.
pub fn quantile(times: &mut [Duration], share: f64) -> f64 {
    times.sort();
    times[((times.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1e3
}
