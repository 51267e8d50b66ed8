//! An agent that speaks the real protocol, for a card whose times a test decides.
//!
//! It sends only what every release's agent must, so it also stands for an old agent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::runtime::Runtime;
use tonic::transport::Channel;
use warpfleet_emulator::Profile;
use warpfleet_model::hardware::{CallCounters, HardwareCounters, Reading};
use warpfleet_model::{
    BlobId, Device, Environment, Measurement, Outcome, Reason, ReasonCode, Sampling, Target, Timer,
};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{COUNTING_FEATURE, built_in_features, v1};

use super::benchmarks::unpadded;

const LAUNCH_OVERHEAD_NS: f64 = 2300.0;

/// A card that takes 1 µs for each thread of a block, and 3% more for the unpadded kernel.
pub struct PretendGpu {
    state: Arc<Mutex<CardState>>,
    /// Dropping the runtime ends the agent.
    _runtime: Runtime,
}

pub struct CardState {
    /// Every time is multiplied by this factor.
    pub slowdown: f64,
    /// Each of the next results is multiplied by one of these factors too.
    pub spikes: Vec<f64>,
    /// Each result is off by up to this share.
    pub noise: f64,
    pub disturbance: Option<String>,
    /// While this is set, every lease fails with it as a driver error.
    pub failure: Option<String>,
    /// While this is set, every kernel accesses an illegal address.
    pub has_fault: bool,
    /// Unless this is set, the agent ignores requests for counters, as an old one does.
    can_count: bool,
    /// A lease that asks for counters is never answered.
    pub hangs_while_counting: bool,
    /// How many leases have asked for a fresh process.
    pub fresh_processes: usize,
    /// This many of the next results are timed as the first release did, with the launch's overhead.
    pub results_of_older_timer: usize,
    /// The card gives these measurements for the launches with these hashes, with its own `disturbance`.
    pub recorded: HashMap<Vec<u8>, Measurement>,
    environment: Environment,
    random: fastrand::Rng,
}

impl PretendGpu {
    /// Registers the agent `node-NUMBER`, whose card is `card-NUMBER`.
    pub fn start(url: &str, model: &str, number: u8) -> Self {
        Self::register(url, registration(model, number), CardState::new(number))
    }

    /// The same as `start`, for a card that is this device.
    pub fn start_as(url: &str, device: Device, number: u8) -> Self {
        let mut registration = registration(&device.name, number);
        registration.targets = vec![(&Target::gpu(device, format!("card-{number}"))).into()];
        Self::register(url, registration, CardState::new(number))
    }

    /// The same as `start`, for an agent that also reads hardware counters.
    pub fn start_counting(url: &str, model: &str, number: u8) -> Self {
        let mut registration = registration(model, number);
        registration.features.push(COUNTING_FEATURE.into());
        let state = CardState {
            can_count: true,
            ..CardState::new(number)
        };
        Self::register(url, registration, state)
    }

