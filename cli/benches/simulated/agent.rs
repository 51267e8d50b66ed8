//! An agent that answers each lease at once, with a made-up time.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use warpfleet_emulator::Profile;
use warpfleet_model::{Device, Environment, Measurement, Outcome, Sampling, Target};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{Channel, built_in_features, v1};

use super::daemon::Daemon;

/// These facts are as many and as long as a real card's, so that rows have their real size.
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

/// Every card is this device in all but its name.
static DEVICE: LazyLock<Device> =
    LazyLock::new(|| Profile::built_in().pop().unwrap().target().device);

/// What a benchmark decides and observes about an agent's work.
pub trait Card {
    /// This is asked as soon as a lease arrives.
    fn time_ns(&self, _lease: &v1::Lease) -> f64 {
        1e5
    }

    /// This is called once the coordinator has accepted a report.
    fn on_report(&self, _results: usize, _latency: Duration) {}
}

/// A card that takes the same time for every cell, and records nothing.
pub struct SteadyCard;

impl Card for SteadyCard {}

/// An agent with one card, and a connection of its own.
pub struct Agent {
    client: AgentsClient<Channel>,
    number: usize,
    id: String,
}

impl Agent {
    /// Registers an agent, which then sends heartbeats for as long as its runtime lives.
    pub async fn register(daemon: &Daemon, number: usize, model: &str) -> Self {
        let id = format!("10000000-0000-0000-0000-{number:012}");
        let device = Device {
            name: model.into(),
            ..DEVICE.clone()
        };
        let target = Target::gpu(device, format!("GPU-{id}"));
        let registration = v1::RegisterRequest {
            agent_id: id.clone(),
            name: format!("node-{number}"),
            features: built_in_features().map(Into::into).collect(),
            targets: vec![(&target).into()],
            ..Default::default()
        };

        let mut client = AgentsClient::new(daemon.agent_channel());
        let registered = client.register(registration).await.unwrap().into_inner();
        let interval = Duration::from_millis(registered.heartbeat_interval_ms.into());
        tokio::spawn(send_heartbeats(client.clone(), id.clone(), interval));

        Self { client, number, id }
    }

    /// Takes and answers leases until the coordinator goes away.
    pub async fn work(mut self, leases_at_once: u32, card: impl Card) {
        let request = v1::TakeLeasesRequest {
            agent_id: self.id.clone(),
            targets: vec![0],
            most: leases_at_once,
            instance: 0,
        };
        while let Ok(response) = self.client.take_leases(request.clone()).await {
            let mut outcomes = Vec::new();
            for lease in response.into_inner().leases {
                let outcome: Outcome = Ok(self.measurement(card.time_ns(&lease)));
                outcomes.push(v1::LeaseOutcome {
                    lease_id: lease.id,
                    launch_hash: lease.launch_hash,
                    outcome: Some(outcome.into()),
                });
            }
            self.announce_running(&outcomes).await;

            let results = outcomes.len();
            let started = Instant::now();
            if results > 0 && self.report(outcomes).await {
                card.on_report(results, started.elapsed());
            }
        }
    }

    async fn announce_running(&mut self, outcomes: &[v1::LeaseOutcome]) {
        let leases: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.lease_id.clone())
            .collect();
        let heartbeat = v1::HeartbeatRequest {
            agent_id: self.id.clone(),
            running_leases: leases.clone(),
            held_leases: leases,
            ..Default::default()
        };
        _ = self.client.heartbeat(heartbeat).await;
    }

    /// Returns whether the coordinator accepted the report.
    async fn report(&mut self, outcomes: Vec<v1::LeaseOutcome>) -> bool {
        let request = v1::ReportRequest {
            agent_id: self.id.clone(),
            outcomes,
        };
        self.client.report(request).await.is_ok()
    }

    fn measurement(&self, time_ns: f64) -> Measurement {
        let uuid = format!("GPU-{}", self.id);
        let host = format!("node-{}", self.number);
        let own_facts = [("uuid", uuid.as_str()), ("host", host.as_str())];
        let environment: Environment = FACTS
            .into_iter()
            .chain(own_facts)
            .map(|(name, fact)| (name.into(), fact.into()))
            .collect();

        Measurement {
            time_ns: time_ns * (1.0 + 0.004 * fastrand::f64()),
            samples_ns: vec![time_ns.round(); SAMPLES],
            environment,
            sampling: Some(Sampling {
                interval_ns: 50.0,
                precision_met: true,
                disturbance: None,
            }),
            ..Default::default()
        }
    }
}

async fn send_heartbeats(mut client: AgentsClient<Channel>, agent_id: String, interval: Duration) {
    let heartbeat = v1::HeartbeatRequest {
        agent_id,
        ..Default::default()
    };
    while client.heartbeat(heartbeat.clone()).await.is_ok() {
        tokio::time::sleep(interval).await;
    }
}
