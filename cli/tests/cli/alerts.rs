//! Tracked runs, and the alerts that they raise.

use serde_json::json;

use crate::pretend_gpu::{PADDED, PretendGpu, WALK, home_with_walk, unpadded};
use crate::*;

const EACH_CARD: &str = "name = 'each'\neach_device = true\n[[benchmark]]\nuse = 'walk.toml'";

impl Home {
    /// Gives the open alerts afterwards.
    #[track_caller]
    fn nights(&self, count: usize, matrix: &str) -> Vec<Value> {
        (0..count).for_each(|_| {
            drop(
                self.run(&format!("submit {matrix} --track --wait"))
                    .expect(0, ""),
            )
        });
        self.json("alerts")["alerts"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_quiet(&self, count: usize, matrix: &str) {
        assert_eq!(self.nights(count, matrix), [] as [Value; 0]);
    }

    #[track_caller]
    pub fn only_alert(&self, count: usize, matrix: &str) -> Value {
        let [alert] = self.nights(count, matrix).try_into().unwrap();
        alert
    }
}

#[test]
fn lost_padding_raises_one_alert_that_names_the_commit_the_architectures_and_the_conflicts() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agents = (
        home.agent(&url, "profiles", "--emulate gtx-480,a100"),
        PretendGpu::start(&url, "Real", 1),
    );
    home.commit();
    home.assert_quiet(2, "walk.toml");
    let good = home.commit();
    home.assert_quiet(1, "walk.toml");
    home.write("walk.ptx", &unpadded());
    let bad = home.commit();

    let told = home
        .run("submit walk.toml --track --wait")
        .expect(0, "Alert 1 (open): walk blocks=");
    assert_says(
        told.stderr,
        &format!(
            "Cause: the code, in the commits {}..{}.",
            &good[..10],
            &bad[..10]
        ),
    );
    home.commit();
    let alert = home.only_alert(4, "walk.toml");
    let fields = [
        "cause",
        "confirmed",
        "commit_before",
        "commit_after",
        "cell_count",
    ];
    assert_eq!(
        pick(&json!([alert]), &fields),
        json!([["code", true, good, bad, 6]])
    );
    assert_eq!(alert["targets_hit"].as_array().unwrap().len(), 3);
    assert_eq!(pick(&alert["events"], &["event"]), json!([["raised"]]));
    for words in [
        "Beside the previous revision: 103 µs against",
        "Its twin on emulated:a100",
        "bank conflicts 0 → ",
    ] {
        assert_says(&alert["evidence"], words);
    }
    assert_eq!(
        pick(&home.json("changes")["changes"], &["commit_after"]),
        json!(vec![[&bad]; 6])
    );
    let run = &home.json("runs")["runs"][0];
    assert_eq!(
        (&run["branch"], &run["dirty"]),
        (&json!("main"), &json!(false))
    );

    home.write("walk.ptx", PADDED);
    home.run("submit walk.toml --track --wait")
        .expect(0, "Alert 1 (recovered)");
    assert_eq!(home.json("runs")["runs"][1]["dirty"], true);
    home.assert_quiet(4, "walk.toml");
    home.run("alerts acknowledge 1").expect(1, "has recovered");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_tile_without_padding_hits_the_cards_whose_banks_it_collides_in() {
    let source = include_str!("../../../examples/transpose.cu");
    let home = Home::new().with("transpose.cu", source).with(
        "transpose.toml",
        include_str!("../../../examples/transpose.toml"),
    );
    let night = "run transpose.toml --track --axis n=1024 --target emulated:tesla-c1060,emulated:a100,emulated:h100";
    let good = home.commit();
    home.run(night).expect(0, "");
    home.write("transpose.cu", &source.replace("TILE + PADDING", "TILE"));
    let bad = home.commit();
    home.run(night).expect(
        0,
        "Alert 1 (open): transpose n=1024 T=float variant=padded is",
    );
    let alerts = &home.json("alerts")["alerts"];
    assert_eq!(
        pick(alerts, &["cause", "commit_before", "commit_after"]),
        json!([["code", good, bad]])
    );
    assert_says(&alerts[0]["targets_hit"], "emulated:h100");
    assert_says(&alerts[0]["evidence"], "bank conflicts 0 → ");
}

#[test]
fn a_driver_change_is_one_alert_that_names_both_versions_and_the_model_that_was_spared() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let cards = [("Old", 1), ("Old", 2), ("New", 3)]
        .map(|(model, number)| PretendGpu::start(&url, model, number));
    home.assert_quiet(5, "walk.toml");
    cards
        .iter()
        .zip([1.08, 1.08, 1.0])
        .for_each(|(card, factor)| card.set(factor, &[("driver", "560.28")]));
    let alert = home.only_alert(5, "walk.toml");
    assert_says(
        &alert["summary"],
        "Cause: the environment; the driver went from 550.54 to 560.28.",
    );
    let fields = [
        "cause",
        "confirmed",
        "targets_hit",
        "targets_spared",
        "cell_count",
    ];
    assert_eq!(
        pick(&json!([alert]), &fields),
        json!([["environment", true, ["gpu:old"], ["gpu:new"], 2]])
    );
    assert_says(&alert["evidence"], "another of its model");
    // One for each model and night, and three rounds on each of the two cards.
    assert_eq!(
        cards
            .map(|card| card.condition().fresh_processes)
            .iter()
            .sum::<usize>(),
        2 * 10 + 2 * 3
    );
}

#[test]
fn one_slow_gpu_is_named_and_its_alert_closes_when_it_is_mended() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let cards = [1, 2, 3].map(|number| PretendGpu::start(&url, "Real", number));
    home.assert_quiet(3, "each.toml");
    cards[1].set(1.1, &[("sm_clock_mhz", "1270")]);
    let alert = home.only_alert(6, "each.toml");
    assert_says(&alert["summary"], "Cause: this one GPU, card-2 in node-2.");
    assert_says(
        &alert["evidence"],
        "The SM clock fell from 1400 to 1270 MHz.",
    );
    assert_eq!(
        (&alert["cause"], &alert["cell_count"]),
        (&json!("gpu"), &json!(2))
    );
    assert_eq!(home.json("changes"), json!({"changes": []}));

