//! Bisecting kernels along one line of commits.

use serde_json::Value;

use super::first_skipped_step;
use crate::harness::*;

/// Makes sixteen commits that each change the kernel, and tracks the first and the last.
fn sixteen_commits(home: &Home, first_slow: usize, broken: &[usize]) -> Vec<String> {
    let mut commits = Vec::new();
    for number in 0..16 {
        let kernel = if number < first_slow {
            PADDED.into()
        } else {
            unpadded()
        };
        let last_line = if broken.contains(&number) {
            "broken"
        } else {
            "//"
        };
        home.write("walk.ptx", &format!("{kernel}\n{last_line} {number}"));
        commits.push(home.commit());

        if number == 0 {
            home.succeed(TRACK_WALK);
        }
    }
    home.run(TRACK_WALK).expect(0, "Alert 1 (open)");
    commits
}

#[derive(Debug, PartialEq)]
struct CheckoutState {
    status: String,
    reflog: String,
    kernel: String,
}

impl CheckoutState {
    fn of(home: &Home) -> Self {
        Self {
            status: home.git("status --porcelain=v2 --branch"),
            reflog: home.git("reflog"),
            kernel: home.read("walk.ptx"),
        }
    }
}

#[test]
fn a_kernel_is_bisected_on_a_profile_past_broken_commits_and_the_checkout_stays_as_it_is() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, 11, &[7, 8]);
    let culprit = commits[11].as_str();
    home.write("walk.ptx", "work in progress");
    home.write("elsewhere/notes", "");
    home.git("add elsewhere");
    let checkout_before = CheckoutState::of(&home);

    let mut bisect = home.command("bisect 1 --format json");
    bisect.current_dir(home.path("elsewhere"));
    let bisection = run_to_end(&mut bisect).success().json();

    assert_eq!(bisection["commit"], culprit);
    assert_eq!(CheckoutState::of(&home), checkout_before);
    let steps = items(&bisection["steps"]);
    let has_skipped = steps.iter().any(|step| step["verdict"] == "skipped");
    assert!(has_skipped, "{bisection:#}");
    assert!(steps.len() <= 10, "{bisection:#}");
    assert_eq!(home.json("runs")["runs"][0]["cells"], 1);

    let alert = home.json("alerts show 1");
    assert_eq!(alert["bisected_commit"], culprit);
    assert_eq!(alert["events"][1]["event"], "bisected");
    assert_eq!(bisection["after_ns"], alert["cells"][0]["after_ns"]);

    let front_page = Site::of_file(&home).page("/");
    assert_says(front_page, &format!("Bisected to {}.", &culprit[..10]));
    assert_eq!(items(&home.json("history")["history"]).len(), 4);
}

#[test]
fn no_commit_is_blamed_where_broken_ones_hide_it_or_the_range_is_wrong() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, 5, &[5, 6]);

    let bisection = home
        .run_as_json("bisect 1")
        .expect(1, "cannot be measured hide")
        .json();

    assert_eq!(bisection["commit"], Value::Null);
    let mut candidates = items(&bisection["candidates"]).to_vec();
    candidates.sort_by_key(|candidate| commits.iter().position(|commit| commit == candidate));
    assert_eq!(candidates, commits[5..8]);

    home.run("bisect 1 --good HEAD~3")
        .expect(1, "the slowdown does not show");
    home.run("bisect 1 --good HEAD~9")
        .expect(1, "--good names another commit");
    home.run("bisect 1 --good HEAD --bad HEAD~")
        .expect(2, "is no ancestor");
    home.run("bisect 1 --good nowhere")
        .expect(2, "has no revision `nowhere`");
    home.run("bisect 2").expect(2, "there is no alert 2");
    assert_eq!(home.json("alerts show 1")["bisected_commit"], Value::Null);
}

#[test]
fn a_slowdown_in_uncommitted_changes_is_pinned_on_no_commit() {
    let home = home_with_walk();
    // A dirty tree counts only in a project that has had no clean run.
    home.commit_iterations(200);
    home.write("walk.ptx", &with_iterations(PADDED, 201));
    home.track_one_cell();
    home.commit_iterations(210);
    home.write("walk.ptx", &with_iterations(PADDED, 600));
    home.track_regression();

    let bisection = home.json("bisect 1");

    assert_says(
        &bisection["summary"],
        "has other causes than this range too.",
    );
    assert_eq!(home.json("alerts show 1")["bisected_commit"], Value::Null);
}

