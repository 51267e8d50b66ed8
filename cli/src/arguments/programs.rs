//! The options with which this machine runs users' programs.

use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;

use super::values::{host, size};

#[derive(Args, Default)]
#[command(next_help_heading = "Programs")]
pub struct Programs {
    /// Build and run benchmarks that are programs, in a sandbox
    #[arg(long, env = "WARPFLEET_ALLOW_PROGRAMS", value_parser = BoolishValueParser::new())]
    pub allow_programs: bool,
    /// Offer this machine as host:NAME, for programs that need no GPU [default NAME: the host's name]
    #[arg(long, value_name = "NAME", env = "WARPFLEET_OFFER_HOST", num_args = 0..=1, value_parser = host)]
    pub offer_host: Option<Option<String>>,
    /// A folder that they may read besides /usr and /opt, such as a Python environment
    #[arg(
        long = "program-path",
        value_name = "DIR",
        env = "WARPFLEET_PROGRAM_PATH",
        value_delimiter = ':'
    )]
    pub program_paths: Vec<PathBuf>,
    /// The memory that a build or a program may take [default: half of this machine's]
    #[arg(long, value_name = "SIZE", env = "WARPFLEET_PROGRAM_MEMORY", value_parser = size)]
    pub program_memory: Option<u64>,
    /// What one may write, and what all builds that are kept may take [default: 20GiB]
    #[arg(long, value_name = "SIZE", env = "WARPFLEET_PROGRAM_DISK", value_parser = size)]
    pub program_disk: Option<u64>,
    /// Let builds use the network, this machine's loopback included; programs never can
    #[arg(long, env = "WARPFLEET_BUILD_NETWORK", value_parser = BoolishValueParser::new())]
    pub build_network: bool,
}
