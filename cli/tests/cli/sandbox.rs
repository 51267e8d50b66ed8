//! What a program cannot do.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

/// A script that tries to reach what lies outside its sandbox. It prints a row for each attempt that
/// succeeds, and only the attempt `tool` may.
fn script_of_attempts(home: &Home, open_port: u16) -> String {
    let root = home.folder().display();
    let writes =
        format!("touch {root}/shared/new || touch /usr/new || touch /new || touch /dev/new");
    let dial = format!("bash -c 'echo > /dev/tcp/127.0.0.1/{open_port}'");
    [
        attempt("tool", &format!("grep -q meant {root}/shared/tool")),
        attempt("token", &format!("grep -q wft_ {root}/shared/token")),
        attempt("any-token", &format!("grep -rqs wft_ {root} /etc")),
        attempt("variables", "cat /proc/*/environ | grep -qa wft_"),
        attempt("unmasked", &format!("umount {root}/shared/token")),
        attempt("spool", &format!("ls {root}/shared/state/spool")),
        attempt("home", &format!("ls {root}/private")),
        attempt("write", &writes),
        attempt("agent", "grep -qa offer-[h]ost /proc/*/cmdline"),
        attempt("network", &dial),
    ]
    .concat()
}

fn attempt(name: &str, command: &str) -> String {
    format!("if ({command}) >&2; then echo {name},$0,1,; fi\n")
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_finds_neither_the_token_nor_the_spool_even_in_a_folder_that_it_shares() {
    let home = Home::new()
        .with("shared/tool", "meant to be seen")
        .with("private", "");
    let coordinator = home.coordinator();
    let url = &coordinator.url;
    let token = home.token("node", "agent");
    home.token("user", "submitter --allow-programs");
    home.write("shared/token", &token);

    let paths = "--token-file shared/token --state-dir shared/state --program-path shared";
    let mut command = home.command(&format!("agent --coordinator {url} {OFFER_HOST} {paths}"));
    command.env("WARPFLEET_TOKEN", &token).env("SECRET", &token);
    let mut agent = Process::start(&mut command);
    agent.wait_for_log("registered");

    // The attempts are made both by the build and by the command.
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let attempts = script_of_attempts(&home, listener.local_addr().unwrap().port());
    home.write("source/build.sh", &format!("({attempts}) > built"));
    home.write_program_with(
        &format!("cat built\n{attempts}"),
        "build = ['sh', 'build.sh']",
    );
    let submit = "submit p.toml --wait --token-file user";
    assert_eq!(
        pick(&home.json(submit)["results"], &["benchmark", "axes"]),
        json!([["p/tool", {"size": "build.sh"}], ["p/tool", {"size": "run.sh"}]])
    );

    // The agent reads the output file, and quotes what it cannot understand.
    let link_to_token = format!("ln -s {} out", home.path("shared/token").display());
    for script in [&link_to_token, "mkfifo out"] {
        home.write_program_with(script, "output = 'out'");
        let printed = home.run_as_json(submit).expect_status(1).stdout;
        assert_says(&printed, "wrote no plain file");
        assert_lacks(&printed, "wft_");
    }

    let sharing_its_spool =
        format!("agent {OFFER_HOST} --state-dir state --program-path state/spool");
    home.run(&sharing_its_spool)
        .expect(2, "this agent's own files");
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_build_can_be_given_the_network() {
    let home = Home::new();
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let port = listener.local_addr().unwrap().port();
    let dial = format!("echo > /dev/tcp/127.0.0.1/{port}");
    home.write_program_with(
        &format!("bash -c '{dial}'"),
        &format!("build = ['bash', '-c', '{dial}']"),
    );

    let result = home.run_failing_program("--build-network");

    assert_eq!(result["reason_code"], "program_failed");
}

/// Whether any process on this machine has the marker in its command line.
fn is_running(marker: &str) -> bool {
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        let command_line = std::fs::read(entry.path().join("cmdline")).unwrap_or_default();
        if String::from_utf8_lossy(&command_line).contains(marker) {
            return true;
        }
    }
    false
}

/// Waits until the marked processes run, and asserts that `stop` ends them before their sleep does.
fn assert_ended_by(marker: &str, stop: impl FnOnce()) {
    wait_until(|| is_running(marker));

    let started = Instant::now();
    stop();
    wait_until(|| !is_running(marker));

    assert!(
        started.elapsed() < Duration::from_secs(160),
        "it ended by itself"
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_process_outlives_its_program_its_limit_its_run_or_its_agent() {
    let home = Home::new();
    // The processes sleep for about 170 seconds, and the random decimals tell them from all others.
    let marker = format!("170.{}", fastrand::u32(1_000_000..));
    let start_daemon = format!("trap '' TERM HUP; (setsid sleep {marker} >&- 2>&- &)");
    let never_end = format!("{start_daemon}; sleep {marker}");

    home.write_program(&format!("{start_daemon}; echo a,1,5,"));
    home.run_program();
    assert!(!is_running(&marker));

    home.write_program_with(&never_end, "time_limit = '300ms'");
    assert_eq!(home.run_failing_program("")["reason_code"], "time_limit");
    assert!(!is_running(&marker));

    home.write_program_with("", "build = ['sleep', '170']\nbuild_time_limit = '300ms'");
    assert_eq!(home.run_failing_program("")["reason_code"], "time_limit");
    assert!(!is_running(&marker));

    home.write_program(&never_end);
    let coordinator = home.coordinator();
    let agent = home.agent(&coordinator.url, "node", OFFER_HOST);
    let submitted = home.json("submit p.toml");
    assert_ended_by(&marker, || {
        home.json(&format!("cancel {}", submitted["run"]));
    });

    home.json("submit p.toml");
    assert_ended_by(&marker, || agent.signal(Signal::KILL));
}

#[track_caller]
fn assert_hits_limit(home: &Home, script: &str, code: &str, reason: &str) {
    home.write_program(script);
    let result = home.run_failing_program("--program-memory 100MiB --program-disk 80MiB");

    assert_eq!(result["reason_code"], code, "{result}");
    assert_says(&result["reason"], reason);
}

#[test]
#[ignore = "needs bubblewrap"]
fn memory_output_and_disk_have_limits() {
    let home = Home::new();

    // `tail` holds a line until it ends. Each stays under the limit, but all of them together do not.
    let fill_memory = "for n in 1 2 3 4; do (head -c 40M /dev/zero; sleep 60) | tail & done; wait";
    assert_hits_limit(
        &home,
        fill_memory,
        "memory_limit",
        "--program-memory of 100.0 MiB",
    );

    let flood_output = "head -c 70M /dev/zero; sleep 60";
    assert_hits_limit(&home, flood_output, "output_limit", "printed over 64.0 MiB");

    let fill_disk = "for at in . /tmp /dev/shm; do head -c 30M /dev/urandom > $at/file; done";
    assert_hits_limit(
        &home,
        fill_disk,
        "output_limit",
        "--program-disk of 80.0 MiB",
    );

    for name in home.list("warpfleet/programs") {
        assert!(!name.starts_with("scratch"), "{name}");
    }
}
