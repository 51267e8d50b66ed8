//! An alert names its cause: the code, the environment or one GPU.

use serde_json::json;

use crate::harness::*;

const EACH_CARD: &str = "name = 'each'\neach_device = true\n[[benchmark]]\nuse = 'walk.toml'";

#[test]
fn lost_padding_raises_one_alert_that_names_the_commit_the_architectures_and_the_conflicts() {
    let home = home_with_walk();
    let coordinator = home.coordinator();
    let _profiles = home.agent(&coordinator.url, "profiles", "--emulate gtx-480,a100");
    let _card = PretendGpu::start(&coordinator.url, "Real", 1);
    home.commit();
    home.assert_no_alert_after(2, "walk.toml");
    let good = home.commit();
    home.assert_no_alert_after(1, "walk.toml");

    home.remove_padding();
    let bad = home.commit();
    let cause = format!(
        "Cause: the code, in the commits {}..{}.",
        &good[..10],
        &bad[..10]
    );
    home.run("submit walk.toml --track --wait")
        .expect(0, "Alert 1 (open): walk blocks=")
        .expect(0, &cause);

    home.commit();
    let alert = home.only_alert_after(4, "walk.toml");
    assert_eq!(alert["cause"], "code");
    assert_eq!(alert["confirmed"], true);
    assert_eq!(alert["commit_before"], good);
    assert_eq!(alert["commit_after"], bad);
    assert_eq!(alert["cell_count"], 6);
    assert_eq!(items(&alert["targets_hit"]).len(), 3);
    assert_eq!(pick(&alert["events"], &["event"]), json!([["raised"]]));

    let evidence = &alert["evidence"];
    assert_says(evidence, "Beside the previous revision: 103 µs against");
    assert_says(evidence, "Its twin on emulated:a100");
    assert_says(evidence, "bank conflicts 0 → ");

    let changes = &home.json("changes")["changes"];
    assert_eq!(pick(changes, &["commit_after"]), json!(vec![[&bad]; 6]));
    let newest_run = &home.json("runs")["runs"][0];
    assert_eq!(newest_run["branch"], "main");
    assert_eq!(newest_run["dirty"], false);

    home.restore_padding();
    home.commit();
    home.run("submit walk.toml --track --wait")
        .expect(0, "Alert 1 (recovered)")
        .expect(0, "slower on gpu:real, and has recovered");
    let recovered = home.json("alerts show 1");
    assert_eq!(recovered["targets_hit"], json!([]));
    assert_eq!(items(&recovered["targets_recovered"]).len(), 3);
    home.assert_no_alert_after(4, "walk.toml");
    home.run("alerts acknowledge 1").expect(1, "has recovered");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_tile_without_padding_hits_the_cards_whose_banks_it_collides_in() {
    let home = Home::new()
        .with("transpose.cu", TRANSPOSE_SOURCE)
        .with("transpose.toml", TRANSPOSE_BENCHMARK);
    let night = "run transpose.toml --track --axis n=1024 \
                 --target emulated:tesla-c1060,emulated:a100,emulated:h100";
    let good = home.commit();
    home.succeed(night);

    home.write(
        "transpose.cu",
        &TRANSPOSE_SOURCE.replace("TILE + PADDING", "TILE"),
    );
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
#[ignore = "needs NVRTC 11.8 and a newer one"]
fn a_slower_kernel_from_the_same_source_is_blamed_on_the_compiler() {
    let source = "extern \"C\" __global__ void walk(unsigned* out) {
        for (int i = 0; i < __CUDACC_VER_MAJOR__ * 100; ++i) atomicAdd(out, i); }";
    let home = Home::new()
        .with("walk.cu", source)
        .with("walk.toml", &WALK.replace(".ptx", ".cu"));
    let night = "run walk.toml --target emulated:a100,emulated:tesla-v100 --track";
    let older_nvrtc = std::env::var("WARPFLEET_NVRTC_11_8").unwrap();
    run_to_end(home.command(night).env("WARPFLEET_NVRTC", older_nvrtc)).success();

    let cause = "(one of 4 cells on 2 targets). \
                 Cause: the environment; the compiler went from NVRTC 11.8 to NVRTC 1";
    home.run(night).expect(0, cause);
}

#[test]
fn a_driver_change_is_one_alert_that_names_both_versions_and_the_model_that_was_spared() {
    let home = home_with_walk();
    let coordinator = home.coordinator();
    let cards = [
        PretendGpu::start(&coordinator.url, "Old", 1),
        PretendGpu::start(&coordinator.url, "Old", 2),
        PretendGpu::start(&coordinator.url, "New", 3),
    ];
    home.assert_no_alert_after(5, "walk.toml");

    for card in &cards {
        card.set_fact("driver", "560.28");
    }
    cards[0].state().slowdown = 1.08;
    cards[1].state().slowdown = 1.08;

    let alert = home.only_alert_after(5, "walk.toml");
    assert_says(
        &alert["summary"],
        "Cause: the environment; the driver went from 550.54 to 560.28.",
    );
    assert_eq!(alert["cause"], "environment");
    assert_eq!(alert["confirmed"], true);
    assert_eq!(alert["targets_hit"], json!(["gpu:old"]));
    assert_eq!(alert["targets_spared"], json!(["gpu:new"]));
    assert_eq!(alert["cell_count"], 2);
    assert_says(&alert["evidence"], "another of its model");

    // Each model gets a fresh process each night, and the confirmation takes three rounds on each
    // of the two cards.
    assert_eq!(total_fresh_processes(&cards), 2 * 10 + 2 * 3);
}

#[test]
fn a_driver_on_one_card_of_two_is_one_alert_until_that_card_is_mended() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let coordinator = home.coordinator();
    let cards = [1, 2].map(|number| PretendGpu::start(&coordinator.url, "Real", number));
    home.assert_no_alert_after(4, "each.toml");

    cards[0].state().slowdown = 1.08;
    cards[0].set_fact("driver", "560.28");
    home.only_alert_after(6, "each.toml");
    let alert = home.only_alert_after(6, "walk.toml");
    assert_eq!(alert["id"], 1);
    assert_eq!(alert["cause"], "environment");
    assert_eq!(alert["cell_count"], 2);
    assert_eq!(pick(&alert["events"], &["event"]), json!([["raised"]]));

    let export = home.run("history --format csv").stdout;
    let elsewhere = Home::new().with("export.csv", &export);
    elsewhere.json("import export.csv");
    assert_eq!(elsewhere.json("changes"), json!({"changes": []}));
    let changes = pick(&home.json("changes")["changes"], &["cause", "alert"]);
    assert_eq!(changes, json!([["environment", 1], ["environment", 1]]));

    cards[0].state().slowdown = 1.0;
    cards[0].set_fact("driver", "550.54");
    home.assert_no_alert_after(1, "each.toml");
}

