//! Bisecting programs.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::first_skipped_step;
use crate::harness::*;

/// Stands in for bubblewrap, and fails at the calls whose numbers the file `failing` lists.
const FLAKY_BUBBLEWRAP: &str = r#"#!/bin/sh
echo >> calls
grep -qx $(wc -l < calls) failing && exit 1
exec /usr/bin/bwrap "$@""#;

/// Commits a program that reports this time, and returns the commit.
fn commit_time(home: &Home, time_ns: u32) -> String {
    home.write_program(&format!("echo a,1,{time_ns},"));
    home.commit()
}

fn bisect_with_failures(home: &Home, failing_calls: &str) -> Ended {
    home.write("calls", "");
    home.write("failing", failing_calls);

    let usual_path = std::env::var("PATH").unwrap();
    let path = format!("{}:{usual_path}", home.path("bin").display());
    let mut bisect = home.command(&format!("bisect 1 {OFFER_HOST} --format json"));
    run_to_end(bisect.env("PATH", path))
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_round_that_fails_now_and_then_is_left_out() {
    let home = Home::new();
    commit_time(&home, 100);
    home.succeed(&track_program());
    let culprit = commit_time(&home, 200);
    home.succeed(&track_program());
    home.write("bin/bwrap", FLAKY_BUBBLEWRAP);
    std::fs::set_permissions(home.path("bin/bwrap"), Permissions::from_mode(0o755)).unwrap();

    let bisection = bisect_with_failures(&home, "5").success().json();
    assert_eq!(bisection["commit"], culprit);
    assert_eq!(bisection["steps"][0]["rounds"], 5);

    bisect_with_failures(&home, "4\n6\n8\n10\n12")
        .expect(1, "commits that had run failed in 5 of 6 rounds");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_in_a_folder_is_bisected_and_a_second_step_is_owned_up_to() {
    let home = Home::new();
    commit_time(&home, 100);
    home.succeed(&track_program());
    commit_time(&home, 101);
    let first_step = commit_time(&home, 161);
    commit_time(&home, 162);
    let second_step = commit_time(&home, 199);
    commit_time(&home, 200);
    home.succeed(&track_program());

    home.run("bisect 1").expect(2, "takes --allow-programs");
    let bisection = home.json(&format!("bisect 1 {OFFER_HOST}"));
    assert_eq!(bisection["commit"], first_step);
    let summary = "takes p/a size=1 on host:box from 101 ns to 161 ns (+59%). \
                   With the range's other commits it is +100%.";
    assert_says(&bisection["summary"], summary);

    let of_the_rest = home.json(&format!("bisect 1 {OFFER_HOST} --good HEAD~3"));
    assert_eq!(of_the_rest["commit"], second_step);
    assert_eq!(home.json("alerts show 1")["bisected_commit"], first_step);
}

/// Commits one version of `work.cc`. The versions 7 and 8 do not build, and 10 is the first slow one.
fn commit_version(repository: &Home, version: usize) -> String {
    let length = match version {
        7 | 8 => "does not build",
        ..10 => "1000000",
        _ => "5000000",
    };
    let header = format!("#define LENGTH {length} // {version}\n");
    repository.write("length.h", &header);
    repository.commit()
}

fn benchmark_that_follows(repository: &Home) -> String {
    let folder = repository.folder().display();
    format!(
        "name = 'work'
        source = 'file://{folder}'
        revision = 'main'
        threshold = '50%'
        command = ['./work', '--benchmark_format=json']
        build = ['c++', '-O1', 'work.cc', '-o', 'work', '-lbenchmark', '-pthread']"
    )
}

#[test]
#[ignore = "needs bubblewrap and Google Benchmark"]
fn a_schedule_follows_a_google_benchmark_repository_through_sixteen_commits() {
    let repository = Home::new().with("work.cc", include_str!("../sources/work.cc"));
    let mut commits = vec![commit_version(&repository, 0)];
    let home = Home::new().with("work.toml", &benchmark_that_follows(&repository));
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "node", OFFER_HOST);
    home.json("schedule add work.toml --cron @yearly");
    let night = "schedule trigger work --wait";

    let first_run = home.json(night);
    assert_eq!(first_run["commit"], commits[0]);
    assert_eq!(first_run["branch"], "main");

    for version in 1..16 {
        commits.push(commit_version(&repository, version));
    }
    let range = format!("{}..{}", &commits[0][..10], &commits[15][..10]);
    let cause = format!("on host:box. Cause: the code, in the commits {range}.");
    home.run_as_json(night).expect(0, &cause).json();

    let history = &home.json("history work")["history"];
    assert_eq!(
        pick(history, &["benchmark", "method", "commit"]),
        json!([
            ["work/chain", "google-benchmark", commits[0]],
            ["work/chain", "google-benchmark", commits[15]]
        ])
    );
    let alerts = &home.json("alerts")["alerts"];
    assert_eq!(
        pick(alerts, &["cause", "confirmed"]),
        json!([["code", true]]),
        "{alerts:#}"
    );

    let bisection = home.json("bisect 1");
    assert_eq!(bisection["commit"], commits[10], "{bisection:#}");
    let skipped = first_skipped_step(&bisection);
    assert_says(&skipped["reason"], "the build's `c++` ended with status 1");

    repository.git("branch --move main trunk");
    let failure = "Alert 2 (open): work has no result on host:box. It newly fails: fetch failed.";
    home.run_as_json(night).expect(1, failure).json();
    let evidence = &home.json("alerts show 2")["evidence"];
    assert_says(evidence, "the coordinator cannot fetch main from file://");
    home.run("bisect 2").expect(2, "only a regression");

    repository.git("branch --move trunk main");
    home.run_as_json(night)
        .expect(0, "Alert 2 (recovered)")
        .json();
}
