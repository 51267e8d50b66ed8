//! Takes a coordinator to its stated limits on agents, connections and the queue, and one step past each.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use simulated::agent::{Agent, SteadyCard};
use simulated::allow_many_files;
use simulated::daemon::Daemon;
use simulated::workspace::Workspace;
use tokio::runtime::Runtime;

const MAX_AGENTS: usize = 10_000;
const MAX_CONNECTIONS: usize = 12_000;
const MAX_RUNS: usize = 1000;
/// The queue holds this many runs of a million cells each.
const MAX_LARGEST_RUNS: usize = 10;
const LEASES_AT_ONCE: u32 = 4;

fn time_of_refusal(workspace: &Workspace, arguments: &str, words: &str) -> Duration {
    let started = Instant::now();
    let output = workspace.command(arguments).output().unwrap();

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{output:?}");
    assert!(stderr.contains(words), "{output:?}");
    started.elapsed()
}

/// A refused agent keeps trying, so it is killed once it has logged the cause.
fn time_of_logged_refusal(workspace: &Workspace, arguments: &str, words: &str) -> Duration {
    let started = Instant::now();
    let mut command = workspace.command(arguments);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();

    let log = BufReader::new(process.stderr.take().unwrap());
    let is_refused = log.lines().any(|line| line.unwrap().contains(words));
    assert!(is_refused, "`{arguments}` was not refused");
    let time = started.elapsed();

    process.kill().unwrap();
    process.wait().unwrap();
    time
}

fn reach_agent_and_connection_limits() {
    let workspace = Workspace::new();
    let daemon = Daemon::start_secured(&workspace);
    let runtime = Runtime::new().unwrap();

    fill_with_agents(&workspace, &daemon, &runtime);
    time_commands(&workspace, &daemon);
    fill_with_connections(&daemon);

    // The coordinator must still answer.
    workspace.run(&format!("runs {}", daemon.admin_options()));
}

fn fill_with_agents(workspace: &Workspace, daemon: &Daemon, runtime: &Runtime) {
    let started = Instant::now();
    for number in 0..MAX_AGENTS {
        let agent = runtime.block_on(Agent::register(daemon, number, "Model"));
        runtime.spawn(agent.work(LEASES_AT_ONCE, SteadyCard));
    }
    let time = started.elapsed();
    println!("{MAX_AGENTS} agents register in {time:.0?}, one after another.");

    let one_more = format!(
        "agent --credentials agent.toml --coordinator {} --emulate a100 --state-dir agent",
        daemon.url
    );
    let time = time_of_logged_refusal(workspace, &one_more, "a fleet may have 10000 agents");
    println!("One more is refused in {time:.2?}.");
}

fn time_commands(workspace: &Workspace, daemon: &Daemon) {
    let admin = daemon.admin_options();
    workspace.write_benchmark("lone", 1, 1);
    workspace.write_benchmark("walk", 200, 100);
    for command in [
        "agents",
        "submit lone.toml --wait",
        "submit walk.toml --wait",
    ] {
        let time = workspace.run(&format!("{command} {admin}"));
        println!("Beside them, `{command}` takes {time:.2?}.");
    }

    let mut list_agents = workspace.command(&format!("agents --format csv {admin}"));
    let output = list_agents.stdout(Stdio::piped()).output().unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let online = listing.matches("online").count();
    let megabytes = daemon.peak_megabytes();
    println!("{online} are still online, and the coordinator has had {megabytes:.0} MB.");
}

/// Opens connections that send nothing, until there are 100 more than the coordinator allows.
fn fill_with_connections(daemon: &Daemon) {
    let address = daemon.url.strip_prefix("https://").unwrap();
    let room = MAX_CONNECTIONS - MAX_AGENTS;
    let mut connections = Vec::new();
    for _ in 0..room + 100 {
        connections.push(TcpStream::connect(address).unwrap());
    }

    let started = Instant::now();
    wait_until_closed(connections.last().unwrap());
    let time = started.elapsed();
    println!("A connection past {MAX_CONNECTIONS} is closed in {time:.2?}.");

    wait_until_closed(&connections[room - 100]);
    let time = started.elapsed();
    println!("The silent ones within the limit are closed after {time:.0?}.");
}

fn wait_until_closed(mut connection: &TcpStream) {
    assert_eq!(connection.read(&mut [0]).unwrap(), 0);
}

/// Fills the queue with so many runs of `blocks * threads` cells each.
fn reach_queue_limit(runs: usize, blocks: usize, threads: usize) {
    let workspace = Workspace::new();
    let daemon = Daemon::start(&workspace);
    let runtime = Runtime::new().unwrap();
    // The agent takes no leases, so all cells stay queued.
    let _agent = runtime.block_on(Agent::register(&daemon, 0, "Model"));
    workspace.write_benchmark("walk", blocks, threads);
    workspace.write_benchmark("lone", 1, 1);

    let mut slowest = Duration::ZERO;
    for _ in 0..runs {
        slowest = slowest.max(workspace.run("submit walk.toml"));
    }
    let refusal = time_of_refusal(&workspace, "submit lone.toml", "the queue is full");

    // A cancelled run must make room for another.
    workspace.run("cancel 1");
    workspace.run("submit walk.toml");
    let megabytes = daemon.peak_megabytes();

    drop(daemon);
    let started = Instant::now();
    let _daemon = Daemon::start(&workspace);
    let restart = started.elapsed();

    let cells = blocks * threads;
    println!(
        "{runs} runs of {cells} cells: the slowest is queued in {slowest:.2?}, \
         and one more cell is refused in {refusal:.2?}. \
         They take {megabytes:.0} MB, and a restart {restart:.1?}."
    );
}

fn main() {
    allow_many_files();

    reach_agent_and_connection_limits();
    reach_queue_limit(MAX_RUNS, 1, 1);
    reach_queue_limit(MAX_LARGEST_RUNS, 10_000, 100);
}
