//! Tokens, roles, TLS and limits.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::json;
use tonic::Code;
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{Bearer, Channel, Credentials, DESCRIPTORS, v1};

use crate::dashboard::Site;
use crate::pretend_gpu::{home_with_walk, registration};
use crate::*;

const ROLES: [&str; 4] = ["viewer", "submitter", "agent", "admin"];
/// Besides an admin.
const WHO_MAY: [(&str, &str); 4] = [
    (
        "viewer submitter",
        "ListTargets ListAgents GetRun ListRuns ListResults ListSeries ListPoints ListHistory ListAlerts GetAlert GetBisection ListSchedules",
    ),
    (
        "submitter",
        "FindMissingBlobs PutBlob Submit Repeat CancelRun Import TriageAlert RecordBisection PutSchedule PauseSchedule TriggerSchedule AdoptSchedule RemoveSchedule",
    ),
    (
        "agent",
        "Register Heartbeat TakeLeases GetBlob Report Leave",
    ),
    (
        "",
        "RetireTargets DrainAgents CreateToken ListTokens RevokeToken",
    ),
];

impl Home {
    /// Also keeps it in a file of its name.
    pub fn token(&self, name: &str, role: &str) -> String {
        let token = self
            .run(&format!("token create {name} --role {role}"))
            .expect(0, "only once")
            .stdout;
        self.write(name, &token);
        token.trim().into()
    }
}

pub fn channel(url: &str, token: Option<&str>) -> Channel {
    let credentials = Credentials {
        bearer: token.and_then(Bearer::new).unwrap_or_default(),
        authority: None,
    };
    credentials.over(credentials.endpoint(url).unwrap().connect_lazy())
}

/// With an empty message.
async fn call(channel: &Channel, path: &str) -> Code {
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let answer = client
        .server_streaming(tonic::Request::new(()), path.parse().unwrap(), codec)
        .await;
    answer.map_or_else(|status| status.code(), |_| Code::Ok)
}

