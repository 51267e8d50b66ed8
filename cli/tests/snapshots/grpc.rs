//! The answers and refusals of each gRPC service.

use std::fmt::Debug;

use tokio::runtime::Runtime;
use tonic::transport::Channel;
use tonic::{Response, Status};
use warpfleet_proto::v1;
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::v1::fleet_client::FleetClient;
use warpfleet_proto::v1::history_client::HistoryClient;
use warpfleet_proto::v1::schedules_client::SchedulesClient;
use warpfleet_proto::v1::tokens_client::TokensClient;

use crate::harness::fleet::{Connection, Fleet, TroubledFleet, authorized};
use crate::harness::pretend_agent::registration;
use crate::harness::session::Session;
use crate::harness::start_runtime;

/// Makes calls to one coordinator, and records their answers.
struct Caller<'a> {
    session: &'a Session,
    runtime: Runtime,
    channel: Channel,
}

impl<'a> Caller<'a> {
    fn new(session: &'a Session, fleet: &Fleet) -> Self {
        let runtime = start_runtime();
        let endpoint = Channel::from_shared(fleet.grpc_url.clone()).unwrap();
        let channel = runtime.block_on(endpoint.connect()).unwrap();
        Self {
            session,
            runtime,
            channel,
        }
    }

    fn with_token(&self, token: &str) -> Connection {
        authorized(self.channel.clone(), token)
    }

    fn call<T: Debug>(
        &self,
        what: &str,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Option<T> {
        let answer = self.runtime.block_on(call).map(Response::into_inner);
        let text = match &answer {
            Ok(message) => format!("{message:?}\n").replace(" }, ", " },\n  "),
            Err(status) => format!("{:?}: {}\n", status.code(), status.message()),
        };
        self.session.record(&format!("> {what}"), &text);
        answer.ok()
    }
}

#[test]
fn fleet_service() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    let caller = Caller::new(&session, &troubled.fleet);
    let mut client = FleetClient::new(caller.with_token(&troubled.fleet.admin_token));

    caller.call(
        "ListTargets",
        client.list_targets(v1::ListTargetsRequest {}),
    );
    caller.call("ListAgents", client.list_agents(v1::ListAgentsRequest {}));
    let request = v1::ListRunsRequest {
        before: Some(6),
        most: 2,
    };
    caller.call("ListRuns before 6", client.list_runs(request));
    for run in [6, 99, -1] {
        let request = v1::GetRunRequest {
            run: Some(run),
            wait_ms: 0,
        };
        caller.call(&format!("GetRun {run}"), client.get_run(request));
        let request = v1::ListResultsRequest {
            run,
            first_cell: 3,
            with_samples: true,
        };
        caller.call(&format!("ListResults {run}"), client.list_results(request));
    }

    caller.call(
        "CancelRun 99",
        client.cancel_run(v1::CancelRunRequest { run: 99 }),
    );
    let request = v1::RetireTargetsRequest {
        pattern: "gpu:absent".into(),
    };
    caller.call(
        "RetireTargets that match nothing",
        client.retire_targets(request),
    );
    caller.call(
        "DrainAgents without a pattern",
        client.drain_agents(v1::DrainAgentsRequest::default()),
    );
    for length in [32, 3] {
        let request = v1::FindMissingBlobsRequest {
            ids: vec![vec![7; length]],
        };
        caller.call(
            &format!("FindMissingBlobs of {length} bytes"),
            client.find_missing_blobs(request),
        );
    }
    let chunks = tokio_stream::iter([v1::PutBlobRequest {
        chunk: b"data".to_vec(),
    }]);
    caller.call("PutBlob", client.put_blob(chunks));

    caller.call(
        "Submit nothing",
        client.submit(v1::SubmitRequest::default()),
    );
    let submission = v1::Submission {
        roots: vec!["absent.toml".into()],
        ..Default::default()
    };
    let request = v1::SubmitRequest {
        submission: Some(submission),
        key: None,
    };
    caller.call("Submit without the file", client.submit(request));

    caller.call(
        "Repeat nothing",
        client.repeat(v1::RepeatRequest::default()),
    );
    let cell = v1::RepeatedCell {
        run: 1,
        cell: 99,
        ..Default::default()
    };
    let request = v1::RepeatRequest {
        name: "again".into(),
        cells: vec![cell],
    };
    caller.call("Repeat an unknown cell", client.repeat(request));
    session.check("grpc_fleet");
}

