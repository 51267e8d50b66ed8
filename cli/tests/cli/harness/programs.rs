//! Benchmarks that are shell scripts.

use serde_json::Value;

use super::home::Home;

/// The options that make an agent run programs, as the target `host:box`.
pub const OFFER_HOST: &str = "--allow-programs --offer-host box";
/// The options that make `run` and `compare` run programs on this machine.
pub const ON_THIS_HOST: &str = "--allow-programs --offer-host box --target host:box";

const BENCHMARK: &str = "name = 'p'\nsource = 'source'\ncommand = ['sh', 'run.sh']\n";

impl Home {
    /// Writes `p.toml`, which runs this script. The header of the script's CSV is printed for it.
    pub fn write_program(&self, script: &str) {
        self.write_program_with(script, "");
    }

    /// Does the same as `write_program`, and appends some settings to `p.toml`.
    pub fn write_program_with(&self, script: &str, settings: &str) {
        let script = format!("echo benchmark,axis.size,time_ns,status\n{script}");
        self.write("source/run.sh", &script);
        self.write("p.toml", &format!("{BENCHMARK}{settings}"));
    }

    /// Runs `p.toml`, which must succeed, and returns the run.
    #[track_caller]
    pub fn run_program(&self) -> Value {
        self.json(&format!("run p.toml {ON_THIS_HOST}"))
    }

    /// Runs `p.toml`, whose only cell must fail, and returns that cell's result.
    #[track_caller]
    pub fn run_failing_program(&self, options: &str) -> Value {
        let ended = self.run_as_json(&format!("run p.toml {ON_THIS_HOST} {options}"));
        ended.expect(1, "1 of 1 cells failed").json()["results"][0].take()
    }
}

/// A tracked run of `p.toml` that needs no coordinator.
pub fn track_program() -> String {
    format!("run p.toml {ON_THIS_HOST} --track")
}
