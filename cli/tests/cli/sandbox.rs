//! What a program cannot do.

use std::net::TcpListener;

use serde_json::json;

use crate::programs::{HERE, OFFER};
use crate::*;

/// Of all processes on this machine.
fn is_running(marker: &str) -> bool {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    lines
        .into_iter()
        .any(|line| String::from_utf8_lossy(&line).contains(marker))
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_finds_neither_the_token_nor_the_spool_even_in_a_folder_that_it_shares() {
    let home = Home::new()
        .with("shared/tool", "meant to be seen")
        .with("private", "");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let token = home.token("node", "agent");
    home.token("user", "submitter --allow-programs");
    home.write("shared/token", &token);
    let options =
        format!("{OFFER} --token-file shared/token --state-dir shared/state --program-path shared");
    let mut agent = Process::start(
        home.command(&format!("agent --coordinator {url} {options}"))
            .env("WARPFLEET_TOKEN", &token)
            .env("SECRET", &token),
    );
    agent.says("registered");
    let listener = TcpListener::bind(ANY_PORT).unwrap();

    let (root, port) = (
        home.0.path().display(),
        listener.local_addr().unwrap().port(),
    );
    let attempts = [
        ("tool", format!("grep -q meant {root}/shared/tool")),
        ("token", format!("grep -q wft_ {root}/shared/token")),
        ("any-token", format!("grep -rqs wft_ {root} /etc")),
        ("variables", "cat /proc/*/environ | grep -qa wft_".into()),
        ("unmasked", format!("umount {root}/shared/token")),
        ("spool", format!("ls {root}/shared/state/spool")),
        ("home", format!("ls {root}/private")),
        (
            "write",
            format!("touch {root}/shared/new || touch /usr/new || touch /new || touch /dev/new"),
        ),
        ("agent", "grep -qa offer-[h]ost /proc/*/cmdline".into()),
        (
            "network",
            format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"),
        ),
    ];
    let script = attempts
        .each_ref()
        .map(|(name, attempt)| format!("if ({attempt}) >&2; then echo {name},$0,1,; fi\n"))
        .concat();
    home.write("source/build.sh", &format!("({script}) > built"));
    home.program(
        &format!("cat built\n{script}"),
        "build = ['sh', 'build.sh']",
    );
    let run = home.json("submit p.toml --wait --token-file user");
    assert_eq!(
        pick(&run["results"], &["benchmark", "axes"]),
        json!([["p/tool", {"size": "build.sh"}], ["p/tool", {"size": "run.sh"}]])
    );

    // The agent reads the output, and quotes what it cannot understand.
    for trick in [
        format!("ln -s {root}/shared/token out"),
        "mkfifo out".into(),
    ] {
        home.program(&trick, "output = 'out'");
        let told = home
            .run("submit p.toml --wait --token-file user --format json")
            .expect(1, "")
            .stdout;
        assert!(
            told.contains("wrote no plain file") && !told.contains("wft_"),
            "{told}"
        );
    }
    home.run(&format!(
        "agent {OFFER} --state-dir state --program-path state/spool"
    ))
    .expect(2, "this agent's own files");
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_build_can_be_given_the_network() {
    let (home, listener) = (Home::new(), TcpListener::bind(ANY_PORT).unwrap());
    let dial = format!(
        "echo > /dev/tcp/127.0.0.1/{}",
        listener.local_addr().unwrap().port()
    );
    let result = home.failure(
        &format!("bash -c '{dial}'"),
        &format!("build = ['bash', '-c', '{dial}']"),
        "--build-network",
    );
    assert_eq!(result["reason_code"], "program_failed");
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_process_outlives_its_program_its_limit_its_run_or_its_agent() {
    let (home, marker) = (Home::new(), format!("170.{}", fastrand::u32(1_000_000..)));
    let daemon = format!("trap '' TERM HUP; (setsid sleep {marker} >&- 2>&- &)");
    home.program(&format!("{daemon}; echo a,1,5,"), "");
    home.json(&format!("run p.toml {HERE}"));
    assert!(!is_running(&marker));
    let stubborn = format!("{daemon}; sleep {marker}");
    for (script, rest) in [
        (&stubborn[..], "time_limit = '300ms'"),
        ("", "build = ['sleep', '170']\nbuild_time_limit = '300ms'"),
    ] {
        assert_eq!(home.failure(script, rest, "")["reason_code"], "time_limit");
        assert!(!is_running(&marker));
    }

    home.program(&stubborn, "");
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "node", OFFER);
    for end in [
        &(|run: &Value| drop(home.json(&format!("cancel {run}")))) as &dyn Fn(&Value),
        &|_| agent.signal(Signal::KILL),
    ] {
        let run = home.json("submit p.toml")["run"].take();
        wait_until(|| is_running(&marker));
        let started = Instant::now();
        end(&run);
        wait_until(|| !is_running(&marker));
        assert!(
            started.elapsed() < Duration::from_secs(160),
            "it ended by itself"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn memory_output_and_disk_have_limits() {
    let (home, limits) = (Home::new(), "--program-memory 100MiB --program-disk 80MiB");
    // `tail` holds a line until it ends. Each stays under the limit, but not all of them together.
    let hog = "for n in 1 2 3 4; do (head -c 40M /dev/zero; sleep 60) | tail & done; wait";
    for (script, code, reason) in [
        (hog, "memory_limit", "--program-memory of 100.0 MiB"),
        (
            "head -c 70M /dev/zero; sleep 60",
            "output_limit",
            "printed over 64.0 MiB",
        ),
        (
            "for at in . /tmp /dev/shm; do head -c 30M /dev/urandom > $at/file; done",
            "output_limit",
            "--program-disk of 80.0 MiB",
        ),
    ] {
        let result = home.failure(script, "", limits);
        assert_eq!(result["reason_code"], code, "{result}");
        assert_says(&result["reason"], reason);
    }
    let left = std::fs::read_dir(home.path("warpfleet/programs"))
        .unwrap()
        .flatten();
    assert!(
        left.map(|entry| entry.file_name())
            .all(|name| !name.to_string_lossy().starts_with("scratch"))
    );
}
