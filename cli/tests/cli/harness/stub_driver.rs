//! Commands that load the stub driver, and so see the cards that a test makes up.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use warpfleet_stub_driver::HOST_VARIABLE;
pub use warpfleet_stub_driver::{Card, ComputeMode, Host, KernelFault};

use super::home::Home;
use super::process::{Ended, Process, run_to_end};
use super::waiting::wait_until;

/// If this file exists, the stub adds a line to it for each allocation, launch and profiler's call.
pub const JOURNAL: &str = "driver/journal";
/// The source of a library that answers as the toolkit's stubs do, with `CUDA_ERROR_STUB_LIBRARY` and
/// `NVML_ERROR_DRIVER_NOT_LOADED`.
pub const TOOLKIT_STUB: &str =
    "int cuDriverGetVersion() { return 34; } int nvmlInit_v2() { return 9; }";

const HOST_FILE: &str = "driver/host.json";

impl Home {
    /// Installs the stub driver in the folder `driver`, with these cards.
    pub fn with_cards(self, cards: &[Card]) -> Self {
        self.set_host(&Host {
            cards: cards.into(),
            ..Host::default()
        });
        for name in ["libcuda.so.1", "libnvidia-ml.so.1"] {
            std::os::unix::fs::symlink(stub_library(), self.path("driver").join(name)).unwrap();
        }
        self
    }

    /// Changes what workers see that start from now on.
    pub fn set_host(&self, host: &Host) {
        // A worker that starts meanwhile must not read half a file.
        self.write("driver/next.json", &serde_json::to_string(host).unwrap());
        std::fs::rename(self.path("driver/next.json"), self.path(HOST_FILE)).unwrap();
    }

    /// Takes a card in exclusive mode as a user's program would, unless a worker has it.
    pub fn try_hold(&self, card: &Card) -> Option<File> {
        card.try_hold(&self.path(HOST_FILE))
    }

    /// Compiles a shared library from C, and copies it to each of the paths.
    pub fn install_library(&self, source: &str, paths: &[&str]) {
        self.write("library.c", source);
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-o", "library.so", "library.c"]);
        run_to_end(compile.current_dir(self.folder())).success();
        for path in paths {
            self.write(path, "");
            self.copy("library.so", path);
        }
    }

    pub fn stub_command(&self, arguments: &str) -> Command {
        let mut command = self.command(arguments);
        command
            .env("LD_LIBRARY_PATH", self.path("driver"))
            .env(HOST_VARIABLE, self.path(HOST_FILE))
            .env_remove("CUDA_VISIBLE_DEVICES");
        command
    }

    /// Runs a command with the stub driver and `--format json`. It may fail.
    pub fn run_on_stub(&self, arguments: &str) -> Ended {
        run_to_end(&mut self.stub_command(&format!("{arguments} --format json")))
    }

    /// Runs a command with the stub driver that must succeed, and returns its JSON.
    #[track_caller]
    pub fn json_on_stub(&self, arguments: &str) -> Value {
        self.run_on_stub(arguments).success().json()
    }

    /// Starts an agent with the stub driver and this `CUDA_VISIBLE_DEVICES`, and waits until it has registered.
    /// It logs to `NAME.log`.
    pub fn stub_agent(&self, name: &str, visible_devices: &str) -> Process {
        let url = self.coordinator_url();
        let mut command = self.stub_command(&format!("agent --coordinator {url} --name {name}"));
        let log = format!("{name}.log");
        command
            .env("CUDA_VISIBLE_DEVICES", visible_devices)
            .stderr(File::create(self.path(&log)).unwrap());

        let agent = Process::start_uncaptured(&mut command);
        wait_until(|| self.read(&log).contains("registered"));
        agent
    }
}

/// Cargo builds the library as a dependency of the tests, into the folder of their own binary.
pub fn stub_library() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    tests.with_file_name("libwarpfleet_stub_driver.so")
}
