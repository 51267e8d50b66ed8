//! Measured results on a fleet, the alerts that they raise, and the alerts' triage.

use crate::harness::fleet::{Fleet, TroubledFleet};
use crate::harness::session::Session;

#[test]
fn measured_results_and_rows_of_programs() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let gpu = fleet.add_gpu("test-gpu", 1);

    session.run("submit walk.toml suite.toml --wait --key first");
    session.run_in_every_format("results");
    session.run(
        "results --show results_per_clock_and_sm,percent_of_peak_bandwidth,registers,instructions",
    );
    session.run("submit walk.toml suite.toml --key first");
    session.run("submit walk.toml --key first");

    gpu.card().slowdown = 1.25;
    gpu.card().disturbance = Some("another process used the GPU");
    gpu.card().program_crashes = true;
    session.run("submit walk.toml suite.toml --wait --axis blocks=200");
    session.run("results --format json");
    session.run("results --format markdown");
    session.run("compare 1 2");
    session.run("compare 1 2 --format json");
    session.check("alerts_measured_results");
}

#[test]
fn a_slower_kernel_and_a_failing_row() {
    let session = Session::new();
    let troubled = TroubledFleet::start(&session);
    session.run("runs");
    session.run("results 4");
    session.run("results 5");
    session.run_in_every_format("compare 3 4 --axis blocks=200");
    session.run_in_every_format("alerts");
    session.run("alerts show 1");
    session.run("alerts show 1 --format markdown");
    session.run("alerts show 2");
    session.run("changes");
    session.run_in_every_format("history walk --target gpu:test-gpu --axis blocks=200");
    session.run("history suite");

    session.run("alerts acknowledge 1 --note 'Looking into it.'");
    session.run("alerts acknowledge 1");
    session.run("alerts accept 1");
    session.run("alerts dismiss 2 --note Known --format json");
    session.run("alerts");
    session.run("alerts reopen 1");
    session.run("alerts reopen 2");
    session.run("bisect 1");
    session.run("bisect 2");

    troubled.other_gpu.card().scan_fails = false;
    session.restore_padding();
    session.commit("Pad the tile again");
    session.run("submit nightly.toml --track --wait");
    session.run("alerts --all");
    session.run("alerts show 2");
    session.run("alerts acknowledge 1");
    session.check("alerts_code");
}

#[test]
fn a_new_driver() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "");
    let hit = fleet.add_gpu("test-gpu", 1);
    let spared = fleet.add_gpu("other-gpu", 2);
    track_good_nights(&session, "walk.toml");

    hit.card().slowdown = 1.125;
    hit.card().driver = "560.28";
    spared.card().driver = "560.28";
    track_bad_night(&session, "walk.toml");
    session.check("alerts_environment");
}

#[test]
fn one_slow_card() {
    let session = Session::new();
    session.write(
        "each.toml",
        "each_device = true\n[[benchmark]]\nuse = 'walk.toml'",
    );
    let fleet = Fleet::start(&session, "");
    let _sibling = fleet.add_gpu("test-gpu", 1);
    let slow = fleet.add_gpu("test-gpu", 2);
    track_good_nights(&session, "each.toml");

    slow.card().slowdown = 1.125;
    slow.card().clock_mhz = 1250;
    track_bad_night(&session, "each.toml");
    session.date_points_alike(4);
    session.run("changes");
    session.check("alerts_gpu");
}

#[test]
fn a_slowdown_that_cannot_be_confirmed() {
    let session = Session::new();
    let fleet = Fleet::start(&session, "--confirmation-budget 0");
    let gpu = fleet.add_gpu("test-gpu", 1);
    track_good_nights(&session, "walk.toml");

    gpu.card().slowdown = 1.25;
    track_bad_night(&session, "walk.toml");
    session.check("alerts_unconfirmed");
}

fn track_good_nights(session: &Session, file: &str) {
    for _ in 0..3 {
        session.prepare(&format!("submit {file} --track --wait"));
    }
}

fn track_bad_night(session: &Session, file: &str) {
    session.run(&format!("submit {file} --track --wait"));
    session.run("alerts show 1");
    session.run("alerts show 1 --format json");
}
