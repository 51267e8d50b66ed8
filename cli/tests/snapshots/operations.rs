//! Commands that operate a fleet: agents, schedules, tokens and backups.

use crate::harness::fleet::Fleet;
use crate::harness::session::Session;

#[test]
fn agents_and_waiting_runs() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    session.run("agents");
    session.run("targets");
    session.run("submit walk.toml");

    let _first = fleet.add_gpu("test-gpu", 1);
    let _second = fleet.add_gpu("other-gpu", 2);
    session.run("drain node-2 --wait");
    session.run("drain nobody");
    session.run_in_every_format("agents");
    session.run_in_every_format("targets");
    session.run("targets --retire gpu:test-gpu");

    session.run("submit walk.toml --target gpu:other-gpu --priority high");
    session.run_in_every_format("status");
    session.run("results");
    session.run("cancel 1");
    session.run("cancel 1 --format json");
    session.run("drain 'node-*' --resume");
    session.check("operations_agents");
}

#[test]
fn schedules() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let _gpu = fleet.add_gpu("test-gpu", 1);
    session.commit("Add the kernels");
    session.write(
        "ci.token",
        &session.prepare("token create ci --role submitter"),
    );

    session.run("schedule");
    session.run("schedule add walk.toml");
    session.run("schedule add walk.toml --cron nightly");
    session.run("schedule add walk.toml --cron @daily --time-zone Mars/Olympus");
    session.run("schedule add walk.toml --cron '0 0 29 2 *' --time-zone Europe/Berlin --timeout 90m --token-file ci.token");
    session.run("schedule trigger walk --wait");
    session.run_in_every_format("schedule list");
    session.run("schedule pause walk");
    session.run("schedule resume walk");

    session.prepare("drain node-1");
    session.run("schedule trigger walk");
    session.run("schedule trigger walk");
    session.run("cancel 2");
    session.wait_for("alerts --format json", "incomplete");
    session.rename_user();
    session.run("token revoke ci");
    session.wait_for("alerts --format json", "missing");
    session.run("schedule");
    session.run("alerts");
    session.run("alerts --format json");
    session.run("schedule adopt walk");
    session.run("schedule remove walk");
    session.run("schedule remove walk");
    session.check("operations_schedules");
}

#[test]
fn tokens_and_refusals() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let _gpu = fleet.add_gpu("test-gpu", 1);
    session.write(
        "viewer.token",
        &session.prepare("token create viewer --role viewer"),
    );
    session.write(
        "ci.token",
        &session.prepare("token create ci --role submitter --expires 90d"),
    );

    session.run("token create ci --role viewer");
    session.run("token create spare --role viewer");
    session.run("token create other --role viewer --format json");
    session.run("submit walk.toml --token-file viewer.token");
    session.run("submit suite.toml --token-file ci.token");
    session.run("runs --token-file agent.token");
    let coordinator = format!("--coordinator {}", fleet.grpc_url);
    session.run(&format!("token {coordinator} --token-file ci.token"));
    session.run(&format!("runs {coordinator} --token-file absent"));
    session.run(&format!("runs {coordinator} --credentials walk.toml"));
    session.run(&format!("agent {coordinator} --offer-host"));

    session.rename_user();
    session.run("token revoke viewer");
    session.run("runs --token-file viewer.token");
    session.run_in_every_format("token");
    session.check_with_filters("operations_tokens", &[("[0-9a-f]{64}", "[SECRET]")]);
}

#[test]
fn backup_restore_and_setup() {
    let session = Session::new();
    session.prepare("run walk.toml --target emulated:a100");
    session.run("backup copy.db");
    session.run("backup walk.toml");
    session.run("restore copy.db");
    session.run("setup --host fleet.example --dir keys");
    session.run("setup --host fleet.example --dir keys");
    session.check_with_filters(
        "operations_storage",
        &[(r"replaced-\d{8}T[\d.]{10}", "replaced-[TIME]")],
    );
}