#[test]
fn one_slow_gpu_is_named_and_its_alert_closes_when_it_is_mended() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let coordinator = home.coordinator();
    let cards = [1, 2, 3].map(|number| PretendGpu::start(&coordinator.url, "Real", number));
    home.assert_no_alert_after(3, "each.toml");

    cards[1].state().slowdown = 1.1;
    cards[1].set_fact("sm_clock_mhz", "1270");
    let alert = home.only_alert_after(6, "each.toml");
    assert_says(&alert["summary"], "Cause: this one GPU, card-2 in node-2.");
    assert_says(
        &alert["evidence"],
        "The SM clock fell from 1400 to 1270 MHz.",
    );
    assert_eq!(alert["cause"], "gpu");
    assert_eq!(alert["cell_count"], 2);
    let changes = pick(&home.json("changes")["changes"], &["cause", "alert"]);
    assert_eq!(changes, json!([["gpu", 1], ["gpu", 1]]));

    home.remove_padding();
    let alerts = home.alerts_after(2, "each.toml");
    assert_eq!(pick(&alerts, &["cause"]), json!([["code"], ["gpu"]]));

    home.restore_padding();
    cards[1].state().slowdown = 1.0;
    cards[1].set_fact("sm_clock_mhz", "1400");
    home.assert_no_alert_after(1, "each.toml");
    home.assert_no_alert_after(3, "each.toml");
}

#[test]
fn a_card_that_lags_from_its_first_night_is_reported_and_one_that_is_two_percent_slower_is_not() {
    let home = home_with_walk().with("each.toml", EACH_CARD);
    let coordinator = home.coordinator();
    let cards = [1, 2, 3].map(|number| PretendGpu::start(&coordinator.url, "Real", number));
    cards[1].state().slowdown = 1.02;
    cards[2].state().slowdown = 1.12;

    let alert = home.only_alert_after(1, "each.toml");
    assert_says(&alert["summary"], "this one GPU, card-3");
    assert_eq!(home.only_alert_after(5, "each.toml")["cell_count"], 2);
}

#[test]
fn a_source_that_git_does_not_track_makes_the_run_dirty() {
    let home = Home::new().with("walk.toml", WALK);
    home.commit();
    home.write("walk.ptx", PADDED);

    let run = home.json("run walk.toml --target emulated:a100");
    assert_eq!(run["dirty"], true);
    home.run(TRACK_WALK)
        .expect(0, "walk.ptx has uncommitted changes.");
}
