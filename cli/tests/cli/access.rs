//! Tokens, roles, TLS and limits.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use prost::Message;
use serde_json::json;
use tonic::Code;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;
use warpfleet_model::{Measurement, Outcome};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{Channel, DESCRIPTORS, v1};

use crate::harness::*;

const ROLES: [&str; 4] = ["viewer", "submitter", "agent", "admin"];

const LIST_RUNS: &str = "/warpfleet.v1.Fleet/ListRuns";
const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
const REFLECTION: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

struct Permission {
    roles: &'static [&'static str],
    methods: &'static str,
}

const PERMISSIONS: [Permission; 4] = [
    Permission {
        roles: &["viewer", "submitter", "admin"],
        methods: "ListTargets ListAgents GetRun ListRuns ListResults ListSeries ListPoints \
                  ListHistory ListAlerts GetAlert GetBisection ListSchedules ListImports \
                  ListProjects",
    },
    Permission {
        roles: &["submitter", "admin"],
        methods: "FindMissingBlobs PutBlob Submit Repeat CancelRun Import TriageAlert \
                  RecordBisection PutSchedule PauseSchedule TriggerSchedule AdoptSchedule \
                  RemoveSchedule UndoImport ForgetRun SetBranch",
    },
    Permission {
        roles: &["agent", "admin"],
        methods: "Register Heartbeat TakeLeases GetBlob Report Leave",
    },
    Permission {
        roles: &["admin"],
        methods: "RetireTargets DrainAgents CreateToken ListTokens RevokeToken RenameSeries \
                  DeleteSeries RenameProject DeleteProject",
    },
];

/// The roles that may call each method of the protocol, by the method's path.
///
/// It fails unless `PERMISSIONS` names exactly the protocol's methods.
fn allowed_roles_by_path() -> BTreeMap<String, &'static [&'static str]> {
    let mut by_name = BTreeMap::new();
    for permission in PERMISSIONS {
        for name in permission.methods.split(' ') {
            by_name.insert(name, permission.roles);
        }
    }

    let mut by_path = BTreeMap::new();
    let descriptors = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap();
    for service in descriptors.file.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let path = format!("/warpfleet.v1.{}/{}", service.name(), method.name());
            let roles = by_name.remove(method.name()).expect(&path);
            by_path.insert(path, roles);
        }
    }
    assert_eq!(by_name, BTreeMap::new());
    by_path
}

/// Calls a method with an empty message.
async fn call(channel: &Channel, path: &str) -> Code {
    let mut client = Grpc::new(channel.clone());
    client.ready().await.unwrap();

    let request = tonic::Request::new(());
    let codec = ProstCodec::<(), ()>::default();
    match client
        .server_streaming(request, path.parse().unwrap(), codec)
        .await
    {
        Ok(_) => Code::Ok,
        Err(status) => status.code(),
    }
}

/// Calls a method, and waits out the limit on the rate of refusals.
async fn call_past_rate_limit(channel: &Channel, path: &str) -> Code {
    loop {
        match call(channel, path).await {
            Code::ResourceExhausted => tokio::time::sleep(Duration::from_millis(30)).await,
            code => return code,
        }
    }
}

