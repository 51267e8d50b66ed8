//! The alert rules and the metrics as promtool sees them, and health and reflection as grpcurl does.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

const PROMETHEUS_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/prometheus");

fn prometheus_file(name: &str) -> String {
    std::fs::read_to_string(format!("{PROMETHEUS_FOLDER}/{name}")).unwrap()
}

fn tool(home: &Home, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments.split_whitespace())
        .current_dir(home.folder());
    command
}

fn viewer_token(home: &Home) -> String {
    home.succeed("token create watcher --role viewer").stdout
}

/// The metrics of a fleet that is busy enough to have every one of them.
fn all_metrics() -> String {
    let home = home_with_walk();
    let receiver = WebhookReceiver::answering(200);
    let site = Site::of_coordinator_with(&home, &receiver.option());
    let _card = PretendGpu::start(&home.coordinator_url(), "Real", 1);

    home.json("drain node-1");
    home.json("submit walk.toml");
    home.json("schedule add walk.toml --cron @yearly");
    site.metrics()
}

/// The metrics that the rules name. One that is selected by a label comes with that label.
fn selectors_in(rules: &str) -> Vec<String> {
    rules
        .split(|letter: char| letter.is_whitespace() || "()[".contains(letter))
        .filter(|word| word.starts_with("warpfleet_"))
        .map(|word| word.replace("!=", "="))
        .collect()
}

#[test]
fn every_metric_that_a_rule_names_exists() {
    let metrics = all_metrics();
    let rules = prometheus_file("warpfleet-rules.yml");

    // `up` is a metric of Prometheus itself. Every other rule must name one of ours.
    let selectors = selectors_in(&rules);
    let rules_on_our_metrics = rules.matches("expr:").count() - rules.matches("expr: up").count();
    assert!(selectors.len() >= rules_on_our_metrics);

    for selector in selectors {
        let has_value = metrics.contains(&format!("\n{selector} "));
        let has_labels = metrics.contains(&format!("\n{selector}{{"));
        assert!(has_value || has_labels, "{selector}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_example_and_the_rules_pass_their_tests() {
    let home = Home::new();
    for name in [
        "prometheus.yml",
        "warpfleet-rules.yml",
        "warpfleet-rules.test.yml",
    ] {
        home.write(name, &prometheus_file(name));
    }
    home.succeed("setup --dir keys");
    home.copy("keys/ca.crt", "warpfleet-ca.crt");
    home.write("warpfleet-token", &viewer_token(&home));

    let mut check = tool(
        &home,
        "promtool",
        "check config --lint-fatal prometheus.yml",
    );
    assert_says(run_to_end(&mut check).success().stdout, "rules found");

    let mut test = tool(&home, "promtool", "test rules warpfleet-rules.test.yml");
    assert_says(run_to_end(&mut test).success().stdout, "SUCCESS");
}

/// Converts OpenMetrics to the older format, which is the only one that `promtool check` reads. In
/// that format, a counter's description has the suffix `_total` too.
fn to_prometheus_format(open_metrics: &str) -> String {
    let mut converted = open_metrics.to_owned();
    for line in open_metrics.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ")
            && let Some(name) = declaration.strip_suffix(" counter")
        {
            converted = converted.replace(&format!(" {name} "), &format!(" {name}_total "));
        }
    }
    converted
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_live_metrics() {
    let metrics = to_prometheus_format(&all_metrics());
    assert_says(&metrics, "# TYPE warpfleet_results_total counter");
    let home = Home::new().with("metrics", &metrics);

    let mut check = tool(&home, "promtool", "check metrics");
    check.stdin(File::open(home.path("metrics")).unwrap());
    run_to_end(&mut check).success();
}

struct Grpcurl<'a> {
    home: &'a Home,
    address: &'a str,
    token: Option<&'a str>,
}

impl Grpcurl<'_> {
    fn ask(&self, request: &str) -> Ended {
        self.ask_with("", request)
    }

    fn ask_with(&self, options: &str, request: &str) -> Ended {
        let options = format!("-cacert keys/ca.crt {options}");
        let mut command = tool(self.home, "grpcurl", &options);
        if let Some(token) = self.token {
            command.env("TOKEN", token);
            command.args(["-expand-headers", "-H", "authorization: Bearer ${TOKEN}"]);
        }
        run_to_end(command.arg(self.address).args(request.split(' ')))
    }
}

#[test]
#[ignore = "needs grpcurl"]
fn grpcurl_gets_health_with_no_token_and_the_rest_by_reflection() {
    let home = Home::new();
    home.succeed("setup --host localhost --dir keys");
    let token = viewer_token(&home);
    let coordinator = home.coordinator_with(WITH_TLS);
    let _agent = home.agent(&coordinator.url, "node-1", "--credentials keys/agent.toml");

    let stranger = Grpcurl {
        home: &home,
        address: coordinator.url.strip_prefix("https://").unwrap(),
        token: None,
    };
    let viewer = Grpcurl {
        token: Some(token.trim()),
        ..stranger
    };

    stranger.ask("list").expect(1, "this fleet needs a token");
    assert_says(viewer.ask("list").success().stdout, "warpfleet.v1.Fleet\n");
    let described = viewer.ask("describe warpfleet.v1.Fleet").success();
    assert_says(described.stdout, "rpc ListAgents");

    let listed = viewer.ask("warpfleet.v1.Fleet/ListAgents").success().json();
    assert_eq!(
        pick(&listed["agents"], &["name", "online"]),
        json!([["node-1", true]])
    );
    let refused = viewer.ask("warpfleet.v1.Tokens/ListTokens");
    assert_says(refused.stderr, "PermissionDenied");

    // grpcurl knows no service by itself, so without reflection it needs a description.
    viewer
        .ask_with(
            "-protoset-out health.protoset",
            "describe grpc.health.v1.Health",
        )
        .success();
    let health = stranger.ask_with("-protoset health.protoset", "grpc.health.v1.Health/Check");
    assert_eq!(health.success().json(), json!({"status": "SERVING"}));
}
