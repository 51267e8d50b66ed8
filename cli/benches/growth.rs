//! Time and memory of imports, exports and large runs, at two sizes that are ten times apart.
//!
//! `-- --beside BINARY` measures another build's first import too. Under `cargo test` the sizes are tiny.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use simulated::{Agent, Daemon, complete, warpfleet, write_benchmark};
use tempfile::TempDir;
use wait4::Wait4;

const SERIES: usize = 1000;
const AGENTS: usize = 8;
const LEASES_AT_ONCE: u32 = 64;

struct Cost {
    task: &'static str,
    time: Duration,
    peak_megabytes: Option<f64>,
}

fn measure(task: &'static str, mut command: Command, expected_status: i32) -> Cost {
    let started = Instant::now();
    let usage = command
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
        .wait4()
        .unwrap();
    assert_eq!(usage.status.code(), Some(expected_status), "{task}");
    Cost {
        task,
        time: started.elapsed(),
        peak_megabytes: Some(usage.rusage.maxrss as f64 * 1e-6),
    }
}

/// A point a day for each series, with 1% of noise and a commit. Each `part` goes on where the one before has ended.
fn write_history(folder: &Path, points: usize, part: usize) {
    let mut random = fastrand::Rng::with_seed(part as u64);
    let mut file = BufWriter::new(std::fs::File::create(folder.join("history.csv")).unwrap());
    writeln!(file, "time,benchmark,target,time_ns,axis.n,commit").unwrap();
    for number in part * points..(part + 1) * points {
        let day = number / SERIES;
        let time_ns = 1e5 * (0.99 + 0.02 * random.f64());
        writeln!(
            file,
            "{},b,gpu:h100,{time_ns:.1},{},{day:040x}",
            1_000_000_000 + day * 86_400,
            number % SERIES
        )
        .unwrap();
    }
    file.flush().unwrap();
}

/// Runs one cell after another for as long as an import takes.
fn slowest_run_beside_import(task: &'static str, folder: &Path, run: &str) -> Cost {
    let mut import = warpfleet(folder, "import history.csv")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut slowest = Duration::ZERO;
    while import.try_wait().unwrap().is_none() {
        let started = Instant::now();
        complete(folder, run);
        slowest = slowest.max(started.elapsed());
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(import.wait().unwrap().success());
    Cost {
        task,
        time: slowest,
        peak_megabytes: None,
    }
}

fn history(points: usize, other_build: Option<&str>) -> Vec<Cost> {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path();
    let mut costs = Vec::new();
    write_history(folder, points, 0);
    if let Some(binary) = other_build {
        let mut command = Command::new(binary);
        command
            .args(["import", "history.csv", "--db", "other.db"])
            .current_dir(folder)
            .stdout(Stdio::null());
        costs.push(measure("The other build's first import", command, 0));
    }
    for (task, command) in [
        ("A first import", "import history.csv"),
        ("The same file again", "import history.csv"),
        ("`history --format csv`", "history --format csv"),
        ("`history --format json`", "history --format json"),
    ] {
        costs.push(measure(task, warpfleet(folder, command), 0));
    }
    write_history(folder, points, 1);
    costs.push(measure(
        "As many more into the same series",
        warpfleet(folder, "import history.csv"),
        0,
    ));

    write_benchmark(folder, "lone", 1, 1);
    write_history(folder, points, 2);
    let run = "run lone.toml --target emulated:a100 --track";
    costs.push(slowest_run_beside_import(
        "The slowest one-cell `run` during an import",
        folder,
        run,
    ));
    write_history(folder, points, 3);
    let daemon = Daemon::start(folder);
    let _agents = start_agents(&daemon);
    let submit = "submit lone.toml --track --wait";
    costs.push(slowest_run_beside_import(
        "The same through a coordinator",
        folder,
        submit,
    ));
    costs.push(Cost {
        task: "That coordinator",
        time: Duration::ZERO,
        peak_megabytes: Some(daemon.peak_megabytes()),
    });
    costs
}

fn start_agents(daemon: &Daemon) -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for card in 0..AGENTS {
        let agent = runtime.block_on(Agent::register(daemon, card, "Model"));
        runtime.spawn(agent.work(LEASES_AT_ONCE, |_| 1e5, |_, _| ()));
    }
    runtime
}

fn large_runs(results: usize) -> Vec<Cost> {
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path();
    write_benchmark(folder, "walk", results / 100, 100);
    let daemon = Daemon::start(folder);
    let _agents = start_agents(&daemon);
    let mut costs = Vec::new();
    for (task, command) in [
        (
            "A first tracked run, as `submit --wait`",
            "submit walk.toml --track --wait",
        ),
        (
            "A second, as JSON",
            "submit walk.toml --track --wait --format json",
        ),
        ("`compare` of the two", "compare 1 2"),
        (
            "The same as JSON and JUnit",
            "compare 1 2 --format json --junit junit.xml",
        ),
    ] {
        costs.push(measure(task, warpfleet(folder, command), 0));
    }
    costs.push(Cost {
        task: "Their coordinator",
        time: Duration::ZERO,
        peak_megabytes: Some(daemon.peak_megabytes()),
    });

    // An axis that the kernel ignores keeps the emulator's work small.
    write_benchmark(folder, "local", 1, 100);
    let matrix = std::fs::read_to_string(folder.join("local.toml")).unwrap();
    let copies = format!("axes = {{ copy = {{ from = 1, to = {} }},", results / 100);
    std::fs::write(
        folder.join("local.toml"),
        matrix
            .replace("axes = {", &copies)
            .replace("= 1024", "= '1024 + copy'"),
    )
    .unwrap();
    let run = warpfleet(
        folder,
        "run local.toml --target emulated:a100 --track --db local.db",
    );
    costs.push(measure("A tracked `run`, all in one process", run, 0));
    costs
}

fn print(unit: &str, [small, large]: [usize; 2], costs_at: impl Fn(usize) -> Vec<Cost>) {
    println!(
        "| {unit} | {small}, s | {large}, s | Ratio | {small}, MB | {large}, MB |\n|---|---|---|---|---|---|"
    );
    for (small, large) in costs_at(small).into_iter().zip(costs_at(large)) {
        let [small_s, large_s] = [small.time, large.time].map(|time| time.as_secs_f64());
        let times = match small.time.is_zero() {
            true => " | |".into(),
            false => format!(" {small_s:.2} | {large_s:.2} | {:.1}", large_s / small_s),
        };
        let [small_mb, large_mb] = [&small, &large].map(|cost| {
            cost.peak_megabytes
                .map(|peak| format!("{peak:.0} "))
                .unwrap_or_default()
        });
        println!("| {} |{times} | {small_mb}| {large_mb}|", small.task);
    }
    println!();
}

fn main() {
    let arguments = Vec::from_iter(std::env::args());
    let other_build = arguments
        .iter()
        .skip_while(|argument| *argument != "--beside")
        .nth(1)
        .map(String::as_str);
    let points = if arguments.iter().any(|argument| argument == "--bench") {
        100_000
    } else {
        1000
    };
    print("Points", [points, 10 * points], |points| {
        history(points, other_build)
    });
    print("Results", [points / 10, points], large_runs);
}