    home.write("walk.ptx", &unpadded());
    assert_eq!(
        pick(&home.nights(2, "each.toml").into(), &["cause"]),
        json!([["code"], ["gpu"]])
    );
    home.write("walk.ptx", PADDED);
    cards[1].set(1.0, &[("sm_clock_mhz", "1400")]);
    home.assert_quiet(1, "each.toml");
    home.assert_quiet(3, "each.toml");
}

#[test]
fn a_card_that_lags_from_its_first_night_is_reported_and_one_that_is_two_percent_slower_is_not() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let cards = [1, 2, 3].map(|number| PretendGpu::start(&url, "Real", number));
    cards[1].set(1.02, &[]);
    cards[2].set(1.12, &[]);
    assert_says(
        &home.only_alert(1, "each.toml")["summary"],
        "this one GPU, card-3",
    );
    assert_eq!(home.only_alert(5, "each.toml")["cell_count"], 2);
}

#[test]
fn cells_that_move_between_unequal_cards_cause_nothing_and_hide_no_slower_kernel() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "--lease-timeout 2s");
    for (number, factor, nights) in [(1, 1.0, 12), (2, 1.02, 12), (1, 1.0, 4)] {
        let card = PretendGpu::start(&url, "Real", number);
        card.set(factor, &[]);
        home.assert_quiet(nights, "walk.toml");
        drop(card);
        home.until("targets", |fleet| {
            fleet["targets"]
                .as_array()
                .unwrap()
                .iter()
                .all(|target| target["online"] == false)
        });
    }
    assert_eq!(home.json("changes"), json!({"changes": []}));
    let _third = PretendGpu::start(&url, "Real", 3);
    home.write("walk.ptx", &unpadded());
    assert_eq!(home.only_alert(1, "walk.toml")["cause"], "code");
}

