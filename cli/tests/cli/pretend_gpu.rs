//! An agent that speaks the real protocol, for a card whose times a test decides. It sends only what every
//! release's agent must, so it also stands for an old one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use warpfleet_emulator::Profile;
use warpfleet_model::{BlobId, Device, Measurement, Reason, ReasonCode, Sampling, Target};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{FEATURES, v1};

use crate::*;

pub const PADDED: &str = include_str!("column_walk.ptx");
pub const WALK: &str = include_str!("column_walk.toml");

pub fn unpadded() -> String {
    PADDED.replace("132", "128")
}

/// With `walk.toml`, a benchmark of two cells.
pub fn home_with_walk() -> Home {
    Home::new().with("walk.ptx", PADDED).with("walk.toml", WALK)
}

#[derive(Default)]
pub struct Condition {
    pub factor: f64,
    /// Further factors, one for each of the next results.
    pub spikes: Vec<f64>,
    /// Each result is off by up to this share.
    pub noise: f64,
    pub environment: BTreeMap<String, String>,
    pub disturbance: Option<String>,
    /// A driver error for every lease.
    pub failure: Option<String>,
    pub fresh_processes: usize,
}

pub struct PretendGpu {
    condition: Arc<Mutex<Condition>>,
    /// Dropping it ends the agent.
    _runtime: tokio::runtime::Runtime,
}

pub fn registration(model: &str, number: u8) -> v1::RegisterRequest {
    let like = Profile::built_in()
        .into_iter()
        .find(|profile| profile.name() == "a100")
        .unwrap()
        .target()
        .device;
    v1::RegisterRequest {
        agent_id: format!("00000000-0000-0000-0000-{number:012}"),
        name: format!("node-{number}"),
        features: FEATURES.iter().map(|&feature| feature.into()).collect(),
        targets: vec![
            (&Target::gpu(
                Device {
                    name: model.into(),
                    ..like
                },
                format!("card-{number}"),
            ))
                .into(),
        ],
        ..Default::default()
    }
}

impl PretendGpu {
    /// It takes 1 µs for each thread of a block, and 3% more for the unpadded kernel.
    pub fn start(url: &str, model: &str, number: u8) -> Self {
        let uuid = format!("card-{number}");
        let facts = [
            ("uuid", &uuid[..]),
            ("host", &format!("node-{number}")),
            ("driver", "550.54"),
            ("sm_clock_mhz", "1400"),
        ];
        let environment = facts
            .map(|(name, fact)| (name.to_owned(), fact.to_owned()))
            .into();
        let condition = Arc::new(Mutex::new(Condition {
            factor: 1.0,
            noise: 0.001,
            environment,
            ..Default::default()
        }));
        let registration = registration(model, number);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let mut client = runtime
            .block_on(AgentsClient::connect(url.to_owned()))
            .unwrap();
        runtime
            .block_on(client.register(registration.clone()))
            .unwrap();
        let (mut beating, beat) = (
            client.clone(),
            v1::HeartbeatRequest {
                agent_id: registration.agent_id.clone(),
                ..Default::default()
            },
        );
        runtime.spawn(async move {
            while beating.heartbeat(beat.clone()).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        });
        let (shared, agent_id, mut random) = (
            condition.clone(),
            registration.agent_id,
            fastrand::Rng::with_seed(number.into()),
        );
        runtime.spawn(async move {
            let request = v1::TakeLeasesRequest {
                agent_id: agent_id.clone(),
                targets: vec![0],
                most: 100,
                instance: 0,
            };
            while let Ok(taken) = client.take_leases(request.clone()).await {
                let outcomes = taken
                    .into_inner()
                    .leases
                    .into_iter()
                    .map(|lease| shared.lock().unwrap().measure(lease, &mut random));
                _ = client
                    .report(v1::ReportRequest {
                        agent_id: agent_id.clone(),
                        outcomes: outcomes.collect(),
                    })
                    .await;
            }
        });
        Self {
            condition,
            _runtime: runtime,
        }
    }

    pub fn condition(&self) -> std::sync::MutexGuard<'_, Condition> {
        self.condition.lock().unwrap()
    }

    pub fn set(&self, factor: f64, facts: &[(&str, &str)]) {
        let mut condition = self.condition();
        condition.factor = factor;
        condition
            .environment
            .extend(facts.iter().map(|&(name, fact)| (name.into(), fact.into())));
    }
}

impl Condition {
    fn measure(&mut self, lease: v1::Lease, random: &mut fastrand::Rng) -> v1::LeaseOutcome {
        self.fresh_processes += usize::from(lease.fresh_process);
        let call = &lease.launch.unwrap().timed[0];
        let kernel = if call.module_blob == BlobId::of(unpadded().as_bytes()).0 {
            1.03
        } else {
            1.0
        };
        let luck =
            self.spikes.pop().unwrap_or(1.0) * (1.0 + self.noise * (2.0 * random.f64() - 1.0));
        let measurement = Measurement {
            time_ns: 1000.0 * f64::from(call.block.unwrap().x) * kernel * self.factor * luck,
            environment: self.environment.clone(),
            sampling: Some(Sampling {
                interval_ns: 50.0,
                precision_met: true,
                disturbance: self.disturbance.clone(),
            }),
            ..Default::default()
        };
        let outcome = self.failure.clone().map_or(Ok(measurement), |text| {
            Err(Reason::new(ReasonCode::DriverError, text))
        });
        v1::LeaseOutcome {
            lease_id: lease.id,
            launch_hash: lease.launch_hash,
            outcome: Some(outcome.into()),
        }
    }
}