#[test]
fn the_search_goes_past_a_new_axis_and_a_new_name_of_the_file() {
    let home = home_with_walk();
    home.commit_iterations(200);
    home.track_one_cell();
    let culprit = home.commit_iterations(400);

    home.git("mv walk.toml new.toml");
    let with_new_axis = format!("earlier_axes = {{ tile = 8 }}\n{WALK}tile = [8]");
    home.write("new.toml", &with_new_axis);
    home.commit();
    home.run("run new.toml --target emulated:a100 --track --axis blocks=200")
        .expect(0, "Alert 1 (open)");

    assert_eq!(home.json("bisect 1")["commit"], culprit);
}

#[test]
fn each_benchmark_of_an_alert_can_have_a_commit_of_its_own() {
    let other = WALK
        .replace("walk.ptx", "other.ptx")
        .replacen("\"walk\"", "\"other\"", 1);
    let home = home_with_walk()
        .with("other.ptx", PADDED)
        .with("other.toml", &other);
    let track_both = "run other.toml walk.toml --target emulated:a100 --track --axis blocks=200";
    home.commit();
    home.succeed(track_both);

    let walks_culprit = home.commit_iterations(600);
    home.write("other.ptx", &with_iterations(PADDED, 400));
    let others_culprit = home.commit();
    home.run(track_both).expect(0, "one of 2 cells");

    let of_walk = home.json("bisect 1");
    assert_says(&of_walk["summary"], "--benchmark names one, such as other.");
    let of_other = home.json("bisect 1 --benchmark other");
    assert_eq!(of_other["commit"], others_culprit);
    assert_eq!(home.json("alerts show 1")["bisected_commit"], walks_culprit);
    home.run("bisect 1 --benchmark othr")
        .expect(2, "did you mean `other`?");
}

#[test]
fn a_commit_in_which_the_best_configuration_crashes_is_skipped() {
    let walk = WALK.replace("walk.ptx", "{kind}.ptx");
    let tuned = format!("tuning = ['kind']\n{walk}kind = ['walk', 'b']");
    let home = Home::new()
        .with("walk.toml", &tuned)
        .with("b.ptx", &with_iterations(PADDED, 410));
    home.commit_iterations(200);
    home.track_one_cell();

    home.commit();
    home.write("walk.ptx", &PADDED.replace("ret;", "trap;"));
    home.commit();
    home.commit_iterations(200);
    let culprit = home.commit_iterations(400);
    home.track_regression();

    let bisection = home.json("bisect 1");
    assert_eq!(bisection["commit"], culprit);
    assert_eq!(bisection["steps"][0]["best"], "kind=walk");
    assert_says(&first_skipped_step(&bisection)["reason"], "kind=walk fails");
}

fn most_rounds_of_a_step(bisection: &Value) -> u64 {
    let steps = items(&bisection["steps"]);
    let rounds = steps.iter().filter_map(|step| step["rounds"].as_u64());
    rounds.max().unwrap()
}

#[test]
fn on_the_card_that_was_hit_an_unclear_step_is_measured_more() {
    let home = home_with_walk();
    let coordinator = home.coordinator();
    let card = PretendGpu::start(&coordinator.url, "Real", 2);

    let mut commits = Vec::new();
    for number in 0..16 {
        if number == 6 {
            home.remove_padding();
        }
        // The card knows the slow kernel by its hash, so the commits must differ in their buffers.
        let length = 1024 + number;
        home.write("walk.toml", &WALK.replace("1024", &length.to_string()));
        commits.push(home.commit());

        if number == 0 || number == 15 {
            home.succeed("submit walk.toml --track --wait");
        }
    }
    let sibling = PretendGpu::start(&coordinator.url, "Real", 1);

    card.state().noise = 0.0001;
    let clear = home.json("bisect 1");
    assert_eq!(clear["commit"], commits[6]);
    assert_eq!(most_rounds_of_a_step(&clear), 3);

    card.state().noise = 0.02;
    let noisy = home.json("bisect 1");
    assert_eq!(noisy["commit"], commits[6]);
    assert!(most_rounds_of_a_step(&noisy) >= 12, "{noisy:#}");

    assert_eq!(sibling.state().fresh_processes, 0);
}