#[test]
fn a_spike_is_measured_again_and_forgotten_but_fallen_clocks_are_not() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(3, "walk.toml");
    // The night's two results, and one round of the three.
    card.condition().spikes = vec![1.3; 4];
    home.assert_quiet(1, "walk.toml");
    assert_eq!(
        home.json("runs")["runs"][0]["name"],
        "confirmation of run 4"
    );
    assert_eq!(home.json("results")["run"], 4);
    home.assert_quiet(8, "walk.toml");
    card.set(1.05, &[("sm_clock_mhz", "1330")]);
    assert_says(
        &home.only_alert(1, "walk.toml")["summary"],
        "the SM clock went from 1400 to 1330 MHz.",
    );
}

#[test]
fn a_step_that_drowns_in_the_noise_of_one_night_is_found_after_some() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    card.condition().noise = 0.026;
    let good = home.commit();
    home.assert_quiet(40, "walk.toml");
    // So that no lucky night gives it away.
    card.condition().noise = 0.0;
    home.write("walk.ptx", &unpadded());
    let bad = home.commit();
    home.assert_quiet(1, "walk.toml");
    home.commit();
    let alert = home.only_alert(20, "walk.toml");
    let fields = ["cause", "commit_before", "commit_after", "cell_count"];
    assert_eq!(
        pick(&json!([alert]), &fields),
        json!([["code", good, bad, 2]])
    );
}

#[test]
fn what_cannot_be_measured_again_says_so() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "--confirmation-budget 0");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(3, "walk.toml");
    card.set(1.2, &[]);
    let alert = home.only_alert(1, "walk.toml");
    assert_says(&alert["summary"], "The cause is unknown. Not confirmed");
    assert_eq!(
        alert["evidence"],
        json!(["It could not be measured again: the budget ran out."])
    );
    assert_eq!(alert["confirmed"], false);
}

#[test]
fn an_accepted_level_stays_quiet_and_a_further_step_does_not() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100 --track",
    );
    home.run(night).expect(0, "");
    home.write("walk.ptx", &unpadded());
    assert_eq!(
        home.run("run walk.toml --target emulated:a100")
            .expect(0, "")
            .stderr,
        ""
    );
    home.run(night)
        .expect(0, "Cause: the code, which changed with run 3.");
    assert_eq!(
        home.json("alerts acknowledge 1 --note=<b>mine")["state"],
        "acknowledged"
    );
    let shown = home.run("alerts show 1 --format markdown").stdout;
    assert_says(&shown, "acknowledged by user:");
    assert_says(&shown, r": \<b\>mine");
    assert_eq!(home.json("alerts accept 1")["state"], "accepted");
    assert_eq!(home.run(night).expect(0, "").stderr, "");
    home.write("walk.toml", &WALK.replace("[100]", "[200]"));
    home.run(night).expect(0, "Alert 2 (open)");
    home.json("alerts dismiss 2");
    assert_eq!(home.json("alerts"), json!({"alerts": []}));
    assert_eq!(
        pick(&home.json("alerts --all")["alerts"], &["state"]),
        json!([["dismissed"], ["accepted"]])
    );
    assert_eq!(home.json("alerts reopen 2")["state"], "open");
    home.run("alerts show 9").expect(2, "there is no alert 9");
}

#[test]
fn a_benchmarks_own_threshold_holds() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100 --track",
    );
    home.write(
        "walk.toml",
        &format!("threshold = '90%'\n{WALK}").replace("[100]", "[1000]"),
    );
    home.write("walk.ptx", &unpadded());
    home.run(night).expect(0, "");
    home.write("walk.ptx", &unpadded().replace("%r4, 64", "%r4, 96"));
    assert_eq!(home.run(night).expect(0, "").stderr, "");
    home.write("walk.ptx", &unpadded().replace("%r4, 64", "%r4, 256"));
    home.run(night).expect(0, "Alert 1 (open)");
}

