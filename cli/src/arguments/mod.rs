//! The command line. The doc comments here are its help.

mod operations;
mod programs;
mod slurm;
mod tracking;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use operations::{Agent, Coordinator, Serving, Setup, TokenAction};
pub use programs::Programs;
pub use slurm::Slurm;
pub use tracking::{
    AlertAction, Alerts, Between, Bisect, Compare, Import, ScheduleAction, ScheduleName,
    SeriesFilter, Timing,
};
use values::{address, label, time_up_to_a_week};
use warpfleet_matrix::{Metric, Request};

use crate::credentials::CredentialsFile;
use crate::output::Format;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7460";

/// Times CUDA kernels on a fleet of real GPUs and on emulated ones.
#[derive(Parser)]
#[command(name = "warpfleet", version)]
#[command(
    after_help = "Exit status: 0 done, 1 a cell or the command failed or every cell was skipped, 2 bad input, 3 `compare` found a regression."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Global {
    /// The coordinator to talk to [env: WARPFLEET_COORDINATOR]
    #[arg(long, global = true, value_name = "URL", conflicts_with = "db")]
    pub coordinator: Option<String>,
    /// The results database [env: WARPFLEET_DB] [default: warpfleet/warpfleet.db in your data folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub db: Option<PathBuf>,
    /// A file with the coordinator's URL, a token and the certificate authority [env: WARPFLEET_CREDENTIALS]
    #[arg(long = "credentials", global = true, value_name = "FILE")]
    pub credentials_file: Option<PathBuf>,
    /// A file with a token alone [env: WARPFLEET_TOKEN_FILE, or the token itself in WARPFLEET_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The PEM certificate authority to trust in place of the system's [env: WARPFLEET_CA_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// What those three come to.
    #[arg(skip)]
    pub credentials: CredentialsFile,
    /// How to print the output
    #[arg(
        long,
        global = true,
        env = "WARPFLEET_FORMAT",
        default_value = "table",
        ignore_case = true
    )]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run matrices, benchmark files or built-ins on this machine
    Run {
        #[command(flatten)]
        submission: Submission,
        #[command(flatten)]
        programs: Programs,
    },
    /// Queue them on a coordinator's fleet
    Submit {
        #[command(flatten)]
        submission: Submission,
        /// Wait for the run to end and print its results
        #[arg(long)]
        wait: bool,
        /// A name for this submission; a second with the same key gets the first one's run
        #[arg(long)]
        key: Option<String>,
    },
    /// Validate them and count their cells, without running anything
    Check(Matrix),
    /// Say what limits each cell, which source lines are to blame, and the usual cure
    ///
    /// With no target named, it takes this machine's GPUs, or else emulated:h100. A GPU's cell is measured, and is
    /// explained on the nearest profile.
    Explain(Matrix),
    /// Write a first benchmark file for a kernel
    Init {
        /// A .cu, .ptx or .cubin file
        source: String,
        /// The source's first kernel if left out
        #[arg(long, value_name = "NAME")]
        kernel: Option<String>,
        /// Or - for standard output [default: the source's name with .toml]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the cells of a run that have ended
    Results {
        /// The newest if left out
        run: Option<i64>,
        #[command(flatten)]
        show: Show,
    },
    /// Say how far a run has come, and what it waits for
    Status {
        /// The newest if left out
        run: Option<i64>,
    },
    /// List runs, newest first
    Runs {
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// End a run; its finished cells stay
    Cancel { run: i64 },
    /// Compare two runs, two targets or axis values of one run, or the working tree and a git revision
    #[command(
        after_help = "Examples:\n  warpfleet compare 11 12\n  warpfleet compare 12 --between variant=tiled,padded\n  warpfleet compare nightly.toml --against origin/main --format markdown"
    )]
    Compare(Compare),
    /// Run matrices by the clock; lists the schedules by default
    #[command(alias = "schedules")]
    Schedule {
        #[command(subcommand)]
        action: Option<ScheduleAction>,
    },
    /// List, show and triage alerts; lists the open ones by default
    Alerts(Alerts),
    /// Narrow an alert's commits down to one, on the GPU or profile that was hit
    ///
    /// Run it in a checkout that has those commits; it changes nothing there. A program from a git URL needs none.
    Bisect(Bisect),
    /// List the lasting steps and drifts in the series, newest first
    Changes(SeriesFilter),
    /// Print the results of some series
    History(SeriesFilter),
    /// Add nvbench JSON, Google Benchmark JSON or a history CSV to the series
    Import(Import),
    /// Serve the dashboard of a database
    Dashboard {
        /// Where to serve it; beyond loopback that takes TLS and tokens
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7461", value_parser = address)]
        http: SocketAddr,
        #[command(flatten)]
        serving: Serving,
    },
    /// Write a run as one HTML file that needs nothing else
    Report {
        /// The newest if left out
        run: Option<i64>,
        /// Or - for standard output [default: run-RUN.html]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// List the built-in benchmarks, or print one's file
    Benchmarks { name: Option<String> },
    /// List the GPUs and profiles of the fleet, or of this machine if there is no coordinator
    Targets {
        /// Forget matching targets whose agents are away, so that new runs do not wait for them
        #[arg(long, value_name = "PATTERN")]
        retire: Option<String>,
        #[command(flatten)]
        profiles: Profiles,
    },
    /// List the fleet's agents
    Agents,
    /// Let agents finish the cells that have started, and give them no more
    Drain {
        /// An agent's name, with * as a wildcard
        agent: String,
        /// Wait until they hold no cell
        #[arg(long)]
        wait: bool,
        /// Give them cells again
        #[arg(long, conflicts_with = "wait")]
        resume: bool,
    },
    /// Make a fleet's certificates and its first tokens
    Setup(Setup),
    /// Make, list and revoke tokens; lists them by default
    #[command(alias = "tokens")]
    Token {
        #[command(subcommand)]
        action: Option<TokenAction>,
    },
    /// Copy the database, also while it is in use
    Backup { file: PathBuf },
    /// Put a backup in the database's place, and keep what was there
    Restore { file: PathBuf },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Say what this machine can run, and how to get what is missing
    Doctor,
    /// Print the JSON Schema of matrix and benchmark files, for completion in editors
    Schema,
    /// Serve a fleet: queue cells, lease them to agents, store their results
    Coordinator(Coordinator),
    /// Offer this machine's GPUs and some emulated profiles to a coordinator
    Agent(Agent),
    /// Start agents as Slurm jobs, which end when they are idle or near their time limit
    Slurm(Slurm),
    #[command(hide = true, name = warpfleet_agent::WORKER_COMMAND)]
    GpuWorker,
}