#[test]
fn history_service() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    let caller = Caller::new(&session, &troubled.fleet);
    let mut client = HistoryClient::new(caller.with_token(&troubled.fleet.admin_token));

    caller.call(
        "ListSeries",
        client.list_series(v1::ListSeriesRequest::default()),
    );
    let request = v1::ListSeriesRequest {
        axes: vec!["blocks".into()],
        ..Default::default()
    };
    caller.call("ListSeries with a faulty axis", client.list_series(request));
    for series in [1, 99] {
        let request = v1::ListPointsRequest { series, skipped: 2 };
        caller.call(&format!("ListPoints {series}"), client.list_points(request));
    }
    let filter = v1::ListSeriesRequest {
        benchmarks: vec!["suite/scan".into()],
        ..Default::default()
    };
    let request = v1::ListHistoryRequest {
        filter: Some(filter),
        cursor: None,
    };
    caller.call("ListHistory", client.list_history(request));

    caller.call(
        "ListAlerts",
        client.list_alerts(v1::ListAlertsRequest::default()),
    );
    caller.call(
        "GetAlert 99",
        client.get_alert(v1::GetAlertRequest { alert: 99 }),
    );
    for state in ["accepted", "recovered", "closed"] {
        let request = v1::TriageAlertRequest {
            alert: 2,
            state: state.into(),
            note: "Known".into(),
        };
        caller.call(
            &format!("TriageAlert to {state}"),
            client.triage_alert(request),
        );
    }
    for benchmark in ["walk", "absent"] {
        let request = v1::GetBisectionRequest {
            alert: 1,
            benchmark: Some(benchmark.into()),
        };
        caller.call(
            &format!("GetBisection of {benchmark}"),
            client.get_bisection(request),
        );
    }
    let request = v1::RecordBisectionRequest {
        alert: 99,
        ..Default::default()
    };
    caller.call("RecordBisection 99", client.record_bisection(request));

    for (what, record) in imported_records() {
        let request = v1::ImportRequest {
            records: vec![record],
            is_last: true,
            file: None,
        };
        caller.call(
            &format!("Import {what}"),
            client.import(tokio_stream::iter([request])),
        );
    }
    let unfinished = tokio_stream::iter([v1::ImportRequest::default()]);
    caller.call("Import without an end", client.import(unfinished));
    session.check("grpc_history");
}

/// Gives a sound record and some faulty ones, each under a description.
fn imported_records() -> Vec<(&'static str, v1::ImportedRecord)> {
    let sound = v1::ImportedRecord {
        benchmark: "copy".into(),
        axes_json: r#"{"n":4}"#.into(),
        target: "gpu:x".into(),
        method: "cold".into(),
        at: Some("2024-03-02T02:00:00Z".into()),
        time_ns: 5.0,
        ..Default::default()
    };
    vec![
        ("a record", sound.clone()),
        (
            "it with the axis as text",
            v1::ImportedRecord {
                axes_json: r#"{"n":"4.0"}"#.into(),
                ..sound.clone()
            },
        ),
        (
            "a list as axes",
            v1::ImportedRecord {
                axes_json: "[]".into(),
                ..sound.clone()
            },
        ),
        (
            "a null axis",
            v1::ImportedRecord {
                axes_json: r#"{"n":null}"#.into(),
                ..sound.clone()
            },
        ),
        (
            "a negative time",
            v1::ImportedRecord {
                time_ns: -1.0,
                ..sound.clone()
            },
        ),
        (
            "a faulty date",
            v1::ImportedRecord {
                at: Some("today".into()),
                ..sound.clone()
            },
        ),
        (
            "a target of no kind",
            v1::ImportedRecord {
                target: "x".into(),
                ..sound.clone()
            },
        ),
        (
            "no method",
            v1::ImportedRecord {
                method: String::new(),
                ..sound
            },
        ),
    ]
}

