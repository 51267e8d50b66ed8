//! From an alert to its commit.

use serde_json::json;

use crate::dashboard::Site;
use crate::pretend_gpu::{PADDED, PretendGpu, WALK, home_with_walk, unpadded};
use crate::programs::{HERE, OFFER};
use crate::*;

const TRACK: &str = "run walk.toml --target emulated:a100 --track";

/// Sixteen commits of which each changes the kernel, with a tracked run of the first and one of the last.
fn sixteen_commits(home: &Home, track: &str, first_slow: usize, broken: &[usize]) -> Vec<String> {
    let commit = |number| {
        let kernel = if number < first_slow {
            PADDED.into()
        } else {
            unpadded()
        };
        home.write(
            "walk.ptx",
            &format!(
                "{kernel}\n{} {number}",
                if broken.contains(&number) {
                    "broken"
                } else {
                    "//"
                }
            ),
        );
        let commit = home.commit();
        if number % 15 == 0 {
            home.run(track)
                .expect(0, if number == 0 { "" } else { "Alert 1 (open)" });
        }
        commit
    };
    (0..16).map(commit).collect()
}

fn verdicts<'a>(found: &'a Value, wanted: &str) -> Vec<&'a Value> {
    found["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["verdict"] == wanted)
        .collect()
}

#[test]
fn a_kernel_is_bisected_on_a_profile_past_broken_commits_and_the_checkout_stays_as_it_is() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, TRACK, 11, &[7, 8]);
    home.write("walk.ptx", "work in progress");
    home.write("elsewhere/notes", "");
    home.git("add elsewhere");
    let state = || {
        (
            home.git("status --porcelain=v2 --branch"),
            home.git("reflog"),
            std::fs::read(home.path("walk.ptx")).unwrap(),
        )
    };
    let before = state();

    let found = Process::start(
        home.command("bisect 1 --format json")
            .current_dir(home.path("elsewhere")),
    )
    .end()
    .expect(0, "")
    .json();
    assert_eq!((&found["commit"], state()), (&json!(commits[11]), before));
    assert!(
        !verdicts(&found, "skipped").is_empty() && found["steps"].as_array().unwrap().len() <= 8,
        "{found:#}"
    );
    assert_eq!(home.json("runs")["runs"][0]["cells"], 1);
    let alert = home.json("alerts show 1");
    assert_eq!(
        (&alert["bisected_commit"], &alert["events"][1]["event"]),
        (&json!(commits[11]), &json!("bisected"))
    );
    assert_eq!(found["after_ns"], alert["cells"][0]["after_ns"]);
    assert_says(
        Site::of_file(&home, "").page("/"),
        &format!("Bisected to {}.", &commits[11][..10]),
    );
    assert_eq!(home.json("history")["history"].as_array().unwrap().len(), 4);
}

#[test]
fn no_commit_is_blamed_where_broken_ones_hide_it_or_the_range_is_wrong() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, TRACK, 5, &[5, 6]);
    let found = home
        .run("bisect 1 --format json")
        .expect(1, "cannot be measured hide")
        .json();
    let mut candidates: Vec<String> = serde_json::from_value(found["candidates"].clone()).unwrap();
    candidates.sort_by_key(|candidate| commits.iter().position(|commit| commit == candidate));
    assert_eq!(
        (&found["commit"], &candidates[..]),
        (&Value::Null, &commits[5..8])
    );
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
fn the_search_goes_into_a_merged_branch() {
    let home = home_with_walk();
    home.commit();
    home.run(TRACK).expect(0, "");
    home.git("switch --create side");
    home.commit();
    home.write("walk.ptx", &unpadded());
    let (guilty, _) = (home.commit(), home.commit());
    home.git("switch main");
    home.write("walk.toml", &format!("description = 'meanwhile'\n{WALK}"));
    home.commit();
    home.git("merge --no-edit side");
    home.run(TRACK).expect(0, "Alert 1 (open)");
    assert_eq!(home.json("bisect 1")["commit"], guilty);
}

impl Home {
    /// Commits a kernel whose loop has so many turns.
    fn commit_turns(&self, turns: u32) -> String {
        self.write("walk.ptx", &with_turns(turns));
        self.commit()
    }

