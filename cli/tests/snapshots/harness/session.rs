//! A user's session in a fresh home folder, with a transcript of the commands and their output.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rusqlite::Connection;
use tempfile::TempDir;

use super::{filters, wait_until};

const KERNEL: &str = include_str!("../inputs/walk.ptx");

/// The files that every home starts with, by name.
const INPUTS: [(&str, &str); 11] = [
    (".gitignore", "warpfleet/\n*.token\n"),
    ("walk.ptx", KERNEL),
    ("walk.toml", include_str!("../inputs/walk.toml")),
    ("mixed.toml", include_str!("../inputs/mixed.toml")),
    ("tuned.toml", include_str!("../inputs/tuned.toml")),
    ("suite.toml", include_str!("../inputs/suite.toml")),
    ("rich.toml", include_str!("../inputs/rich.toml")),
    ("nightly.toml", include_str!("../inputs/nightly.toml")),
    ("history.csv", include_str!("../inputs/history.csv")),
    ("nvbench.json", include_str!("../inputs/nvbench.json")),
    (
        "google-benchmark.json",
        include_str!("../inputs/google-benchmark.json"),
    ),
];

const DATABASE: &str = "warpfleet/warpfleet.db";

/// Commands use the token in this file, once it exists.
pub const TOKEN_FILE: &str = "admin.token";

pub struct Session {
    home: TempDir,
    transcript: RefCell<String>,
}