#[test]
fn a_new_emulator_is_no_regression_and_hides_none() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100 --track",
    );
    let as_if_older = |version: u32| {
        home.sql(&format!(
            "UPDATE points SET time_ns = time_ns / 2, source = source || {version}"
        ))
    };
    home.run(night).expect(0, "");
    as_if_older(1);
    assert_eq!(home.run(night).expect(0, "").stderr, "");
    assert_eq!(home.json("changes"), json!({"changes": []}));
    as_if_older(2);
    home.write("walk.ptx", &unpadded());
    home.run(night).expect(0, "Cause: the code");
    assert_says(
        &home.json("alerts show 1")["evidence"],
        "Beside the previous revision",
    );
    as_if_older(3);
    home.sql("UPDATE alert_cells SET before_ns = before_ns / 2, after_ns = after_ns / 2");
    assert_eq!(home.run(night).expect(0, "").stderr, "");
    as_if_older(4);
    home.write("walk.ptx", PADDED);
    home.run(night).expect(0, "Alert 1 (recovered)");
}

#[test]
#[ignore = "needs NVRTC 11.8 and a newer one"]
fn a_slower_kernel_from_the_same_source_is_blamed_on_the_compiler() {
    let source = "extern \"C\" __global__ void walk(unsigned* out) {
        for (int i = 0; i < __CUDACC_VER_MAJOR__ * 100; ++i) atomicAdd(out, i); }";
    let home = Home::new()
        .with("walk.cu", source)
        .with("walk.toml", &WALK.replace(".ptx", ".cu"));
    let night = "run walk.toml --target emulated:a100,emulated:tesla-v100 --track";
    let older = std::env::var("WARPFLEET_NVRTC_11_8").unwrap();
    Process::start(home.command(night).env("WARPFLEET_NVRTC", older))
        .end()
        .expect(0, "");
    home.run(night).expect(
        0,
        "(one of 4 cells on 2 targets). Cause: the environment; the compiler went from NVRTC 11.8 to NVRTC 1",
    );
}

#[test]
fn cells_that_newly_fail_or_are_skipped_raise_one_alert_until_they_run_again() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100,emulated:tesla-c1060 --track",
    );
    home.run(night).expect(0, "");
    home.write("walk.toml", &WALK.replace("length = 1024", "length = 1"));
    home.run(night).expect(
        1,
        "(one of 4 cells on 2 targets). It newly fails: illegal address.",
    );
    assert!(!home.run(night).stderr.contains("Alert"));
    home.write("walk.toml", WALK);
    home.run(night).expect(0, "Alert 1 (recovered)");
    home.write("walk.toml", &WALK.replace("[100]", "[600]"));
    home.run(night)
        .expect(0, "on emulated:tesla-c1060 (one of 2 cells on 1 target). It is newly skipped: block too large.");
}

#[test]
fn a_driver_on_one_card_of_two_is_one_alert_until_that_card_is_mended() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let cards = [1, 2].map(|number| PretendGpu::start(&url, "Real", number));
    home.assert_quiet(4, "each.toml");
    cards[0].set(1.08, &[("driver", "560.28")]);
    home.only_alert(6, "each.toml");
    let alert = home.only_alert(6, "walk.toml");
    assert_eq!(
        pick(&json!([alert]), &["id", "cause", "cell_count"]),
        json!([[1, "environment", 2]])
    );
    assert_eq!(pick(&alert["events"], &["event"]), json!([["raised"]]));

    let export = home.run("history --format csv").stdout;
    let elsewhere = Home::new().with("export.csv", &export);
    elsewhere.json("import export.csv");
    assert_eq!(elsewhere.json("changes"), home.json("changes"));
    cards[0].set(1.0, &[("driver", "550.54")]);
    home.assert_quiet(1, "each.toml");
}