    fn track(&self, said: &str) {
        self.run(&format!("{TRACK} --axis blocks=200"))
            .expect(0, said);
    }
}

fn with_turns(turns: u32) -> String {
    PADDED.replace("%r4, 64", &format!("%r4, {turns}"))
}

#[test]
fn a_branch_that_lacks_an_earlier_speed_up_is_not_blamed_for_that() {
    let home = home_with_walk();
    home.commit_turns(400);
    home.git("switch --create side");
    (0..6).for_each(|_| drop(home.commit()));
    home.git("switch main");
    home.commit_turns(200);
    home.track("");
    home.git("merge --no-edit side");
    let guilty = home.commit_turns(300);
    home.track("Alert 1 (open)");
    assert_eq!(home.json("bisect 1")["commit"], guilty);
}

#[test]
fn a_branch_is_searched_past_broken_commits_around_its_merge_or_else_the_answer_owns_up() {
    for is_slow_on_the_branch in [true, false] {
        let home = home_with_walk();
        home.commit_turns(200);
        home.track("");
        home.git("switch --create side");
        let on_the_branch = home.commit_turns(if is_slow_on_the_branch { 400 } else { 200 });
        for branch in ["side", "main"] {
            home.git(&format!("switch {branch}"));
            home.write("walk.ptx", branch);
            home.commit();
        }
        home.git("merge --no-commit --strategy ours side");
        home.commit_turns(400);
        home.track("Alert 1 (open)");
        let found = home
            .run("bisect 1 --format json")
            .expect(i32::from(!is_slow_on_the_branch), "")
            .json();
        match is_slow_on_the_branch {
            true => assert_eq!(found["commit"], on_the_branch),
            false => assert_says(&found["summary"], "A merge stands for its branch too"),
        }
    }
}

#[test]
fn a_submodule_that_has_moved_is_in_the_commits_before() {
    let (library, home) = (
        Home::new(),
        Home::new().with("walk.toml", &WALK.replace("walk.ptx", "old/walk.ptx")),
    );
    library.commit_turns(200);
    home.commit();
    home.git(&format!(
        "-c protocol.file.allow=always submodule add {} old",
        library.0.path().display()
    ));
    home.commit();
    home.track("");
    home.git(&format!(
        "update-index --cacheinfo 160000,{},old",
        "1".repeat(40)
    ));
    home.git("commit --message unknown");
    home.commit();
    library.commit_turns(400);
    home.git("-C old pull");
    let guilty = home.commit();
    home.git("mv old new");
    home.write("walk.toml", &WALK.replace("walk.ptx", "new/walk.ptx"));
    home.commit();
    home.track("Alert 1 (open)");
    assert_eq!(home.json("bisect 1")["commit"], guilty);
    home.run("bisect 1 --good HEAD~3")
        .expect(1, "its submodule old:");
}

#[test]
fn a_larger_slowdown_is_blamed_if_it_was_eased_but_not_if_it_was_undone() {
    for (turns, guilty) in [
        ([200, 600, 601, 602, 200, 300], 5),
        ([200, 600, 601, 602, 299, 300], 1),
    ] {
        let home = home_with_walk();
        let mut commits = vec![home.commit_turns(turns[0])];
        home.track("");
        commits.extend(turns[1..].iter().map(|&turns| home.commit_turns(turns)));
        home.track("Alert 1 (open)");
        assert_eq!(home.json("bisect 1")["commit"], commits[guilty]);
    }
}

#[test]
fn a_slowdown_in_uncommitted_changes_is_pinned_on_no_commit() {
    let home = home_with_walk();
    home.commit_turns(200);
    home.track("");
    home.commit_turns(210);
    home.write("walk.ptx", &with_turns(600));
    home.track("Alert 1 (open)");
    assert_says(
        &home.json("bisect 1")["summary"],
        "has other causes than this range too.",
    );
    assert_eq!(home.json("alerts show 1")["bisected_commit"], Value::Null);
}

#[test]
fn the_search_goes_past_a_new_axis_and_a_new_name_of_the_file() {
    let home = home_with_walk();
    home.commit_turns(200);
    home.track("");
    let guilty = home.commit_turns(400);
    home.git("mv walk.toml new.toml");
    home.write(
        "new.toml",
        &format!("earlier_axes = {{ tile = 8 }}\n{WALK}tile = [8]"),
    );
    home.commit();
    home.run("run new.toml --target emulated:a100 --track --axis blocks=200")
        .expect(0, "Alert 1 (open)");
    assert_eq!(home.json("bisect 1")["commit"], guilty);
}

