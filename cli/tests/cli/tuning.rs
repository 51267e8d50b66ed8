//! Tuning axes: the fastest configuration stands for all.

use serde_json::json;

use crate::dashboard::Site;
use crate::pretend_gpu::{PADDED, PretendGpu, WALK, unpadded};
use crate::*;

const TRACK: &str =
    "run walk.toml --target emulated:a100,emulated:tesla-c1060 --axis blocks=200 --track";

/// The kernel `a` is the faster, and `b` does twice its work.
fn home() -> Home {
    let file = format!(
        "tuning = ['kind']\n{}kind = ['a', 'b']",
        WALK.replace("walk.ptx", "{kind}.ptx")
    );
    Home::new()
        .with("walk.toml", &file)
        .with("a.ptx", PADDED)
        .with("b.ptx", &PADDED.replace("%r4, 64", "%r4, 128"))
}

#[test]
fn tables_name_each_architectures_winner() {
    let text = "name = 'walk'\nsource = 'walk.ptx'\nkernel = 'walk'\ngrid = [2000]\nblock = ['threads']\ntuning = 'threads'
                args = [{ name = 'out', type = 'u32', length = 1024 }]\naxes = { threads = [1024, 512] }\nwhere = 'threads == 1024 || sm_version < 20'";
    let home = Home::new().with("walk.ptx", PADDED).with("walk.toml", text);
    let table = home
        .run("run walk.toml --target emulated:a100,emulated:tesla-c1060 --track")
        .expect(0, "")
        .stdout;
    assert_says(
        Vec::from_iter(table.split_whitespace()).join(" "),
        "best threads best 512 1024",
    );
    assert_eq!(
        pick(&home.json("results")["results"], &["status", "best"]),
        json!([["skipped", false], ["ok", true], ["ok", true]])
    );
    assert_says(
        Site::of_file(&home, "").page("/architectures?benchmark=walk"),
        ">threads=512</a>",
    );
    assert_says(home.run("report --output -").stdout, "threads=1024<br>");
    // What a card could never run is no loss beside one that it can.
    home.run("run walk.toml --target emulated:tesla-c1060 --track")
        .expect(0, "");
    assert_eq!(home.json("alerts --all")["alerts"], json!([]));
    home.write(
        "walk.toml",
        &text.replace("tuning = 'threads'", "tuning = 'thread'"),
    );
    home.run("check walk.toml")
        .expect(2, "did you mean `threads`?");
}

#[test]
fn history_alerts_compare_and_bisect_follow_the_best_and_name_it() {
    let home = home();
    home.commit();
    home.run(TRACK).expect(0, "");
    home.write("b.ptx", &PADDED.replace("%r4, 64", "%r4, 192"));
    home.commit();
    assert_eq!(home.run(TRACK).expect(0, "").stderr, "");
    assert_eq!(home.json("compare 1 2")["verdicts"]["same"], 2);

    home.write("a.ptx", &unpadded());
    let (guilty, _) = (home.commit(), home.commit());
    home.run(TRACK)
        .expect(0, "Alert 1 (open): walk blocks=200 at its best (kind=b) is");
    let (a, b, alert) = (
        json!({"kind": "a"}),
        json!({"kind": "b"}),
        home.json("alerts show 1"),
    );
    assert_eq!(
        pick(&alert["cells"], &["axes", "best_before", "best_after"]),
        json!(vec![json!([{"blocks": 200}, a, b]); 2])
    );
    assert_says(
        &alert["evidence"],
        "The best configuration was kind=a, and is now kind=b.",
    );
    assert_eq!(
        pick(
            &home.json("history --target emulated:a100")["history"],
            &["best"]
        ),
        json!([[a], [a], [b]])
    );
    let compared = home
        .run("compare 2 3 --format json")
        .expect(3, "2 of 2 cells")
        .json();
    assert_eq!(
        pick(&compared["cells"], &["best_before", "best_after"]),
        json!([[a, b], [a, b]])
    );
    assert_says(
        home.run("compare 2 3 --format markdown").stdout,
        "best kind=a → kind=b",
    );
    assert_eq!(home.json("bisect 1")["commit"], guilty);
    assert_says(
        Site::of_file(&home, "").page("/alerts/1"),
        "--axis blocks=200</code>",
    );
    home.run(&format!("{TRACK} --axis KIND=b"))
        .expect(2, "a tracked run cannot set the tuning axis `kind`");
}

#[test]
fn a_configuration_that_newly_fails_is_news_even_if_it_never_won() {
    let home = home();
    let sound = std::fs::read_to_string(home.path("b.ptx")).unwrap();
    home.run(TRACK).expect(0, "");
    home.write("b.ptx", &sound.replace("ret;", "trap;"));
    home.run(TRACK)
        .expect(1, "Alert 1 (open): walk blocks=200 kind=b has no result");
    home.run("compare 1 2").expect(1, "2 cells newly failed");
    home.write("b.ptx", &sound);
    home.run(TRACK).expect(0, "Alert 1 (recovered)");
}

#[test]
fn a_winner_that_loses_by_bad_luck_raises_no_alert() {
    let home = home().with("b.ptx", &unpadded());
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let (card, matrix) = (
        PretendGpu::start(&url, "Real", 1),
        "walk.toml --axis blocks=200",
    );
    home.assert_quiet(3, matrix);
    card.condition().spikes = vec![1.5];
    home.assert_quiet(1, matrix);
    assert_eq!(
        home.json("runs")["runs"][0]["name"],
        "confirmation of run 4"
    );
    assert_eq!(
        home.json("history")["history"][3]["best"],
        json!({"kind": "b"})
    );

    home.write("a.ptx", &unpadded());
    assert_eq!(home.only_alert(1, matrix)["cause"], "code");
}