#[test]
fn agents_service() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let caller = Caller::new(&session, &fleet);
    let mut client = AgentsClient::new(caller.with_token(&fleet.agent_token));
    let agent = registration("test-gpu", 1);
    let agent_id = agent.agent_id.clone();

    let heartbeat = v1::HeartbeatRequest {
        agent_id: agent_id.clone(),
        ..Default::default()
    };
    caller.call(
        "Heartbeat before Register",
        client.heartbeat(heartbeat.clone()),
    );
    caller.call(
        "Register nothing",
        client.register(v1::RegisterRequest::default()),
    );
    let mut without_device = agent.clone();
    without_device.targets[0].device = None;
    caller.call(
        "Register a target without a device",
        client.register(without_device),
    );
    caller.call("Register", client.register(agent));
    caller.call("Heartbeat", client.heartbeat(heartbeat.clone()));
    let request = v1::HeartbeatRequest {
        instance: 7,
        ..heartbeat
    };
    caller.call("Heartbeat of another process", client.heartbeat(request));
    caller.call(
        "GetBlob that is unknown",
        client.get_blob(v1::GetBlobRequest { id: vec![7; 32] }),
    );

    for file in ["rich.toml", "suite.toml"] {
        session.prepare(&format!("submit {file}"));
        let request = v1::TakeLeasesRequest {
            agent_id: agent_id.clone(),
            targets: vec![0],
            most: 1,
            instance: 0,
        };
        let answer = caller.call(
            &format!("TakeLeases of {file}"),
            client.take_leases(request),
        );
        let lease = answer.unwrap().leases.remove(0);

        let skipped = v1::Reason {
            code: "from_a_later_release".into(),
            text: "it is new".into(),
            log: String::new(),
        };
        let outcome = v1::LeaseOutcome {
            lease_id: lease.id,
            launch_hash: lease.launch_hash,
            outcome: Some(v1::Outcome {
                kind: Some(v1::outcome::Kind::Skipped(skipped)),
            }),
        };
        let request = v1::ReportRequest {
            agent_id: agent_id.clone(),
            outcomes: vec![outcome],
        };
        caller.call("Report an unknown reason", client.report(request));
        session.run("results --format csv");
    }

    caller.call("Leave", client.leave(v1::LeaveRequest { agent_id }));
    session.run("agents");
    session.run("targets");
    session.run("targets --retire 'gpu:*'");
    session.check_with_filters(
        "grpc_agents",
        &[(r"Lease \{ id: \[[\d, ]+\]", "Lease { id: [RANDOM]")],
    );
}

#[test]
fn schedules_and_tokens_services() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let _gpu = fleet.add_gpu("test-gpu", 1);
    let caller = Caller::new(&session, &fleet);
    session.commit("Add the kernels");
    session.prepare("schedule add walk.toml --cron '0 0 29 2 *'");

    let mut schedules = SchedulesClient::new(caller.with_token(&fleet.admin_token));
    caller.call(
        "ListSchedules",
        schedules.list_schedules(v1::ListSchedulesRequest {}),
    );
    caller.call(
        "PutSchedule nothing",
        schedules.put_schedule(v1::PutScheduleRequest::default()),
    );
    let request = v1::PauseScheduleRequest {
        name: "walk".into(),
        paused: true,
        project: None,
    };
    caller.call("PauseSchedule", schedules.pause_schedule(request));
    let request = v1::TriggerScheduleRequest {
        name: "walk".into(),
        project: Some("other".into()),
    };
    caller.call(
        "TriggerSchedule in another project",
        schedules.trigger_schedule(request),
    );
    caller.call(
        "AdoptSchedule without a name",
        schedules.adopt_schedule(v1::AdoptScheduleRequest::default()),
    );
    let request = v1::RemoveScheduleRequest {
        name: "walk".into(),
        project: None,
    };
    caller.call("RemoveSchedule", schedules.remove_schedule(request));

    let mut tokens = TokensClient::new(caller.with_token(&fleet.admin_token));
    for role in ["viewer", "submitter", "boss"] {
        let request = v1::CreateTokenRequest {
            name: "ci".into(),
            role: role.into(),
            allow_programs: false,
            lifetime_s: Some(3600),
        };
        caller.call(
            &format!("CreateToken for a {role}"),
            tokens.create_token(request),
        );
    }
    for name in ["ci", "nobody"] {
        let request = v1::RevokeTokenRequest { name: name.into() };
        caller.call(&format!("RevokeToken {name}"), tokens.revoke_token(request));
    }
    let list = v1::ListTokensRequest {};
    caller.call("ListTokens", tokens.list_tokens(list));
    caller.call(
        "ListTokens without a token",
        TokensClient::new(caller.channel.clone()).list_tokens(list),
    );
    caller.call(
        "ListTokens with an unknown token",
        TokensClient::new(caller.with_token("unknown")).list_tokens(list),
    );
    caller.call(
        "ListTokens as an agent",
        TokensClient::new(caller.with_token(&fleet.agent_token)).list_tokens(list),
    );
    session.check_with_filters("grpc_schedules_and_tokens", &[("[0-9a-f]{64}", "[SECRET]")]);
}
