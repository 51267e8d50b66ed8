//! Tuning axes, along which the fastest configuration stands for all.

use serde_json::json;

use crate::harness::*;

const TRACK: &str =
    "run walk.toml --target emulated:a100,emulated:tesla-c1060 --axis blocks=200 --track";

/// Only the oldest cards get 512 threads, and they cannot run 1,024.
const TUNED_BY_THREADS: &str = "name = 'walk'
source = 'walk.ptx'
kernel = 'walk'
grid = [2000]
block = ['threads']
tuning = 'threads'
args = [{ name = 'out', type = 'u32', length = 1024 }]
axes = { threads = [1024, 512] }
where = 'threads == 1024 || sm_version < 20'";

/// Has `walk.toml`, which is tuned over two kernels. The kernel `b` does twice the work of `a`.
fn home_with_two_kernels() -> Home {
    let walk = WALK.replace("walk.ptx", "{kind}.ptx");
    let tuned = format!("tuning = ['kind']\n{walk}kind = ['a', 'b']");
    Home::new()
        .with("walk.toml", &tuned)
        .with("a.ptx", PADDED)
        .with("b.ptx", &with_iterations(PADDED, 128))
}

#[test]
fn tables_name_each_architectures_winner() {
    let home = home_with_walk().with("walk.toml", TUNED_BY_THREADS);

    let run = home.succeed("run walk.toml --target emulated:a100,emulated:tesla-c1060 --track");

    assert_says(on_one_line(&run.stdout), "best threads best 512 1024");
    assert_eq!(
        pick(&home.json("results")["results"], &["status", "best"]),
        json!([["skipped", false], ["ok", true], ["ok", true]])
    );
    let page = Site::of_file(&home).page("/architectures?benchmark=walk");
    assert_says(page, ">threads=512</a>");
    assert_says(home.run("report --output -").stdout, "threads=1024<br>");

    // A configuration that a card could never run raises no alert while another one runs.
    home.succeed("run walk.toml --target emulated:tesla-c1060 --track");
    assert_eq!(home.json("alerts --all")["alerts"], json!([]));

    let misspelt = TUNED_BY_THREADS.replace("tuning = 'threads'", "tuning = 'thread'");
    home.write("walk.toml", &misspelt);
    home.run("check walk.toml")
        .expect(2, "did you mean `threads`?");
}

#[test]
fn history_alerts_compare_and_bisect_follow_the_best_and_name_it() {
    let home = home_with_two_kernels();
    let a = json!({"kind": "a"});
    let b = json!({"kind": "b"});
    home.commit();
    home.succeed(TRACK);

    // The loser gets slower, which changes nothing.
    home.write("b.ptx", &with_iterations(PADDED, 192));
    home.commit();
    assert_eq!(home.succeed(TRACK).stderr, "");
    assert_eq!(home.json("compare 1 2")["verdicts"]["same"], 2);

    // The winner gets slower than the loser.
    home.write("a.ptx", &unpadded());
    let culprit = home.commit();
    home.commit();
    home.run(TRACK)
        .expect(0, "Alert 1 (open): walk blocks=200 at its best (kind=b) is");

    let alert = home.json("alerts show 1");
    assert_eq!(
        pick(&alert["cells"], &["axes", "best_before", "best_after"]),
        json!([[{"blocks": 200}, a, b], [{"blocks": 200}, a, b]])
    );
    assert_says(
        &alert["evidence"],
        "The best configuration was kind=a, and is now kind=b.",
    );

    let history = &home.json("history --target emulated:a100")["history"];
    assert_eq!(pick(history, &["best"]), json!([[a], [a], [b]]));

    let compared = home
        .run_as_json("compare 2 3")
        .expect(3, "2 of 2 cells")
        .json();
    assert_eq!(
        pick(&compared["cells"], &["best_before", "best_after"]),
        json!([[a, b], [a, b]])
    );
    let markdown = home.run("compare 2 3 --format markdown").stdout;
    assert_says(markdown, "best kind=a → kind=b");

    assert_eq!(home.json("bisect 1")["commit"], culprit);
    let page = Site::of_file(&home).page("/alerts/1");
    assert_says(page, "--axis blocks=200</code>");
    home.run(&format!("{TRACK} --axis KIND=b"))
        .expect(2, "a tracked run cannot set the tuning axis `kind`");
}

#[test]
fn a_configuration_that_newly_fails_is_news_even_if_it_never_won() {
    let home = home_with_two_kernels();
    let sound_kernel = home.read("b.ptx");
    home.succeed(TRACK);

    home.write("b.ptx", &sound_kernel.replace("ret;", "trap;"));
    home.run(TRACK)
        .expect(1, "Alert 1 (open): walk blocks=200 kind=b has no result");
    home.run("compare 1 2").expect(1, "2 cells newly failed");

    home.write("b.ptx", &sound_kernel);
    home.run(TRACK).expect(0, "Alert 1 (recovered)");
}

#[test]
fn a_winner_that_loses_by_bad_luck_raises_no_alert() {
    let home = home_with_two_kernels().with("b.ptx", &unpadded());
    let coordinator = home.coordinator();
    let card = PretendGpu::start(&coordinator.url, "Real", 1);
    let matrix = "walk.toml --axis blocks=200";
    home.assert_no_alert_after(3, matrix);

    card.state().spikes = vec![1.5];
    home.assert_no_alert_after(1, matrix);
    let newest_run = &home.json("runs")["runs"][0];
    assert_eq!(newest_run["name"], "confirmation of run 4");
    let fourth_night = &home.json("history")["history"][3];
    assert_eq!(fourth_night["best"], json!({"kind": "b"}));

    home.write("a.ptx", &unpadded());
    assert_eq!(home.only_alert_after(1, matrix)["cause"], "code");
}
