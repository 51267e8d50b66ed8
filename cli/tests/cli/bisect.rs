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
        let kernel = if number < first_slow { PADDED.into() } else { unpadded() };
        home.write(
            "walk.ptx",
            &format!("{kernel}\n{} {number}", if broken.contains(&number) { "broken" } else { "//" }),
        );
        let commit = home.commit();
        if number % 15 == 0 {
            home.run(track).expect(0, if number == 0 { "" } else { "Alert 1 (open)" });
        }
        commit
    };
    (0..16).map(commit).collect()
}

fn verdicts<'a>(found: &'a Value, wanted: &str) -> Vec<&'a Value> {
    found["steps"].as_array().unwrap().iter().filter(|step| step["verdict"] == wanted).collect()
}

#[test]
fn a_kernel_is_bisected_on_a_profile_past_broken_commits_and_the_checkout_stays_as_it_is() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, TRACK, 11, &[7, 8]);
    home.write("walk.ptx", "work in progress");
    home.write("elsewhere/notes", "");
    home.git("add elsewhere");
    let state = || {
        (home.git("status --porcelain=v2 --branch"), home.git("reflog"), std::fs::read(home.path("walk.ptx")).unwrap())
    };
    let before = state();

    let found = Process::start(home.command("bisect 1 --format json").current_dir(home.path("elsewhere")))
        .end()
        .expect(0, "")
        .json();
    assert_eq!((&found["commit"], state()), (&json!(commits[11]), before));
    assert!(!verdicts(&found, "skipped").is_empty() && found["steps"].as_array().unwrap().len() <= 8, "{found:#}");
    assert_eq!(home.json("runs")["runs"][0]["cells"], 1);
    let alert = home.json("alerts show 1");
    assert_eq!((&alert["bisected_commit"], &alert["events"][1]["event"]), (&json!(commits[11]), &json!("bisected")));
    assert_eq!(found["after_ns"], alert["cells"][0]["after_ns"]);
    assert_says(Site::of_file(&home, "").page("/"), &format!("Bisected to {}.", &commits[11][..10]));
    assert_eq!(home.json("history")["history"].as_array().unwrap().len(), 4);
}

#[test]
fn no_commit_is_blamed_where_broken_ones_hide_it_or_the_range_is_wrong() {
    let home = home_with_walk();
    let commits = sixteen_commits(&home, TRACK, 5, &[5, 6]);
    let found = home.run("bisect 1 --format json").expect(1, "cannot be measured hide").json();
    let mut candidates: Vec<String> = serde_json::from_value(found["candidates"].clone()).unwrap();
    candidates.sort_by_key(|candidate| commits.iter().position(|commit| commit == candidate));
    assert_eq!((&found["commit"], &candidates[..]), (&Value::Null, &commits[5..8]));
    home.run("bisect 1 --good HEAD~3").expect(1, "the slowdown does not show");
    home.run("bisect 1 --good HEAD~9").expect(1, "--good names another commit");
    home.run("bisect 1 --good HEAD --bad HEAD~").expect(2, "is no ancestor");
    home.run("bisect 1 --good nowhere").expect(2, "has no revision `nowhere`");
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

#[test]
fn on_the_card_that_was_hit_an_unclear_step_is_measured_more() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let card = PretendGpu::start(&url, "Real", 2);
    let commit = |number: i32| {
        // The card knows the slow kernel by its hash, so the commits differ in their buffers.
        home.write("walk.ptx", &if number < 6 { PADDED.into() } else { unpadded() });
        home.write("walk.toml", &WALK.replace("1024", &(1024 + number).to_string()));
        let commit = home.commit();
        (number % 15 == 0).then(|| home.run("submit walk.toml --track --wait").expect(0, ""));
        commit
    };
    let (commits, sibling) = (Vec::from_iter((0..16).map(commit)), PretendGpu::start(&url, "Real", 1));
    let mut rounds = Vec::new();
    for noise in [0.0001, 0.02] {
        card.condition().noise = noise;
        let found = home.json("bisect 1");
        assert_eq!(found["commit"], commits[6]);
        rounds.extend(found["steps"].as_array().unwrap().iter().filter_map(|step| step["rounds"].as_u64()).max());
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
        time_ns.is_multiple_of(100).then(|| home.run(&format!("run p.toml {HERE} --track")).expect(0, ""));
        commit
    };
    let commits = [100, 101, 161, 162, 199, 200].map(commit);
    home.run("bisect 1").expect(2, "takes --allow-programs");
    let found = home.json(&format!("bisect 1 {OFFER}"));
    assert_eq!(found["commit"], commits[2]);
    assert_says(&found["summary"], "from 101 ns to 161 ns (+59%) on host:box. Other commits add the rest of +100%.");
}

#[test]
#[ignore = "needs bubblewrap and Google Benchmark"]
fn a_schedule_follows_a_google_benchmark_repository_through_sixteen_commits() {
    let (repository, home) = (Home::new().with("work.cc", include_str!("work.cc")), Home::new());
    let commit = |number: usize| {
        let length = match number {
            7 | 8 => "does not build",
            ..10 => "1000000",
            _ => "5000000",
        };
        repository.write("length.h", &format!("#define LENGTH {length} // {number}\n"));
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
    let night = |status, said: &str| home.run("schedule trigger work --wait --format json").expect(status, said).json();
    assert_eq!(pick(&json!([night(0, "")]), &["commit", "branch"]), json!([[commits[0], "main"]]));
    commits.extend((1..16).map(commit));
    night(0, &format!("on host:box. Cause: the code, in the commits {}..{}.", &commits[0][..10], &commits[15][..10]));
    let history = pick(&home.json("history work")["history"], &["benchmark", "method", "commit"]);
    assert_eq!(history, json!([0, 15].map(|number| ["work/chain", "google-benchmark", &commits[number]])));

    let alerts = home.json("alerts");
    assert_eq!(pick(&alerts["alerts"], &["cause", "confirmed"]), json!([["code", true]]), "{alerts:#}");
    let found = home.json("bisect 1");
    assert_eq!(found["commit"], commits[10], "{found:#}");
    assert_says(&verdicts(&found, "skipped")[0]["reason"], "the build's `c++` ended with status 1");

    repository.git("branch --move main trunk");
    night(1, "Alert 2 (open): work has no result on host:box. It newly fails: fetch failed.");
    assert_says(&home.json("alerts show 2")["evidence"], "the coordinator cannot fetch main from file://");
    home.run("bisect 2").expect(2, "only a regression");
    repository.git("branch --move trunk main");
    night(0, "Alert 2 (recovered)");
}
