//! The time and memory of imports, exports and large runs, at two sizes that are ten times apart.
//!
//! `-- --beside BINARY` measures another build's first import too. Under `cargo test` the sizes are tiny.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use simulated::agent::{Agent, SteadyCard};
use simulated::daemon::Daemon;
use simulated::workspace::Workspace;
use tokio::runtime::Runtime;
use wait4::Wait4;

const SERIES: usize = 1000;
const AGENTS: usize = 8;
const LEASES_AT_ONCE: u32 = 64;
const IMPORT: &str = "import history.csv";

struct Cost {
    task: &'static str,
    time: Option<Duration>,
    peak_megabytes: Option<f64>,
}

/// A workspace, and the costs that have been measured in it.
struct Experiment {
    workspace: Workspace,
    costs: Vec<Cost>,
}

impl Experiment {
    fn new() -> Self {
        Self {
            workspace: Workspace::new(),
            costs: Vec::new(),
        }
    }

    fn measure(&mut self, task: &'static str, arguments: &str) {
        self.measure_command(task, self.workspace.command(arguments));
    }

    fn measure_command(&mut self, task: &'static str, mut command: Command) {
        let started = Instant::now();
        let usage = command
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
            .wait4()
            .unwrap();
        assert_eq!(usage.status.code(), Some(0), "{task}");

        self.costs.push(Cost {
            task,
            time: Some(started.elapsed()),
            peak_megabytes: Some(usage.rusage.maxrss as f64 * 1e-6),
        });
    }

    /// Repeats a command for as long as an import takes, and records its longest time.
    fn measure_beside_import(&mut self, task: &'static str, arguments: &str) {
        let mut command = self.workspace.command(IMPORT);
        let mut import = command.stderr(Stdio::null()).spawn().unwrap();

        let mut longest = None;
        while import.try_wait().unwrap().is_none() {
            let time = self.workspace.run(arguments);
            longest = longest.max(Some(time));
            std::thread::sleep(Duration::from_millis(100));
        }
        assert!(import.wait().unwrap().success());

        self.costs.push(Cost {
            task,
            time: longest,
            peak_megabytes: None,
        });
    }

    fn record_memory(&mut self, task: &'static str, daemon: &Daemon) {
        self.costs.push(Cost {
            task,
            time: None,
            peak_megabytes: Some(daemon.peak_megabytes()),
        });
    }

    /// Writes a point a day for each series, with 1% of noise and a commit. Each part goes on where
    /// the one before has ended.
    fn write_history(&self, points: usize, part: usize) {
        let mut random = fastrand::Rng::with_seed(part as u64);
        let mut file = BufWriter::new(File::create(self.workspace.path("history.csv")).unwrap());

        writeln!(file, "time,benchmark,target,time_ns,axis.n,commit").unwrap();
        for point in part * points..(part + 1) * points {
            let day = point / SERIES;
            let series = point % SERIES;
            let date = 1_000_000_000 + day * 86_400;
            let time_ns = 1e5 * (0.99 + 0.02 * random.f64());
            writeln!(file, "{date},b,gpu:h100,{time_ns:.1},{series},{day:040x}").unwrap();
        }
        file.flush().unwrap();
    }
}

/// The agents work until the returned runtime is dropped.
fn start_agents(daemon: &Daemon) -> Runtime {
    let runtime = Runtime::new().unwrap();
    for number in 0..AGENTS {
        let agent = runtime.block_on(Agent::register(daemon, number, "Model"));
        runtime.spawn(agent.work(LEASES_AT_ONCE, SteadyCard));
    }
    runtime
}