    fn register(url: &str, registration: v1::RegisterRequest, state: CardState) -> Self {
        let runtime = small_runtime();
        let agent_id = registration.agent_id.clone();
        let mut client = runtime
            .block_on(AgentsClient::connect(url.to_owned()))
            .unwrap();
        runtime.block_on(client.register(registration)).unwrap();

        let state = Arc::new(Mutex::new(state));
        runtime.spawn(send_heartbeats(client.clone(), agent_id.clone()));
        runtime.spawn(work(client, agent_id, state.clone()));
        Self {
            state,
            _runtime: runtime,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, CardState> {
        self.state.lock().unwrap()
    }

    /// Changes a fact of the environment that the card reports with each result.
    pub fn set_fact(&self, name: &str, value: &str) {
        self.state()
            .environment
            .extend([(name.into(), value.into())]);
    }
}

pub fn total_fresh_processes(cards: &[PretendGpu]) -> usize {
    cards.iter().map(|card| card.state().fresh_processes).sum()
}

/// A runtime with one thread, for a stand-in that works in the background of a test.
pub fn small_runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
}

/// The registration of an agent whose card is an A100 in all but its name.
pub fn registration(model: &str, number: u8) -> v1::RegisterRequest {
    let profiles = Profile::built_in();
    let a100 = profiles.iter().find(|profile| profile.name() == "a100");
    let device = Device {
        name: model.into(),
        ..a100.unwrap().target().device
    };
    let target = Target::gpu(device, format!("card-{number}"));

    v1::RegisterRequest {
        agent_id: format!("00000000-0000-0000-0000-{number:012}"),
        name: format!("node-{number}"),
        features: built_in_features().map(Into::into).collect(),
        targets: vec![(&target).into()],
        ..Default::default()
    }
}

async fn send_heartbeats(mut client: AgentsClient<Channel>, agent_id: String) {
    let heartbeat = v1::HeartbeatRequest {
        agent_id,
        ..Default::default()
    };
    while client.heartbeat(heartbeat.clone()).await.is_ok() {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Answers leases until the coordinator goes away.
async fn work(mut client: AgentsClient<Channel>, agent_id: String, state: Arc<Mutex<CardState>>) {
    let request = v1::TakeLeasesRequest {
        agent_id: agent_id.clone(),
        targets: vec![0],
        most: 100,
        instance: 0,
    };
    while let Ok(response) = client.take_leases(request.clone()).await {
        let mut outcomes = Vec::new();
        for lease in response.into_inner().leases {
            if lease.counting.is_some() && state.lock().unwrap().hangs_while_counting {
                return;
            }
            outcomes.push(state.lock().unwrap().answer(lease));
        }

        let report = v1::ReportRequest {
            agent_id: agent_id.clone(),
            outcomes,
        };
        _ = client.report(report).await;
    }
}

impl CardState {
    fn new(number: u8) -> Self {
        let environment = Environment::from_iter([
            ("uuid".into(), format!("card-{number}").into()),
            ("host".into(), format!("node-{number}").into()),
            ("driver".into(), "550.54".into()),
            ("sm_clock_mhz".into(), "1400".into()),
        ]);
        Self {
            slowdown: 1.0,
            spikes: Vec::new(),
            noise: 0.001,
            disturbance: None,
            failure: None,
            has_fault: false,
            can_count: false,
            hangs_while_counting: false,
            fresh_processes: 0,
            results_of_older_timer: 0,
            recorded: HashMap::new(),
            environment,
            random: fastrand::Rng::with_seed(number.into()),
        }
    }

    fn answer(&mut self, lease: v1::Lease) -> v1::LeaseOutcome {
        if lease.fresh_process {
            self.fresh_processes += 1;
        }

        let call = &lease.launch.unwrap().timed[0];
        let mut measurement = match self.recorded.get(&lease.launch_hash) {
            Some(recorded) => recorded.clone(),
            None => self.measure(call),
        };
        if let Some(sampling) = &mut measurement.sampling {
            sampling.disturbance.clone_from(&self.disturbance);
        }
        if self.can_count && lease.counting.is_some() {
            measurement.counting = Some(Arc::new(Ok(counters(call, measurement.time_ns))));
        }
        let outcome: Outcome = match &self.failure {
            Some(text) => Err(Reason::new(ReasonCode::DriverError, text)),
            None if self.has_fault => Err(Reason::new(
                ReasonCode::IllegalAddress,
                "an illegal memory access",
            )),
            None => Ok(measurement),
        };
        v1::LeaseOutcome {
            lease_id: lease.id,
            launch_hash: lease.launch_hash,
            outcome: Some(outcome.into()),
        }
    }

    fn measure(&mut self, call: &v1::Call) -> Measurement {
        let threads = f64::from(call.block.unwrap().x);
        let kernel_factor = if is_unpadded(call) { 1.03 } else { 1.0 };
        let spike = self.spikes.pop().unwrap_or(1.0);
        let noise = self.noise * (2.0 * self.random.f64() - 1.0);
        let random_factor = spike * (1.0 + noise);

        let mut measurement = Measurement {
            time_ns: 1000.0 * threads * kernel_factor * self.slowdown * random_factor,
            environment: self.environment.clone(),
            sampling: Some(Sampling {
                interval_ns: 50.0,
                precision_met: true,
                disturbance: None,
            }),
            ..Default::default()
        };
        if self.results_of_older_timer > 0 {
            self.results_of_older_timer -= 1;
            measurement.time_ns += LAUNCH_OVERHEAD_NS;
        } else {
            let timer = (Timer::FACT.into(), Timer::Kernel.name().into());
            measurement.environment.extend([timer]);
            measurement.launch_overhead_ns = Some(LAUNCH_OVERHEAD_NS);
        }
        measurement
    }
}

fn is_unpadded(call: &v1::Call) -> bool {
    call.module_blob == BlobId::of(unpadded().as_bytes()).0
}

fn counters(call: &v1::Call, time_ns: f64) -> HardwareCounters {
    let conflicts = if is_unpadded(call) { 3.1e6 } else { 0.0 };
    let values = [
        ("duration_ns", time_ns),
        ("shared_load_requests", 1e5),
        ("shared_load_wavefronts", 1e5 + conflicts),
        ("shared_bank_conflicts", conflicts),
        ("busy_shared_memory", (1e5 + conflicts) / 3.5e6),
    ];
    let readings = values.map(|(name, value)| (name.to_owned(), Reading { value, spread: 0.0 }));
    HardwareCounters {
        tool: "CUPTI 13.0".into(),
        counted_in_run: None,
        calls: vec![CallCounters {
            kernel: call.kernel.clone(),
            readings: readings.into_iter().collect(),
            lines: Vec::new(),
        }],
    }
}