async fn refusal_of_long_health_check(channel: &Channel) -> Code {
    let mut client = Grpc::new(channel.clone());
    client.ready().await.unwrap();

    let request = tonic::Request::new("x".repeat(2000));
    let codec = ProstCodec::<String, ()>::default();
    let answer = client
        .unary(request, HEALTH_CHECK.parse().unwrap(), codec)
        .await;
    answer.unwrap_err().code()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_admits_its_roles_and_nobody_else() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let url = &coordinator.url;
    assert_eq!(call(&channel(url, None), LIST_RUNS).await, Code::Ok);

    let mut members = BTreeMap::new();
    for role in ROLES {
        members.insert(role, channel(url, Some(&home.token(role, role))));
    }
    let revoked_token = home.token("gone", "admin");
    home.json("token revoke gone");
    let anonymous = channel(url, None);
    let unknown = channel(url, Some("wft_0"));
    let revoked = channel(url, Some(&revoked_token));

    for (path, allowed_roles) in allowed_roles_by_path() {
        for (role, member) in &members {
            let code = call_past_rate_limit(member, &path).await;
            if allowed_roles.contains(role) {
                let is_admitted = matches!(code, Code::Ok | Code::InvalidArgument | Code::NotFound);
                assert!(is_admitted, "{role} {path}: {code}");
            } else {
                assert_eq!(code, Code::PermissionDenied, "{role} {path}");
            }
        }
        for stranger in [&anonymous, &unknown, &revoked] {
            let code = call_past_rate_limit(stranger, &path).await;
            assert_eq!(code, Code::Unauthenticated, "{path}");
        }
    }

    assert_eq!(call(&anonymous, HEALTH_CHECK).await, Code::Ok);
    assert_eq!(
        refusal_of_long_health_check(&anonymous).await,
        Code::OutOfRange
    );
    assert_eq!(
        call_past_rate_limit(&anonymous, REFLECTION).await,
        Code::Unauthenticated
    );
    assert_eq!(call(&members["viewer"], REFLECTION).await, Code::Ok);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_bad_tokens_is_slowed_and_a_good_one_is_not() {
    let home = Home::new();
    let token = home.token("viewer", "viewer");
    let coordinator = home.coordinator();

    let stranger = channel(&coordinator.url, Some("wrong"));
    let mut refusals = 0;
    while call(&stranger, LIST_RUNS).await == Code::Unauthenticated {
        refusals += 1;
        assert!(refusals < 2000);
    }
    assert!(refusals >= 100, "{refusals}");

    let viewer = channel(&coordinator.url, Some(&token));
    assert_eq!(call(&viewer, LIST_RUNS).await, Code::Ok);
}

/// The status of a request with each of these tokens, and last with none.
fn statuses(site: &Site, tokens: &[String], method: &str, path: &str) -> Vec<u16> {
    let mut statuses = Vec::new();
    for token in tokens {
        let bearer = format!("Bearer {token}");
        let response = site.send(
            method,
            path,
            &[("authorization", &bearer)],
            "state=dismissed",
        );
        statuses.push(response.status().as_u16());
    }
    statuses.push(site.send(method, path, &[], "").status().as_u16());
    statuses
}

#[test]
fn tokens_cover_the_dashboard_and_the_metrics() {
    let home = Home::new();
    let coordinators_site = Site::of_coordinator(&home);
    let tokens = ROLES.map(|role| home.token(role, role));
    let separate_site = Site::of_file_with(&home, "--token-file viewer");

    // The statuses are those of a viewer, a submitter, an agent, an admin and a stranger.
    for site in [coordinators_site, separate_site] {
        for path in ["/", "/fleet", "/metrics", "/style.css"] {
            assert_eq!(
                statuses(&site, &tokens, "GET", path),
                [200, 200, 403, 200, 401],
                "{path}"
            );
        }
        assert_eq!(
            statuses(&site, &tokens, "POST", "/alerts/1"),
            [403, 404, 403, 404, 401]
        );
        assert_eq!(statuses(&site, &tokens, "GET", "/health"), [200; 5]);
        assert_says(header(&site.get("/"), "www-authenticate"), "Basic");
    }
}

/// Starts a command that writes its most detailed log to a file.
fn start_traced(home: &Home, arguments: &str, log_name: &str) -> Process {
    let log = File::create(home.path(log_name)).unwrap();
    let mut command = home.command(arguments);
    Process::start_uncaptured(command.env("WARPFLEET_LOG", "trace").stderr(log))
}

fn token_in(home: &Home, credentials_file: &str) -> String {
    let credentials = home.read(credentials_file);
    let token = credentials.split('"').find(|part| part.starts_with("wft_"));
    token.unwrap().to_owned()
}

#[test]
fn a_fleet_is_set_up_with_tls_and_a_revoked_agent_is_out_at_once() {
    let home = home_with_walk();
    home.run("coordinator --listen 0.0.0.0:0")
        .expect(2, "--tls-cert and --tls-key are missing");
    home.run("setup --host localhost --dir keys")
        .expect(0, "--tls-key keys/coordinator.key");
    home.run("setup --dir keys").expect(2, "exists already");
    home.run(&format!(
        "coordinator --listen 0.0.0.0:0 --db empty.db {WITH_TLS}"
    ))
    .expect(2, "has no token");
    home.run("coordinator --tls-cert keys/ca.crt --tls-key keys/coordinator.key")
        .expect(2, "CA:FALSE");

    let serve = format!("coordinator --listen {ANY_PORT} {WITH_TLS}");
    let _coordinator = start_traced(&home, &serve, "coordinator.log");
    let list_runs = format!("runs --credentials keys/admin.toml --db {DATABASE}");
    home.poll(&list_runs, |_| home.find_coordinator().is_some());
    let url = home.coordinator_url();

    let join = format!("agent --coordinator {url} --credentials keys/agent.toml --emulate a100");
    let agent = start_traced(&home, &join, "agent.log");
    let admin = format!("--coordinator {url} --credentials keys/admin.toml");
    home.poll(&format!("agents {admin}"), |fleet| {
        fleet["agents"][0]["state"] == "online"
    });

    home.run(&format!(
        "token create ci --role Submitter --output ci.toml {admin}"
    ))
    .expect(0, "Wrote ci.toml");
    let run = home.json("submit walk.toml --wait --credentials ci.toml");
    assert_eq!(column(&run, "status"), ["ok", "ok"]);
    assert_wrong_credentials_are_explained(&home, &url);

    home.json(&format!("token revoke agent {admin}"));
    agent.end().expect_status(2);
    assert_eq!(
        pick(&home.json("token")["tokens"], &["name"]),
        json!([["admin"], ["ci"], ["agent"]])
    );
    assert_no_token_is_logged_or_stored(&home);
}

fn assert_wrong_credentials_are_explained(home: &Home, url: &str) {
    home.run("drain * --credentials ci.toml")
        .expect(1, "takes the role admin");
    home.run("runs").expect(1, "--ca-file");
    home.run("runs --ca-file keys/ca.crt")
        .expect(1, "needs a token");
    home.run("runs --coordinator http://fleet.invalid:1 --credentials ci.toml")
        .expect(2, "unencrypted");

    let plain_url = url.replace("https", "http");
    home.run(&format!("runs --coordinator {plain_url}"))
        .expect(1, "https://");

    home.write("bare", &token_in(home, "ci.toml"));
    let refused = home
        .run("runs --credentials bare")
        .expect(2, "--token-file");
    assert_lacks(refused.stderr, "wft_");
}

fn assert_no_token_is_logged_or_stored(home: &Home) {
    let token = token_in(home, "keys/agent.toml");
    let secret = token.strip_prefix("wft_").unwrap();

    for file in [
        "coordinator.log",
        "agent.log",
        DATABASE,
        "warpfleet/warpfleet.db-wal",
    ] {
        let bytes = home.read_bytes(file);
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("wft_"), "{file}");
        assert!(!text.contains(secret), "{file}");
    }
}

