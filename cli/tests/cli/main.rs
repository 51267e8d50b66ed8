//! The real binary, in real processes. Tests wait for conditions, never for time.
#![allow(clippy::unwrap_used)]

mod access;
mod alerts;
mod bisect;
mod browser;
mod compare;
mod compilers;
mod dashboard;
mod explain;
mod faults;
mod files;
mod fleet;
mod history;
mod local;
mod monitoring;
mod on_a_gpu;
mod operations;
mod owners;
mod pretend_gpu;
mod programs;
mod questions;
mod releases;
mod restore;
mod sandbox;
mod schedules;
mod slurm;
mod storage;
mod tuning;
mod webhooks;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Two quick cells for each target.
const QUICK: &str =
    "bank-conflicts --axis degree=1,32 --axis fmas=0 --axis blocks=2 --axis accesses=64";
/// Keeps the emulator busy for minutes, so a test can act in the middle of it.
const SLOW: &str = "[[benchmark]]\nuse = 'pitch'\naxes = { rows = { from = 600, to = 1600 } }";

const ANY_PORT: &str = "127.0.0.1:0";
/// In a home.
const DATABASE: &str = "warpfleet/warpfleet.db";

/// A user with a home of their own, in which commands run.
struct Home(TempDir);

#[derive(Debug)]
struct Ended {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ended {
    #[track_caller]
    fn expect(self, status: i32, said: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(said),
            "{self:#?}"
        );
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Killed if the test ends first.
struct Process(Option<Child>);

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(Some(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    /// What follows `words` in the first line of standard error that has them. Later lines are dropped.
    fn says(&mut self, words: &str) -> String {
        let mut lines = BufReader::new(self.0.as_mut().unwrap().stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let rest = lines
            .find_map(|line| Some(line.split_once(words)?.1.to_owned()))
            .expect(words);
        std::thread::spawn(move || lines.count());
        rest
    }

    fn end(mut self) -> Ended {
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended {
            status: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn with(self, name: &str, text: &str) -> Self {
        self.write(name, text);
        self
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn git(&self, arguments: &str) -> String {
        let mut command = Command::new("git");
        command
            .args([
                "-c",
                "user.name=Test",
                "-c",
                "user.email=test@example.invalid",
            ])
            .args(arguments.split(' '));
        let command = command
            .current_dir(self.0.path())
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        Process::start(command)
            .end()
            .expect(0, "")
            .stdout
            .trim()
            .into()
    }

    /// Commits the home's kernels and matrices on `main`, and gives the commit.
    fn commit(&self) -> String {
        self.write(".gitignore", "warpfleet/\n");
        for step in [
            "init --quiet --initial-branch main",
            "add --all",
            "commit --allow-empty --message change",
        ] {
            self.git(step);
        }
        self.git("rev-parse HEAD")
    }

    /// Of the home's own database.
    fn sql(&self, statement: &str) {
        rusqlite::Connection::open(self.path(DATABASE))
            .unwrap()
            .execute_batch(statement)
            .unwrap();
    }

    /// The one value that a query of the home's own database gives.
    fn query<T: rusqlite::types::FromSql>(&self, query: &str) -> T {
        rusqlite::Connection::open(self.path(DATABASE))
            .unwrap()
            .query_row(query, [], |row| row.get(0))
            .unwrap()
    }

    /// It sees a GPU only if `arguments` name one or start an agent called `gpu`.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpfleet"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        for name in ["XDG_DATA_HOME", "XDG_CACHE_HOME"] {
            command.env(name, self.0.path());
        }
        let is_setting = |name: &str| {
            name == "COLUMNS" || (name.starts_with("WARPFLEET_") && !name.contains("NV"))
        };
        std::env::vars()
            .filter(|(name, _)| is_setting(name))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command.env("NO_PROXY", "127.0.0.1");
        if !arguments.contains("gpu") {
            command.env("CUDA_VISIBLE_DEVICES", "");
        }
        command
    }

    fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments))
    }

    fn run(&self, arguments: &str) -> Ended {
        self.start(arguments).end()
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --format json"))
            .expect(0, "")
            .json()
    }

    /// Repeats a command until its JSON meets the condition.
    #[track_caller]
    fn until(&self, arguments: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let ended = self.run(&format!("{arguments} --format json"));
            if ended.status == Some(0) && condition(&ended.json()) {
                return ended.json();
            }
            assert!(started.elapsed() < Duration::from_secs(180), "{ended:#?}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// Serves the home's own database, where clients find it. Also gives its URL.
    fn coordinator(&self, address: &str, options: &str) -> (Process, String) {
        let mut process = self.start(&format!("coordinator --listen {address} {options}"));
        let url = process
            .says("listening on ")
            .split(' ')
            .next()
            .unwrap()
            .to_owned();
        (process, url)
    }

    /// Of the coordinator that serves the home's own database.
    fn daemon_url(&self) -> String {
        warpfleet_coordinator::daemon_address(&self.path("warpfleet/warpfleet.db")).unwrap()
    }

    fn agent(&self, url: &str, name: &str, options: &str) -> Process {
        let mut process = self.start(&format!(
            "agent --coordinator {url} --name {name} --threads 1 {options}"
        ));
        process.says("registered");
        process
    }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(180));
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn results(run: &Value) -> &[Value] {
    run["results"].as_array().unwrap()
}

/// One field of every result.
fn column(run: &Value, field: &str) -> Vec<Value> {
    results(run)
        .iter()
        .map(|result| result[field].clone())
        .collect()
}

/// Some fields of each item of a list.
fn pick(list: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| Value::from_iter(fields.iter().map(|&field| item[field].clone()));
    list.as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    assert!(
        text.to_string().contains(words),
        "{words:?} is not in {}",
        text.to_string()
    );
}

/// The one result with these `axis=value` pairs.
fn find<'a>(run: &'a Value, axes: &str) -> &'a Value {
    let has = |result: &Value, pair: &str| {
        pair.split_once('=').is_some_and(|(axis, value)| {
            result["axes"][axis].to_string().trim_matches('"') == value
        })
    };
    let found: Vec<_> = results(run)
        .iter()
        .filter(|result| axes.split(' ').all(|pair| has(result, pair)))
        .collect();
    assert_eq!(found.len(), 1, "{axes}");
    found[0]
}

#[track_caller]
fn assert_ratio(
    run: &Value,
    common: &str,
    [slower, faster]: [&str; 2],
    expected: std::ops::Range<f64>,
) {
    let [slower, faster] = [slower, faster].map(|own| {
        find(run, &format!("{common} {own}"))["time_ns"]
            .as_f64()
            .unwrap()
    });
    assert!(expected.contains(&(slower / faster)), "{slower} / {faster}");
}
