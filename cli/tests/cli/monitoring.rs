//! The alert rules and the metrics as promtool sees them, and health and reflection as grpcurl does.

use std::fs::{File, read_to_string};

use serde_json::json;

use crate::pretend_gpu::{PretendGpu, home_with_walk};
use crate::webhooks::{Receiver, coordinator_with_dashboard};
use crate::*;

const DEPLOYED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/prometheus");

fn deployed(name: &str) -> String {
    read_to_string(format!("{DEPLOYED}/{name}")).unwrap()
}

fn tool(home: &Home, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments.split_whitespace())
        .current_dir(home.0.path());
    command
}

fn viewer_token(home: &Home) -> String {
    home.run("token create watcher --role viewer")
        .expect(0, "")
        .stdout
}

/// Of a fleet that is busy enough to have every metric.
fn metrics(home: &Home) -> String {
    let receiver = Receiver::start(200);
    let site = coordinator_with_dashboard(home, &receiver);
    let _card = PretendGpu::start(&home.daemon_url(), "Real", 1);
    for command in [
        "drain node-1",
        "submit walk.toml",
        "schedule add walk.toml --cron @yearly",
    ] {
        home.json(command);
    }
    site.page("/metrics")
}

#[test]
fn every_metric_that_a_rule_names_exists() {
    let (metrics, rules) = (metrics(&home_with_walk()), deployed("warpfleet-rules.yml"));
    let words = rules.split(|letter: char| letter.is_whitespace() || "()[".contains(letter));
    // With its label, if it selects by one.
    let selectors = words
        .filter(|word| word.starts_with("warpfleet_"))
        .map(|word| word.replace("!=", "="));
    let selectors = Vec::from_iter(selectors);
    assert!(selectors.len() >= rules.matches("expr:").count() - rules.matches("expr: up").count());
    for selector in selectors {
        assert!(
            [' ', '{']
                .iter()
                .any(|next| metrics.contains(&format!("\n{selector}{next}"))),
            "{selector}"
        );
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
        home.write(name, &deployed(name));
    }
    home.run("setup --dir keys").expect(0, "");
    std::fs::copy(home.path("keys/ca.crt"), home.path("warpfleet-ca.crt")).unwrap();
    home.write("warpfleet-token", &viewer_token(&home));
    for (arguments, said) in [
        ("check config --lint-fatal prometheus.yml", "rules found"),
        ("test rules warpfleet-rules.test.yml", "SUCCESS"),
    ] {
        assert_says(
            Process::start(&mut tool(&home, "promtool", arguments))
                .end()
                .expect(0, "")
                .stdout,
            said,
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_live_metrics() {
    let home = home_with_walk();
    let mut text = metrics(&home);
    // This check reads only the format before OpenMetrics, in which a counter's description has its suffix.
    let counters = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    for name in Vec::from_iter(counters.map(String::from)) {
        text = text.replace(&format!(" {name} "), &format!(" {name}_total "));
    }
    assert_says(&text, "# TYPE warpfleet_results_total counter");
    home.write("metrics", &text);
    let mut check = tool(&home, "promtool", "check metrics");
    Process::start(check.stdin(File::open(home.path("metrics")).unwrap()))
        .end()
        .expect(0, "");
}

#[test]
#[ignore = "needs grpcurl"]
fn grpcurl_gets_health_with_no_token_and_the_rest_by_reflection() {
    let home = Home::new();
    home.run("setup --host localhost --dir keys").expect(0, "");
    let token = viewer_token(&home);
    let (_coordinator, url) = home.coordinator(
        ANY_PORT,
        "--tls-cert keys/coordinator.crt --tls-key keys/coordinator.key",
    );
    let _agent = home.agent(&url, "node-1", "--credentials keys/agent.toml");
    let grpcurl = |has_token: bool, options: &str, request: &str| {
        let mut command = tool(&home, "grpcurl", &format!("-cacert keys/ca.crt {options}"));
        if has_token {
            command.env("TOKEN", token.trim()).args([
                "-expand-headers",
                "-H",
                "authorization: Bearer ${TOKEN}",
            ]);
        }
        Process::start(
            command
                .arg(url.strip_prefix("https://").unwrap())
                .args(request.split(' ')),
        )
        .end()
    };

    grpcurl(false, "", "list").expect(1, "this fleet needs a token");
    assert_says(
        grpcurl(true, "", "list").expect(0, "").stdout,
        "warpfleet.v1.Fleet\n",
    );
    assert_says(
        grpcurl(true, "", "describe warpfleet.v1.Fleet")
            .expect(0, "")
            .stdout,
        "rpc ListAgents",
    );
    let agents = grpcurl(true, "", "warpfleet.v1.Fleet/ListAgents")
        .expect(0, "")
        .json();
    assert_eq!(
        pick(&agents["agents"], &["name", "online"]),
        json!([["node-1", true]])
    );
    assert_says(
        grpcurl(true, "", "warpfleet.v1.Tokens/ListTokens").stderr,
        "PermissionDenied",
    );

    // grpcurl knows no service by itself, so without reflection it needs a description.
    grpcurl(
        true,
        "-protoset-out health.protoset",
        "describe grpc.health.v1.Health",
    )
    .expect(0, "");
    let health = grpcurl(
        false,
        "-protoset health.protoset",
        "grpc.health.v1.Health/Check",
    );
    assert_eq!(health.expect(0, "").json(), json!({"status": "SERVING"}));
}