#[test]
fn each_benchmark_of_an_alert_can_have_a_commit_of_its_own() {
    let home = home_with_walk().with("other.ptx", PADDED);
    home.write(
        "other.toml",
        &WALK
            .replace("walk.ptx", "other.ptx")
            .replacen("\"walk\"", "\"other\"", 1),
    );
    let track = |said| {
        home.run(&format!("{TRACK} --axis blocks=200").replace("run", "run other.toml"))
            .expect(0, said)
    };
    home.commit();
    track("");
    let first = home.commit_turns(600);
    home.write("other.ptx", &with_turns(400));
    let second = home.commit();
    track("one of 2 cells");
    assert_says(
        &home.json("bisect 1")["summary"],
        "--benchmark names one, such as other.",
    );
    assert_eq!(home.json("bisect 1 --benchmark other")["commit"], second);
    assert_eq!(home.json("alerts show 1")["bisected_commit"], first);
    home.run("bisect 1 --benchmark othr")
        .expect(2, "did you mean `other`?");
}

#[test]
fn a_commit_in_which_the_best_configuration_crashes_is_skipped() {
    let file = format!(
        "tuning = ['kind']\n{}kind = ['walk', 'b']",
        WALK.replace("walk.ptx", "{kind}.ptx")
    );
    let home = Home::new()
        .with("walk.toml", &file)
        .with("b.ptx", &with_turns(410));
    home.commit_turns(200);
    home.track("");
    home.commit();
    home.write("walk.ptx", &PADDED.replace("ret;", "trap;"));
    let (_, _, guilty) = (
        home.commit(),
        home.commit_turns(200),
        home.commit_turns(400),
    );
    home.track("Alert 1 (open)");
    let found = home.json("bisect 1");
    assert_eq!(
        (&found["commit"], &found["steps"][0]["best"]),
        (&json!(guilty), &json!("kind=walk"))
    );
    assert_says(&verdicts(&found, "skipped")[0]["reason"], "kind=walk fails");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_round_that_fails_now_and_then_is_left_out() {
    let home = Home::new();
    let commit = |time_ns: u32| {
        home.program(&format!("echo a,1,{time_ns},"), "");
        let commit = home.commit();
        home.run(&format!("run p.toml {HERE} --track"))
            .expect(0, "");
        commit
    };
    let commits = [100, 200].map(commit);
    // It stands in for bubblewrap, and fails at the calls that `failing` lists.
    let flaky = "#!/bin/sh\necho >> calls\ngrep -qx $(wc -l < calls) failing && exit 1\nexec /usr/bin/bwrap \"$@\"";
    home.write("bin/bwrap", flaky);
    std::fs::set_permissions(
        home.path("bin/bwrap"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let bisect = |failing: &str| {
        home.write("calls", "");
        home.write("failing", failing);
        let path = format!(
            "{}:{}",
            home.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        Process::start(
            home.command(&format!("bisect 1 {OFFER} --format json"))
                .env("PATH", path),
        )
        .end()
    };
    let found = bisect("5").expect(0, "").json();
    assert_eq!(
        (&found["commit"], &found["steps"][0]["rounds"]),
        (&json!(commits[1]), &json!(5))
    );
    bisect("4\n6\n8\n10\n12").expect(1, "commits that had run failed in 5 of 6 rounds");
}

#[test]
fn on_the_card_that_was_hit_an_unclear_step_is_measured_more() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 2);
    let commit = |number: i32| {
        // The card knows the slow kernel by its hash, so the commits differ in their buffers.
        home.write(
            "walk.ptx",
            &if number < 6 {
                PADDED.into()
            } else {
                unpadded()
            },
        );
        home.write(
            "walk.toml",
            &WALK.replace("1024", &(1024 + number).to_string()),
        );
        let commit = home.commit();
        (number % 15 == 0).then(|| home.run("submit walk.toml --track --wait").expect(0, ""));
        commit
    };
    let (commits, sibling) = (
        Vec::from_iter((0..16).map(commit)),
        PretendGpu::start(&url, "Real", 1),
    );
    let mut rounds = Vec::new();
    for noise in [0.0001, 0.02] {
        card.condition().noise = noise;
        let found = home.json("bisect 1");
        assert_eq!(found["commit"], commits[6]);
        rounds.extend(
            found["steps"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|step| step["rounds"].as_u64())
                .max(),
        );
    }
    assert!(rounds[0] == 3 && rounds[1] >= 12, "{rounds:?}");
    assert_eq!(sibling.condition().fresh_processes, 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_in_a_folder_is_bisected_and_a_second_step_is_owned_up_to() {
    let home = Home::new();
    let commit = |time_ns: u32| {
        home.program(&format!("echo a,1,{time_ns},"), "");
        let commit = home.commit();
        time_ns.is_multiple_of(100).then(|| {
            home.run(&format!("run p.toml {HERE} --track"))
                .expect(0, "")
        });
        commit
    };
    let commits = [100, 101, 161, 162, 199, 200].map(commit);
    home.run("bisect 1").expect(2, "takes --allow-programs");
    let found = home.json(&format!("bisect 1 {OFFER}"));
    assert_eq!(found["commit"], commits[2]);
    assert_eq!(
        home.json(&format!("bisect 1 {OFFER} --good HEAD~3"))["commit"],
        commits[4]
    );
    assert_eq!(home.json("alerts show 1")["bisected_commit"], commits[2]);
    assert_says(
        &found["summary"],
        "takes p/a size=1 on host:box from 101 ns to 161 ns (+59%). With the range's other commits it is +100%.",
    );
}

#[test]
#[ignore = "needs bubblewrap and Google Benchmark"]
fn a_schedule_follows_a_google_benchmark_repository_through_sixteen_commits() {
    let (repository, home) = (
        Home::new().with("work.cc", include_str!("work.cc")),
        Home::new(),
    );
    let commit = |number: usize| {
        let length = match number {
            7 | 8 => "does not build",
            ..10 => "1000000",
            _ => "5000000",
        };
        repository.write(
            "length.h",
            &format!("#define LENGTH {length} // {number}\n"),
        );
        repository.commit()
    };
    let mut commits = vec![commit(0)];
    home.write(
        "work.toml",
        &format!(
            "name = 'work'\nsource = 'file://{}'\nrevision = 'main'\nthreshold = '50%'\ncommand = ['./work', '--benchmark_format=json']
             build = ['c++', '-O1', 'work.cc', '-o', 'work', '-lbenchmark', '-pthread']",
            repository.0.path().display()
        ),
    );
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "node", OFFER);
    home.json("schedule add work.toml --cron @yearly");
    let night = |status, said: &str| {
        home.run("schedule trigger work --wait --format json")
            .expect(status, said)
            .json()
    };
    assert_eq!(
        pick(&json!([night(0, "")]), &["commit", "branch"]),
        json!([[commits[0], "main"]])
    );
    commits.extend((1..16).map(commit));
    night(
        0,
        &format!(
            "on host:box. Cause: the code, in the commits {}..{}.",
            &commits[0][..10],
            &commits[15][..10]
        ),
    );
    let history = pick(
        &home.json("history work")["history"],
        &["benchmark", "method", "commit"],
    );
    assert_eq!(
        history,
        json!([0, 15].map(|number| ["work/chain", "google-benchmark", &commits[number]]))
    );

    let alerts = home.json("alerts");
    assert_eq!(
        pick(&alerts["alerts"], &["cause", "confirmed"]),
        json!([["code", true]]),
        "{alerts:#}"
    );
    let found = home.json("bisect 1");
    assert_eq!(found["commit"], commits[10], "{found:#}");
    assert_says(
        &verdicts(&found, "skipped")[0]["reason"],
        "the build's `c++` ended with status 1",
    );

    repository.git("branch --move main trunk");
    night(
        1,
        "Alert 2 (open): work has no result on host:box. It newly fails: fetch failed.",
    );
    assert_says(
        &home.json("alerts show 2")["evidence"],
        "the coordinator cannot fetch main from file://",
    );
    home.run("bisect 2").expect(2, "only a regression");
    repository.git("branch --move trunk main");
    night(0, "Alert 2 (recovered)");
}
