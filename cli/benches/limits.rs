//! Takes a coordinator to its stated limits on agents, connections and the queue, and one step past each.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use simulated::{Agent, Daemon, allow_many_files, complete, warpfleet, write_benchmark};
use tempfile::TempDir;

const AGENTS: usize = 10_000;
const CONNECTIONS: usize = 12_000;
const RUNS: usize = 1000;
const LARGEST_RUNS: usize = 10;

fn time_of(folder: &Path, arguments: &str) -> Duration {
    let started = Instant::now();
    complete(folder, arguments);
    started.elapsed()
}

fn time_of_refusal(folder: &Path, arguments: &str, words: &str) -> Duration {
    let started = Instant::now();
    let output = warpfleet(folder, arguments).output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
        "{output:?}"
    );
    started.elapsed()
}

/// A refused agent keeps trying, so it is killed once it has logged the cause.
fn time_of_logged_refusal(folder: &Path, arguments: &str, words: &str) -> Duration {
    let started = Instant::now();
    let mut process = warpfleet(folder, arguments)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let log = BufReader::new(process.stderr.take().unwrap());
    assert!(
        log.lines().any(|line| line.unwrap().contains(words)),
        "`{arguments}` was not refused"
    );
    let time = started.elapsed();
    process.kill().unwrap();
    process.wait().unwrap();
    time
}

fn agents_and_connections() {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path();
    let daemon = Daemon::start_secured(folder);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let started = Instant::now();
    for card in 0..AGENTS {
        let agent = runtime.block_on(Agent::register(&daemon, card, "Model"));
        runtime.spawn(agent.work(4, |_| 1e5, |_, _| ()));
    }
    println!(
        "{AGENTS} agents register in {:.0?}, one after another.",
        started.elapsed()
    );
    let admin = format!("--credentials admin.toml --coordinator {}", daemon.url);
    let agent = format!(
        "agent --credentials agent.toml --coordinator {} --emulate a100 --state-dir agent",
        daemon.url
    );
    println!(
        "One more is refused in {:.2?}.",
        time_of_logged_refusal(folder, &agent, "a fleet may have 10000 agents")
    );
    write_benchmark(folder, "lone", 1, 1);
    write_benchmark(folder, "walk", 200, 100);
    for command in [
        "agents",
        "submit lone.toml --wait",
        "submit walk.toml --wait",
    ] {
        println!(
            "Beside them, `{command}` takes {:.2?}.",
            time_of(folder, &format!("{command} {admin}"))
        );
    }
    let listed = warpfleet(folder, &format!("agents --format csv {admin}"))
        .stdout(Stdio::piped())
        .output();
    let online = String::from_utf8(listed.unwrap().stdout)
        .unwrap()
        .matches("online")
        .count();
    println!(
        "{online} are still online, and the coordinator has had {:.0} MB.",
        daemon.peak_megabytes()
    );

    let address = daemon.url.strip_prefix("https://").unwrap();
    let mut silent =
        Vec::from_iter((AGENTS..CONNECTIONS + 100).map(|_| TcpStream::connect(address).unwrap()));
    let started = Instant::now();
    assert_eq!(silent.last_mut().unwrap().read(&mut [0]).unwrap(), 0);
    println!(
        "A connection past {CONNECTIONS} is closed in {:.2?}.",
        started.elapsed()
    );
    assert_eq!(
        silent[CONNECTIONS - AGENTS - 100].read(&mut [0]).unwrap(),
        0
    );
    println!(
        "The silent ones within the limit are closed after {:.0?}.",
        started.elapsed()
    );
    complete(folder, &format!("runs {admin}"));
}

/// The agent takes no cells, so they all stay queued.
fn queue(runs: usize, blocks: usize, threads: usize) {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path();
    let daemon = Daemon::start(folder);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _agent = runtime.block_on(Agent::register(&daemon, 0, "Model"));
    write_benchmark(folder, "walk", blocks, threads);
    write_benchmark(folder, "lone", 1, 1);
    let slowest = (0..runs)
        .map(|_| time_of(folder, "submit walk.toml"))
        .max()
        .unwrap();
    let refusal = time_of_refusal(folder, "submit lone.toml", "the queue is full");
    complete(folder, "cancel 1");
    complete(folder, "submit walk.toml");
    let peak = daemon.peak_megabytes();
    drop(daemon);
    let started = Instant::now();
    let _daemon = Daemon::start(folder);
    println!(
        "{runs} runs of {} cells: the slowest is queued in {slowest:.2?}, and one more cell is refused in {refusal:.2?}. \
         They take {peak:.0} MB, and a restart {:.1?}.",
        blocks * threads,
        started.elapsed()
    );
}

fn main() {
    allow_many_files();
    agents_and_connections();
    queue(RUNS, 1, 1);
    queue(LARGEST_RUNS, 10_000, 100);
}