#[derive(Args)]
pub struct Matrix {
    /// A matrix, a benchmark file or a built-in's name
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// In place of the files' targets, such as 'gpu:*' or emulated:gtx-480
    #[arg(long = "target", value_name = "PATTERN", value_delimiter = ',')]
    targets: Vec<String>,
    /// Other values for an axis, in every benchmark that has it
    #[arg(long = "axis", value_name = "NAME=V1,V2")]
    axes: Vec<String>,
    #[command(flatten)]
    pub profiles: Profiles,
}

impl Matrix {
    pub fn request(&self) -> Request {
        Request {
            roots: self.files.clone(),
            targets: self.targets.clone(),
            axes: self.axes.clone(),
        }
    }
}

#[derive(Args)]
pub struct Submission {
    #[command(flatten)]
    pub matrix: Matrix,
    #[command(flatten)]
    pub tags: Tags,
    #[command(flatten)]
    pub show: Show,
}

#[derive(Args, Default)]
pub struct Tags {
    /// Stored with the run
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    pub labels: Vec<(String, String)>,
    /// Mark the run as part of its benchmarks' history, not as an experiment
    #[arg(long)]
    pub track: bool,
    #[command(flatten)]
    pub terms: Terms,
}

#[derive(Args, Default)]
pub struct Terms {
    /// On a fleet, higher goes first [default: normal, and low for a schedule]
    #[arg(long, ignore_case = true)]
    pub priority: Option<Priority>,
    /// How long cells wait while no agent of the fleet can take them, before they fail [default: 2h]
    #[arg(long, value_name = "TIME", value_parser = time_up_to_a_week)]
    pub deadline: Option<Duration>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Priority {
    Low,
    Normal,
    High,
}

#[derive(Args)]
pub struct Show {
    /// The figures in the tables, in place of each benchmark's own choice, such as time,gb_per_s,registers
    #[arg(long = "show", value_name = "METRIC", value_delimiter = ',', value_parser = Metric::named)]
    pub metrics: Vec<Metric>,
}

#[derive(Args, Default)]
pub struct Profiles {
    /// A GPU profile of your own, for this machine to emulate
    #[arg(long = "profile", value_name = "FILE")]
    pub profile_files: Vec<String>,
}
