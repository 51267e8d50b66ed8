//! `compare`, in its three forms.

use serde_json::json;

use crate::pretend_gpu::{PretendGpu, WALK, home_with_walk, unpadded};
use crate::*;

const RUN: &str = "run walk.toml --target emulated:a100";

#[test]
fn two_runs_are_compared_cell_by_cell_and_a_regression_exits_with_3() {
    let home = home_with_walk();
    home.json(RUN);
    home.write("walk.ptx", &unpadded());
    home.json(&format!("{RUN} --axis blocks=400,800"));
    let slower = home
        .run("compare 1 2 --format json")
        .expect(3, "1 of 1 cell got slower")
        .json();
    assert_eq!(
        pick(&slower["cells"], &["verdict", "axes"])[0],
        json!(["slower", {"blocks": 400}])
    );
    assert_eq!(
        pick(&slower["cells"], &["verdict"]),
        json!([["slower"], ["added"], ["removed"]])
    );
    // 400 blocks of three whole warps and one of four threads, each with 128 accesses.
    assert_eq!(
        slower["cells"][0]["moved"]["shared_bank_conflicts"],
        json!([0, 400 * 128 * (3 * 31 + 3)])
    );
    assert_says(
        home.run("compare 2 1").expect(0, "").stdout,
        "Compared 1 cell of run 1 with run 2: 1 faster",
    );
    assert_eq!(home.json("compare 1 1")["verdicts"]["same"], 2);
    home.run("compare 1 2 --axis blocks=200")
        .expect(1, "nothing was compared");
    home.run("compare 1").expect(2, "name two runs");
    home.run("compare 1 7").expect(2, "there is no run 7");
    home.run("compare 1 2 --threshold 5")
        .expect(2, "write a percentage");
}

#[test]
fn a_cell_that_newly_fails_or_is_newly_skipped_fails_the_comparison() {
    let (home, run) = (
        home_with_walk(),
        "run walk.toml --target emulated:tesla-c1060,emulated:a100",
    );
    home.json(run);
    home.write("walk.toml", &WALK.replace("[100]", "[600]"));
    home.json(run);
    assert_says(
        home.run("compare 1 2")
            .expect(1, "2 cells newly failed or got skipped")
            .stdout,
        "newly skipped",
    );
    home.write("walk.toml", &WALK.replace("length = 1024", "length = 1"));
    home.run(run).expect(1, "");
    home.run("compare 1 3 --junit out.xml")
        .expect(1, "4 cells newly failed");
    assert_eq!(
        std::fs::read_to_string(home.path("out.xml"))
            .unwrap()
            .matches("<error message=\"newly fails")
            .count(),
        4
    );
}

#[test]
fn two_targets_or_axis_values_of_one_run_are_compared() {
    let home = Home::new();
    home.json(&format!(
        "run {QUICK} --target emulated:gtx-480,emulated:h100"
    ));
    assert_eq!(
        home.run("compare 1 --between degree=1,32 --format json")
            .expect(3, "")
            .json()["verdicts"]["slower"],
        2
    );
    let across =
        home.run("compare 1 --between target=emulated:gtx-480,emulated:h100 --axis degree=32 --format json").json();
    assert_eq!(
        pick(&across["cells"], &["baseline_target", "target"]),
        json!([["emulated:gtx-480", "emulated:h100"]])
    );
    home.run("compare 1 --between degree=1,2")
        .expect(2, "run 1 has no cell with degree=2");
    home.run("compare 1 --between target=emulated:*,emulated:h100")
        .expect(2, "several results");
}

#[test]
fn the_working_tree_is_compared_with_a_revision_and_left_alone() {
    let home = home_with_walk().with(
        "walk.toml",
        &WALK.replace("blocks = [200, 400]", "blocks = [200]\nnote = ['<b>|&']"),
    );
    let compare = "compare walk.toml --target emulated:a100 --against";
    home.run(&format!("{compare} HEAD"))
        .expect(2, "in a git checkout");
    let commit = home.commit();
    assert_eq!(home.json(&format!("{compare} main"))["verdicts"]["same"], 1);
    home.write("walk.ptx", &unpadded());
    let status = home.git("status --porcelain");

    let markdown = home
        .run(&format!(
            "{compare} HEAD --format markdown --junit warpfleet/out.xml"
        ))
        .expect(3, "")
        .stdout;
    assert_says(
        &markdown,
        &format!(
            "**Compared 1 cell of the working tree with HEAD ({}): 1 slower.**",
            &commit[..10]
        ),
    );
    assert_says(
        &markdown,
        r"| slower | walk blocks=200 note=\<b\>\|\& | emulated:a100 |",
    );
    let junit = std::fs::read_to_string(home.path("warpfleet/out.xml")).unwrap();
    assert_says(&junit, "name=\"walk blocks=200 note=&lt;b&gt;|&amp;\"");
    assert_says(&junit, "<failure message=\"slower, +");
    assert_eq!(home.git("status --porcelain"), status);

    home.run(&format!("{compare} nowhere"))
        .expect(2, "git knows no revision `nowhere`");
    let in_a_hook = Process::start(
        home.command(&format!("{compare} HEAD"))
            .env("GIT_DIR", "elsewhere"),
    )
    .end();
    in_a_hook.expect(3, "got slower");
    home.write(
        "walk.toml",
        &WALK.replace("walk.ptx", home.path("walk.ptx").to_str().unwrap()),
    );
    home.commit();
    home.run(&format!("{compare} HEAD"))
        .expect(2, "walk.ptx would be read from the working tree");
    home.write("walk.toml", WALK);
    home.commit();
    home.write("new.toml", WALK);
    home.run("compare new.toml --against HEAD")
        .expect(1, "none of these files exists at HEAD");
    home.git("rm --cached --force walk.ptx");
    home.git("commit --message gone");
    home.run(&format!("{compare} HEAD"))
        .expect(2, "at HEAD: walk.toml");
}

#[test]
fn on_a_fleet_the_revisions_are_interleaved_on_one_card() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let cards = [1, 2].map(|number| PretendGpu::start(&url, "Real", number));
    cards[1].set(1.1, &[]);
    home.commit();
    home.write("walk.ptx", &unpadded());
    let compared = home
        .run(&format!(
            "compare walk.toml --against HEAD --coordinator {url} --format json"
        ))
        .expect(3, "")
        .json();
    assert_eq!(
        pick(&compared["cells"], &["verdict", "rounds"]),
        json!([["slower", 10], ["slower", 10]])
    );
    let [low, high] =
        ["change_low", "change_high"].map(|bound| compared["cells"][0][bound].as_f64().unwrap());
    assert!(
        0.025 < low && low < 0.03 && 0.03 < high && high < 0.035,
        "{low} {high}"
    );
    assert_eq!(
        cards
            .iter()
            .map(|card| card.condition().fresh_processes)
            .sum::<usize>(),
        2 + 10
    );
}