/// Waits out the limit on the rate of refusals.
async fn answer(channel: &Channel, path: &str) -> Code {
    loop {
        match call(channel, path).await {
            Code::ResourceExhausted => tokio::time::sleep(Duration::from_millis(30)).await,
            code => return code,
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_against_every_role() {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    assert_eq!(
        call(&channel(&url, None), "/warpfleet.v1.Fleet/ListRuns").await,
        Code::Ok
    );
    let tokens = ROLES.map(|role| (role, channel(&url, Some(&home.token(role, role)))));
    let revoked = home.token("gone", "admin");
    home.json("token revoke gone");
    let strangers = [None, Some("wft_0"), Some(&revoked)].map(|token| channel(&url, token));

    let mut who_may = BTreeMap::from_iter(
        WHO_MAY
            .iter()
            .flat_map(|(roles, methods)| methods.split(' ').map(move |it| (it, roles))),
    );
    for service in prost_types::FileDescriptorSet::decode(DESCRIPTORS)
        .unwrap()
        .file
        .iter()
        .flat_map(|file| &file.service)
    {
        for method in &service.method {
            let (path, roles) = (
                format!("/warpfleet.v1.{}/{}", service.name(), method.name()),
                who_may.remove(method.name()).unwrap(),
            );
            for (role, channel) in &tokens {
                let code = answer(channel, &path).await;
                assert_eq!(
                    code != Code::PermissionDenied,
                    *role == "admin" || roles.contains(role),
                    "{role} {path}"
                );
                assert!(
                    [
                        Code::Ok,
                        Code::InvalidArgument,
                        Code::NotFound,
                        Code::PermissionDenied
                    ]
                    .contains(&code),
                    "{role} {path}: {code}"
                );
            }
            for stranger in &strangers {
                assert_eq!(
                    answer(stranger, &path).await,
                    Code::Unauthenticated,
                    "{path}"
                );
            }
        }
    }
    assert_eq!(who_may, BTreeMap::new());
    assert_eq!(
        call(&strangers[0], "/grpc.health.v1.Health/Check").await,
        Code::Ok
    );
    let mut client = tonic::client::Grpc::new(strangers[0].clone());
    client.ready().await.unwrap();
    let (long, codec) = (
        tonic::Request::new("x".repeat(2000)),
        tonic_prost::ProstCodec::<String, ()>::default(),
    );
    assert_eq!(
        client
            .unary(long, "/grpc.health.v1.Health/Check".parse().unwrap(), codec)
            .await
            .unwrap_err()
            .code(),
        Code::OutOfRange
    );
    let reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    assert_eq!(
        [
            answer(&strangers[0], reflection).await,
            call(&tokens[0].1, reflection).await
        ],
        [Code::Unauthenticated, Code::Ok]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_bad_tokens_is_slowed_and_a_good_one_is_not() {
    let home = Home::new();
    let token = home.token("viewer", "viewer");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let (stranger, path, mut calls) = (
        channel(&url, Some("wrong")),
        "/warpfleet.v1.Fleet/ListRuns",
        0,
    );
    while call(&stranger, path).await == Code::Unauthenticated {
        calls += 1;
        assert!(calls < 2000);
    }
    assert_eq!(
        (calls >= 100, call(&channel(&url, Some(&token)), path).await),
        (true, Code::Ok)
    );
}

#[test]
fn tokens_cover_the_dashboard_and_the_metrics() {
    let home = Home::new();
    let (own, _) = Site::of_coordinator(&home);
    let tokens = ROLES.map(|role| format!("Bearer {}", home.token(role, role)));
    for site in [own, Site::of_file(&home, "--token-file viewer")] {
        let statuses = |method, path| {
            let with = tokens.iter().map(|token| {
                site.send(method, path, &[("authorization", token)], "state=dismissed")
            });
            Vec::from_iter(
                with.chain([site.send(method, path, &[], "")])
                    .map(|response| response.status().as_u16()),
            )
        };
        for path in ["/", "/fleet", "/metrics", "/style.css"] {
            assert_eq!(statuses("GET", path), [200, 200, 403, 200, 401], "{path}");
        }
        assert_eq!(statuses("POST", "/alerts/1"), [403, 404, 403, 404, 401]);
        assert_eq!(statuses("GET", "/health"), [200; 5]);
        assert_says(
            site.send("GET", "/", &[], "").headers()["www-authenticate"]
                .to_str()
                .unwrap(),
            "Basic",
        );
    }
}

#[test]
fn a_fleet_is_set_up_with_tls_and_a_revoked_agent_is_out_at_once() {
    let home = home_with_walk();
    home.run("coordinator --listen 0.0.0.0:0")
        .expect(2, "--tls-cert and --tls-key are missing");
    home.run("setup --host localhost --dir keys")
        .expect(0, "--tls-key keys/coordinator.key");
    home.run("setup --dir keys").expect(2, "exists already");
    let tls = "--tls-cert keys/coordinator.crt --tls-key keys/coordinator.key";
    home.run(&format!(
        "coordinator --listen 0.0.0.0:0 --db empty.db {tls}"
    ))
    .expect(2, "has no token");
    home.run("coordinator --tls-cert keys/ca.crt --tls-key keys/coordinator.key")
        .expect(2, "CA:FALSE");

    let traced = |arguments: &str, log: &str| {
        let mut command = home.command(arguments);
        Process(Some(
            command
                .env("WARPFLEET_LOG", "trace")
                .stderr(std::fs::File::create(home.path(log)).unwrap())
                .spawn()
                .unwrap(),
        ))
    };
    let _coordinator = traced(
        &format!("coordinator --listen {ANY_PORT} {tls}"),
        "coordinator.log",
    );
    home.until(
        "runs --credentials keys/admin.toml --db warpfleet/warpfleet.db",
        |_| warpfleet_coordinator::daemon_address(&home.path("warpfleet/warpfleet.db")).is_some(),
    );
    let url = home.daemon_url();
    let agent = traced(
        &format!("agent --coordinator {url} --credentials keys/agent.toml --emulate a100"),
        "agent.log",
    );
    let admin = format!("--coordinator {url} --credentials keys/admin.toml");
    home.until(&format!("agents {admin}"), |agents| {
        agents["agents"][0]["state"] == "online"
    });
    home.run(&format!(
        "token create ci --role Submitter --output ci.toml {admin}"
    ))
    .expect(0, "Wrote ci.toml");
    assert_eq!(
        column(
            &home.json("submit walk.toml --wait --credentials ci.toml"),
            "status"
        ),
        ["ok", "ok"]
    );

    home.run("drain * --credentials ci.toml")
        .expect(1, "takes the role admin");
    home.run("runs").expect(1, "--ca-file");
    home.run("runs --ca-file keys/ca.crt")
        .expect(1, "needs a token");
    home.run("runs --coordinator http://fleet.invalid:1 --credentials ci.toml")
        .expect(2, "unencrypted");
    home.run(&format!(
        "runs --coordinator {}",
        url.replace("https", "http")
    ))
    .expect(1, "https://");
    let secret = |file| {
        std::fs::read_to_string(home.path(file))
            .unwrap()
            .split('"')
            .find(|it| it.starts_with("wft_"))
            .unwrap()
            .to_owned()
    };
    home.write("bare", &secret("ci.toml"));
    assert!(
        !home
            .run("runs --credentials bare")
            .expect(2, "--token-file")
            .stderr
            .contains("wft_")
    );

    home.json(&format!("token revoke agent {admin}"));
    assert_eq!(agent.end().status, Some(2));
    assert_eq!(
        pick(&home.json("token")["tokens"], &["name"]),
        json!([["admin"], ["ci"], ["agent"]])
    );
    for file in [
        "coordinator.log",
        "agent.log",
        "warpfleet/warpfleet.db",
        "warpfleet/warpfleet.db-wal",
    ] {
        let text = String::from_utf8_lossy(&std::fs::read(home.path(file)).unwrap()).into_owned();
        assert!(
            !text.contains("wft_") && !text.contains(&secret("keys/agent.toml")[4..]),
            "{file}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_speaks_only_for_itself() {
    let home = home_with_walk();
    let tokens = [("first", "agent"), ("second", "agent"), ("admin", "admin")]
        .map(|(name, role)| home.token(name, role));
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let [mut first, mut second] =
        [0, 1].map(|index| AgentsClient::new(channel(&url, Some(&tokens[index]))));
    let [one, two] = [1, 2].map(|number| registration("Real", number));
    first.register(one.clone()).await.unwrap();
    second.register(two.clone()).await.unwrap();
    assert_eq!(
        second.register(one.clone()).await.unwrap_err().code(),
        Code::PermissionDenied
    );

    home.json("submit walk.toml --token-file admin");
    let request = v1::TakeLeasesRequest {
        agent_id: one.agent_id.clone(),
        targets: vec![0],
        most: 1,
        instance: 0,
    };
    let lease = first
        .take_leases(request.clone())
        .await
        .unwrap()
        .into_inner()
        .leases
        .remove(0);
    let outcome = Some(
        Ok(warpfleet_model::Measurement {
            time_ns: 5.0,
            ..Default::default()
        })
        .into(),
    );
    let outcomes = vec![v1::LeaseOutcome {
        lease_id: lease.id,
        launch_hash: lease.launch_hash,
        outcome,
    }];
    let report = |agent: &v1::RegisterRequest| v1::ReportRequest {
        agent_id: agent.agent_id.clone(),
        outcomes: outcomes.clone(),
    };
    assert_eq!(
        second.report(report(&one)).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    second.report(report(&two)).await.unwrap();
    assert_eq!(home.json("status --token-file admin")["ok"], 0);
    first.report(report(&one)).await.unwrap();
    assert_eq!(home.json("status --token-file admin")["ok"], 1);

    home.json("token revoke first");
    second
        .register(v1::RegisterRequest { instance: 7, ..one })
        .await
        .unwrap();
    assert_eq!(
        second.take_leases(request).await.unwrap_err().code(),
        Code::AlreadyExists
    );
}