/// What a command printed, and how it ended.
#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Session {
    pub fn new() -> Self {
        let session = Self {
            home: TempDir::new().unwrap(),
            transcript: RefCell::default(),
        };
        for (name, text) in INPUTS {
            session.write(name, text);
        }
        session.write("trap.ptx", &KERNEL.replace("ret;", "trap;"));
        session.write("long.ptx", &KERNEL.replace("%r4, 64", "%r4, 128"));
        session
    }

    /// Compares the transcript with `expected/NAME.snap`.
    #[track_caller]
    pub fn check(&self, name: &str) {
        self.check_with_filters(name, &[]);
    }

    /// Like `check`, but first replaces the matches of each regular expression by its text.
    #[track_caller]
    pub fn check_with_filters(&self, name: &str, replacements: &[(&str, &str)]) {
        let mut settings = filters::settings(self.home.path());
        for (pattern, replacement) in replacements {
            settings.add_filter(pattern, *replacement);
        }
        let transcript = self.transcript.take();
        settings.bind(|| insta::assert_snapshot!(name, transcript));
    }

    /// Adds an entry to the transcript.
    pub fn record(&self, heading: &str, text: &str) {
        let mut transcript = self.transcript.borrow_mut();
        *transcript += &format!("{heading}\n{text}");
        // insta ignores the difference between line endings, but a reader of CSV may not.
        *transcript = transcript.replace('\r', "[CR]");
        if !text.is_empty() && !text.ends_with('\n') {
            *transcript += "[no newline]\n";
        }
        transcript.push('\n');
    }

    /// Runs a command and records its output. Single quotes keep an argument together.
    pub fn run(&self, arguments: &str) {
        let output = self.output(arguments);
        let mut text = output.stdout;
        for line in output.stderr.lines() {
            text += &format!("[stderr] {line}\n");
        }
        if output.status != 0 {
            text += &format!("[exit status {}]\n", output.status);
        }
        self.record(&format!("$ warpfleet {arguments}"), &text);
    }

    pub fn run_in_every_format(&self, arguments: &str) {
        self.run(arguments);
        for format in ["json", "csv", "markdown"] {
            self.run(&format!("{arguments} --format {format}"));
        }
    }

    /// Runs a command that must succeed, and gives its standard output without recording it.
    #[track_caller]
    pub fn prepare(&self, arguments: &str) -> String {
        let output = self.output(arguments);
        assert_eq!(output.status, 0, "{arguments}: {output:#?}");
        output.stdout
    }

    /// Runs a command without recording it.
    pub fn output(&self, arguments: &str) -> Output {
        let output = self.warpfleet(arguments).output().unwrap();
        Output {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Repeats a command until its standard output contains `text`.
    #[track_caller]
    pub fn wait_for(&self, arguments: &str, text: &str) {
        wait_until(arguments, || self.output(arguments).stdout.contains(text));
    }

    /// Starts a command that keeps running, and waits until it has logged `ready`.
    pub fn start(&self, arguments: &str, ready: &str) -> Daemon {
        let mut command = self.warpfleet(arguments);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut daemon = Daemon {
            process: command.spawn().unwrap(),
            log: String::new(),
        };

        let mut stderr = BufReader::new(daemon.process.stderr.take().unwrap());
        while !daemon.log.contains(ready) {
            let bytes = stderr.read_line(&mut daemon.log).unwrap();
            assert!(bytes > 0, "{arguments} has ended: {}", daemon.log);
        }
        // The process would block once nobody empties the pipe.
        std::thread::spawn(move || std::io::copy(&mut stderr, &mut std::io::sink()));
        daemon
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Records a file's contents.
    pub fn show(&self, name: &str) {
        self.record(&format!("$ cat {name}"), &self.read(name));
    }

    /// Makes `walk.ptx` slower, by giving it bank conflicts.
    pub fn remove_padding(&self) {
        self.write("walk.ptx", &KERNEL.replace("132", "128"));
    }

    pub fn restore_padding(&self) {
        self.write("walk.ptx", KERNEL);
    }

    /// Commits every file. The author and the date are fixed, so the commit's hash is fixed too.
    pub fn commit(&self, message: &str) {
        self.git("init --quiet --initial-branch main --object-format sha1");
        self.git("add *.ptx *.toml .gitignore");
        self.git(&format!("commit --allow-empty --message '{message}'"));
    }

    pub fn database(&self) -> Connection {
        Connection::open(self.path(DATABASE)).unwrap()
    }

    /// Gives all points of a run one date, since listings by date would otherwise follow the agents' timing.
    pub fn date_points_alike(&self, run: u32) {
        let date = format!("(SELECT ended_at FROM runs WHERE id = {run})");
        let points = format!("result_id IN (SELECT id FROM results WHERE run_id = {run})");
        let update = format!(
            "UPDATE points SET other_date = {date} WHERE {points};
             UPDATE changes SET at = {date}
             WHERE (series_id, position) IN (SELECT series_id, position FROM points WHERE {points})"
        );
        self.database().execute_batch(&update).unwrap();
    }

    /// Replaces the user's name in the database, because the widths of tables depend on it.
    pub fn rename_user(&self) {
        let database = self.database();
        for table in ["runs", "tokens", "schedules", "alert_events"] {
            let update =
                format!("UPDATE {table} SET author = 'user:tester' WHERE author LIKE 'user:%'");
            database.execute(&update, []).unwrap();
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn git(&self, arguments: &str) {
        let mut command = self.command(Path::new("git"), arguments);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
            command.env(format!("GIT_{role}_DATE"), "2024-03-01T12:00:00Z");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "git {arguments}: {output:?}");
    }

    fn warpfleet(&self, arguments: &str) -> Command {
        let binary = std::env::var_os("WARPFLEET_TEST_BINARY")
            .unwrap_or_else(|| OsString::from(env!("CARGO_BIN_EXE_warpfleet")));
        let mut command = self.command(Path::new(&binary), arguments);
        if self.path(TOKEN_FILE).exists() {
            command.env("WARPFLEET_TOKEN_FILE", TOKEN_FILE);
            // If the test's coordinator has died, this keeps commands from the default address.
            command.env("WARPFLEET_DB", self.path(DATABASE));
        }
        command
    }

    /// Gives a command that sees none of the user's settings, and no GPU.
    fn command(&self, program: &Path, arguments: &str) -> Command {
        let home = self.home.path();
        let mut command = Command::new(program);
        command
            .args(split_arguments(arguments))
            .current_dir(home)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", home)
            .env("XDG_DATA_HOME", home)
            .env("XDG_CACHE_HOME", home)
            .env("TZ", "UTC")
            .env("COLUMNS", "100")
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", home.parent().unwrap());
        command
    }
}

/// Splits a command line at spaces, except between single quotes.
fn split_arguments(line: &str) -> Vec<&str> {
    let mut arguments = Vec::new();
    for (index, part) in line.split('\'').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            arguments.push(part);
        } else {
            arguments.extend(part.split_whitespace());
        }
    }
    arguments
}

/// A process in the background, which is killed when this value is dropped.
pub struct Daemon {
    process: Child,
    /// What the process logged until it was ready.
    log: String,
}

impl Daemon {
    /// Gives the URL that follows `words` in the log, without a trailing slash.
    pub fn url_after(&self, words: &str) -> String {
        let (_, rest) = self.log.split_once(words).unwrap();
        let url = rest.split_whitespace().next().unwrap();
        url.trim_end_matches('/').to_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
