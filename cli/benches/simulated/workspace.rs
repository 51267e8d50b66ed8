//! A temporary folder in which `warpfleet` commands run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tempfile::TempDir;

const DATABASE: &str = "fleet.db";
const KERNEL: &str = include_str!("../../tests/cli/sources/column_walk.ptx");

pub struct Workspace {
    folder: TempDir,
}

impl Workspace {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn database(&self) -> Connection {
        Connection::open(self.path(DATABASE)).unwrap()
    }

    /// A `warpfleet` command whose standard output is discarded.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpfleet"));
        command
            .args(arguments.split(' '))
            .current_dir(self.folder())
            .env("WARPFLEET_DB", DATABASE)
            .env_remove("WARPFLEET_COORDINATOR")
            .env_remove("WARPFLEET_LOG")
            .stdout(Stdio::null());
        command
    }

    /// Runs a command that must succeed, and returns how long it took.
    pub fn run(&self, arguments: &str) -> Duration {
        let started = Instant::now();
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{stderr}");
        started.elapsed()
    }

    /// Writes `NAME.toml`, whose axes `blocks` and `threads` have so many values each.
    pub fn write_benchmark(&self, name: &str, blocks: usize, threads: usize) {
        let benchmark = format!(
            "name = '{name}'\n\
             source = 'walk.ptx'\n\
             kernel = 'walk'\n\
             grid = ['blocks']\n\
             block = ['32 + threads']\n\
             args = [{{ name = 'out', type = 'u32', length = 1024 }}]\n\
             axes = {{ blocks = {{ from = 1, to = {blocks} }}, \
                       threads = {{ from = 1, to = {threads} }} }}"
        );
        self.write("walk.ptx", KERNEL);
        self.write(&format!("{name}.toml"), &benchmark);
    }
}