fn costs_of_history(points: usize, other_build: Option<&str>) -> Vec<Cost> {
    let mut experiment = Experiment::new();
    experiment.write_history(points, 0);
    if let Some(binary) = other_build {
        let mut command = Command::new(binary);
        command
            .args(["import", "history.csv", "--db", "other.db"])
            .current_dir(experiment.workspace.folder())
            .stdout(Stdio::null());
        experiment.measure_command("The other build's first import", command);
    }
    experiment.measure("A first import", IMPORT);
    experiment.measure("The same file again", IMPORT);
    experiment.measure("`history --format csv`", "history --format csv");
    experiment.measure("`history --format json`", "history --format json");

    experiment.write_history(points, 1);
    experiment.measure("As many more into the same series", IMPORT);

    experiment.workspace.write_benchmark("lone", 1, 1);
    experiment.write_history(points, 2);
    experiment.measure_beside_import(
        "The slowest one-cell `run` during an import",
        "run lone.toml --target emulated:a100 --track",
    );

    experiment.write_history(points, 3);
    let daemon = Daemon::start(&experiment.workspace);
    let _agents = start_agents(&daemon);
    experiment.measure_beside_import(
        "The same through a coordinator",
        "submit lone.toml --track --wait",
    );
    experiment.record_memory("That coordinator", &daemon);
    experiment.costs
}

fn costs_of_large_runs(results: usize) -> Vec<Cost> {
    let mut experiment = Experiment::new();
    experiment
        .workspace
        .write_benchmark("walk", results / 100, 100);
    let daemon = Daemon::start(&experiment.workspace);
    let _agents = start_agents(&daemon);

    let submit = "submit walk.toml --track --wait";
    experiment.measure("A first tracked run, as `submit --wait`", submit);
    experiment.measure("A second, as JSON", &format!("{submit} --format json"));
    experiment.measure("`compare` of the two", "compare 1 2");
    experiment.measure(
        "The same as JSON and JUnit",
        "compare 1 2 --format json --junit junit.xml",
    );
    experiment.record_memory("Their coordinator", &daemon);

    write_cheap_benchmark(&experiment.workspace, results);
    experiment.measure(
        "A tracked `run`, all in one process",
        "run local.toml --target emulated:a100 --track --db local.db",
    );
    experiment.costs
}

/// Writes `local.toml`. Its cells come from an axis that the kernel ignores, which keeps the
/// emulator's work small.
fn write_cheap_benchmark(workspace: &Workspace, cells: usize) {
    workspace.write_benchmark("local", 1, 100);

    let with_copies = format!("axes = {{ copy = {{ from = 1, to = {} }},", cells / 100);
    let benchmark = workspace
        .read("local.toml")
        .replace("axes = {", &with_copies)
        .replace("= 1024", "= '1024 + copy'");
    workspace.write("local.toml", &benchmark);
}

fn print_table(unit: &str, small_size: usize, costs_at: impl Fn(usize) -> Vec<Cost>) {
    let large_size = 10 * small_size;
    println!(
        "| {unit} | {small_size}, s | {large_size}, s | Ratio \
         | {small_size}, MB | {large_size}, MB |"
    );
    println!("|---|---|---|---|---|---|");

    for (small, large) in costs_at(small_size).iter().zip(&costs_at(large_size)) {
        let task = small.task;
        let times = time_columns(small, large);
        let small_memory = memory_column(small);
        let large_memory = memory_column(large);
        println!("| {task} |{times} | {small_memory}| {large_memory}|");
    }
    println!();
}

fn time_columns(small: &Cost, large: &Cost) -> String {
    let Some(small_time) = small.time else {
        return " | |".into();
    };
    let small_s = small_time.as_secs_f64();
    let large_s = large.time.unwrap_or_default().as_secs_f64();
    format!(" {small_s:.2} | {large_s:.2} | {:.1}", large_s / small_s)
}

fn memory_column(cost: &Cost) -> String {
    match cost.peak_megabytes {
        Some(megabytes) => format!("{megabytes:.0} "),
        None => String::new(),
    }
}

fn main() {
    let other_build = std::env::args()
        .skip_while(|argument| argument != "--beside")
        .nth(1);
    // `cargo bench` passes this flag, and `cargo test` does not.
    let is_benchmark = std::env::args().any(|argument| argument == "--bench");
    let points = if is_benchmark { 100_000 } else { 1000 };

    print_table("Points", points, |size| {
        costs_of_history(size, other_build.as_deref())
    });
    print_table("Results", points / 10, costs_of_large_runs);
}