#[test]
fn a_measured_drift_is_one_alert_that_shows_its_whole_size() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(15, "walk.toml --axis blocks=200");
    for night in 1..=30 {
        card.set(1.0 + 0.008 * f64::from(night), &[]);
        home.nights(1, "walk.toml --axis blocks=200");
    }
    let cell = &home.only_alert(8, "walk.toml --axis blocks=200")["cells"][0];
    let growth = cell["after_ns"].as_f64().unwrap() / cell["before_ns"].as_f64().unwrap();
    assert!((1.21..1.25).contains(&growth), "{growth}");
}

#[test]
fn small_emulated_steps_add_up_again_and_again() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:gtx-480 --axis blocks=400 --track",
    );
    let commits = [1000, 1006, 1012, 1018, 1024].map(|steps| {
        home.write(
            "walk.ptx",
            &unpadded().replace("%r4, 64", &format!("%r4, {steps}")),
        );
        let commit = home.commit();
        home.json(night);
        commit
    });
    let ranges = pick(
        &home.json("alerts")["alerts"],
        &["commit_before", "commit_after"],
    );
    assert_eq!(
        ranges,
        json!([[commits[2], commits[4]], [commits[0], commits[2]]])
    );
}

#[test]
fn a_speed_up_that_is_lost_again_on_its_third_night_alerts() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(12, "walk.toml");
    card.set(0.5, &[]);
    home.assert_quiet(2, "walk.toml");
    card.set(0.94, &[]);
    assert_says(&home.only_alert(1, "walk.toml")["summary"], "is 88% slower");
}

#[test]
fn a_neighbour_on_the_gpu_alerts_only_once_it_has_stayed() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(8, "walk.toml");
    card.set(1.5, &[]);
    card.condition().disturbance = Some("another process used the GPU".into());
    home.assert_quiet(2, "walk.toml");
    assert_says(
        &home.only_alert(1, "walk.toml")["evidence"],
        "disturbed: another process used the GPU",
    );
}

#[test]
fn a_review_that_a_restart_cut_short_waits_for_the_card() {
    let home = home_with_walk();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(3, "walk.toml");
    card.condition().spikes = vec![1.3; 2];
    home.assert_quiet(1, "walk.toml");
    drop((coordinator, card));
    home.sql("UPDATE runs SET awaits_review = 1 WHERE id = 4");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(1, "walk.toml");
    assert_eq!(home.json("alerts --all"), json!({"alerts": []}));
}

#[test]
fn the_next_run_tells_of_the_alerts_of_one_whose_process_died() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100 --track",
    );
    home.json(night);
    home.write("walk.ptx", &unpadded());
    home.json("run walk.toml --target emulated:a100");
    home.sql("UPDATE runs SET tracked = 1, awaits_review = 1 WHERE id = 2");
    home.run(night)
        .expect(0, "Cause: the code, which changed with run 2.");
    assert_eq!(home.json("alerts show 1")["cell_count"], 2);
}

#[test]
fn a_source_that_git_does_not_track_makes_the_run_dirty() {
    let home = Home::new().with("walk.toml", WALK);
    home.commit();
    home.write("walk.ptx", PADDED);
    assert_eq!(
        home.json("run walk.toml --target emulated:a100")["dirty"],
        true
    );
}

#[test]
fn a_small_step_alerts_only_if_something_explains_it() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 1);
    home.assert_quiet(12, "walk.toml");
    card.set(1.013, &[]);
    home.assert_quiet(12, "walk.toml");
    assert_eq!(home.json("changes")["changes"].as_array().unwrap().len(), 2);
    card.set(1.013 * 1.013, &[("driver", "560.28")]);
    assert_eq!(home.only_alert(1, "walk.toml")["cause"], "environment");
}
