//! The options of `slurm`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;

use super::values::time_with_unit;
use super::{Profiles, Programs};

#[derive(Args)]
#[command(
    after_help = "Example:\n  warpfleet slurm --credentials agent.toml --agents 4 --time 2h -- --partition=gpu --mem=16G"
)]
pub struct Slurm {
    /// How many to start, each in a job of its own
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub agents: u16,
    /// For each agent
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    pub gpus: u16,
    /// Each job's time limit, which is rounded up to minutes
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = time_with_unit)]
    pub time: Duration,
    /// How long before that limit an agent stops taking cells; more than your longest cell takes
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = time_with_unit)]
    pub drain_before: Duration,
    /// An agent ends its job after so long without a cell
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = time_with_unit)]
    pub leave_when_idle: Duration,
    /// Built-in profiles to offer, such as gtx-480, 'tesla-*' or '*'
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub emulate: Vec<String>,
    #[command(flatten)]
    pub profiles: Profiles,
    /// For the emulator [default: the cores that the job may use, less one for each GPU]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Further options for sbatch
    #[arg(last = true, value_name = "SBATCH_OPTION")]
    pub sbatch_options: Vec<OsString>,
    #[command(flatten)]
    pub programs: Programs,
}