/// A report in this agent's name that the lease has ended well.
fn report(agent: &v1::RegisterRequest, lease: &v1::Lease) -> v1::ReportRequest {
    let outcome: Outcome = Ok(Measurement {
        time_ns: 5.0,
        ..Default::default()
    });
    v1::ReportRequest {
        agent_id: agent.agent_id.clone(),
        outcomes: vec![v1::LeaseOutcome {
            lease_id: lease.id.clone(),
            launch_hash: lease.launch_hash.clone(),
            outcome: Some(outcome.into()),
        }],
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_speaks_only_for_itself() {
    let home = home_with_walk();
    let first_token = home.token("first", "agent");
    let second_token = home.token("second", "agent");
    home.token("admin", "admin");
    let coordinator = home.coordinator();
    let mut first_client = AgentsClient::new(channel(&coordinator.url, Some(&first_token)));
    let mut second_client = AgentsClient::new(channel(&coordinator.url, Some(&second_token)));

    let first_agent = registration("Real", 1);
    let second_agent = registration("Real", 2);
    first_client.register(first_agent.clone()).await.unwrap();
    second_client.register(second_agent.clone()).await.unwrap();
    let refused = second_client.register(first_agent.clone()).await;
    assert_eq!(refused.unwrap_err().code(), Code::PermissionDenied);

    home.json("submit walk.toml --token-file admin");
    let take_one = v1::TakeLeasesRequest {
        agent_id: first_agent.agent_id.clone(),
        targets: vec![0],
        most: 1,
        instance: 0,
    };
    let taken = first_client.take_leases(take_one.clone()).await.unwrap();
    let lease = &taken.get_ref().leases[0];

    // The second token can end the first agent's lease under neither agent's name.
    let refused = second_client.report(report(&first_agent, lease)).await;
    assert_eq!(refused.unwrap_err().code(), Code::PermissionDenied);
    second_client
        .report(report(&second_agent, lease))
        .await
        .unwrap();
    assert_eq!(home.json("status --token-file admin")["ok"], 0);

    first_client
        .report(report(&first_agent, lease))
        .await
        .unwrap();
    assert_eq!(home.json("status --token-file admin")["ok"], 1);

    // Once its token is revoked, an agent may return with another, which ends its old instance.
    home.json("token revoke first");
    let returned = v1::RegisterRequest {
        instance: 7,
        ..first_agent
    };
    second_client.register(returned).await.unwrap();
    let refused = second_client.take_leases(take_one).await;
    assert_eq!(refused.unwrap_err().code(), Code::AlreadyExists);
}
