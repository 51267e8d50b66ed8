//! A coordinator with its agents, and the series of nightly runs that several tests look at.

use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

use super::ANY_PORT;
use super::pretend_agent::PretendAgent;
use super::session::{Daemon, Session, TOKEN_FILE};

/// A running coordinator. Commands use the token `admin`, so that no output names the user.
pub struct Fleet {
    pub grpc_url: String,
    pub dashboard_url: String,
    pub admin_token: String,
    pub agent_token: String,
    _coordinator: Daemon,
}

impl Fleet {
    pub fn start(session: &Session, options: &str) -> Self {
        let admin_token = session.prepare("token create admin --role admin --allow-programs");
        let agent_token = session.prepare("token create agents --role agent");
        session.write(TOKEN_FILE, &admin_token);
        session.write("agent.token", &agent_token);

        let addresses = format!("--listen {ANY_PORT} --http {ANY_PORT}");
        let command = format!("coordinator {addresses} --lease-timeout 1h {options}");
        let coordinator = session.start(&command, "dashboard at ");
        Self {
            grpc_url: coordinator.url_after("listening on "),
            dashboard_url: coordinator.url_after("dashboard at "),
            admin_token: admin_token.trim().to_owned(),
            agent_token: agent_token.trim().to_owned(),
            _coordinator: coordinator,
        }
    }

    /// Adds a pretend agent that offers the target `gpu:MODEL`.
    pub fn add_gpu(&self, model: &str, number: u8) -> PretendAgent {
        PretendAgent::start(&self.grpc_url, &self.agent_token, model, number)
    }

    /// Adds a real agent that offers the target `emulated:a100`.
    fn add_emulator(&self, session: &Session) -> Daemon {
        let access = format!("--coordinator {} --token-file agent.token", self.grpc_url);
        let command = format!("agent {access} --name profiles --threads 1 --emulate a100");
        session.start(&command, "registered")
    }
}

/// A fleet of two GPUs and an emulated one, with this history:
///
/// - Runs 1 to 3 are good.
/// - Run 4 is slower on every target. Run 5 confirms that, which raises alert 1.
/// - In run 6 a program's row fails, which raises alert 2.
/// - An imported series has a step.
pub struct TroubledFleet {
    pub fleet: Fleet,
    pub other_gpu: PretendAgent,
    _test_gpu: PretendAgent,
    _emulator: Daemon,
}

impl TroubledFleet {
    pub fn start(session: &Session) -> Self {
        let fleet = Fleet::start(session, "");
        let test_gpu = fleet.add_gpu("test-gpu", 1);
        let other_gpu = fleet.add_gpu("other-gpu", 2);
        other_gpu.card().slowdown = 2.0;
        let emulator = fleet.add_emulator(session);

        session.commit("Pad the tile");
        session.prepare("schedule add nightly.toml --cron '0 0 29 2 *' --label 'team=<b>\"&'");
        for _ in 0..3 {
            session.prepare("schedule trigger nightly --wait");
        }

        session.remove_padding();
        session.commit("Remove the padding");
        session.prepare("schedule add nightly.toml");
        session.prepare("schedule trigger nightly --wait");
        session.date_points_alike(4);

        other_gpu.card().scan_fails = true;
        assert_eq!(session.output("schedule trigger nightly --wait").status, 1);

        session.prepare("import history.csv --project speech");
        session.wait_for("changes", "gather");

        Self {
            fleet,
            other_gpu,
            _test_gpu: test_gpu,
            _emulator: emulator,
        }
    }
}

/// A gRPC channel that sends a token with each call.
pub type Connection = InterceptedService<Channel, BearerToken>;

#[derive(Clone)]
pub struct BearerToken(String);

impl Interceptor for BearerToken {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let header = format!("Bearer {}", self.0).parse().unwrap();
        request.metadata_mut().insert("authorization", header);
        Ok(request)
    }
}

pub fn authorized(channel: Channel, token: &str) -> Connection {
    InterceptedService::new(channel, BearerToken(token.to_owned()))
}
