//! The command line. In this folder, the doc comments of clap's types and fields are the `--help` text.

mod capture;
mod editing;
mod matrix;
mod operations;
mod programs;
mod slurm;
mod tracking;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use warpfleet_model::RunId;

pub use self::capture::Capture;
pub use self::editing::{
    Consent, DryRun, ImportAction, NewNames, ProjectAction, RunAction, Selection, SeriesAction,
};
pub use self::matrix::{
    Branch, Calibrate, Launch, Matrix, Profiles, Show, Submission, Tags, Terms,
};
pub use self::operations::{Agent, Coordinator, Serving, Setup, TokenAction};
pub use self::programs::Programs;
pub use self::slurm::Slurm;
pub use self::tracking::{
    AlertAction, Alerts, Bisect, Compare, Import, ScheduleAction, ScheduleName, SeriesFilter,
    Timing, Triage,
};
use self::values::address;
pub use self::values::{Between, DEFAULT_ADDRESS};
use crate::output::Format;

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
    /// Run a program on a GPU, and write its kernels' launches as benchmark files
    ///
    /// The program's output and exit status stay its own. The list of its kernels goes to standard error, and to
    /// kernels.csv in the folder. The files hold the program's data.
    #[command(
        after_help = "Examples:\n  warpfleet capture -- python train.py\n  warpfleet capture --kernel 'sgemm*' --source sgemm.cu -- ./sgemm 4096"
    )]
    Capture(Capture),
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
    /// With no target named, it takes this machine's GPUs, or else emulated:h100. A GPU's cell is measured, with
    /// its hardware counters if the host allows, and is emulated too: on its calibrated profile, or else on the nearest.
    Explain(Matrix),
    /// Run one cell on a GPU without timing it, for ncu, nsys or compute-sanitizer to watch
    #[command(
        after_help = "Examples:\n  ncu --set full warpfleet launch transpose.toml --axis variant=tiled\n  compute-sanitizer warpfleet launch transpose.toml --axis variant=tiled"
    )]
    Launch(Launch),
    /// Measure a GPU's microbenchmarks, and write a profile of it for the emulator
    ///
    /// It takes this machine's GPU, or one of the fleet if you name a coordinator. The GPU must be idle.
    Calibrate(Calibrate),
    /// Write a first benchmark file for a kernel
    Init {
        /// A .cu, .py, .ptx or .cubin file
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
        run: Option<RunId>,
        #[command(flatten)]
        show: Show,
    },
    /// Say how far a run has come, and what it waits for
    Status {
        /// The newest if left out
        run: Option<RunId>,
    },
    /// List runs, newest first, or take one out of the history
    Runs {
        #[command(subcommand)]
        action: Option<RunAction>,
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// End a run; its finished cells stay
    Cancel { run: RunId },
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
    /// Add results that were measured elsewhere to the series
    Import(Import),
    /// List imports, newest first, or undo one
    Imports {
        #[command(subcommand)]
        action: Option<ImportAction>,
        /// How many to list
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// List, rename, merge and delete series; lists them by default
    Series {
        #[command(subcommand)]
        action: Option<SeriesAction>,
    },
    /// List, rename, merge and delete projects, and set their branches; lists them by default
    #[command(alias = "project")]
    Projects {
        #[command(subcommand)]
        action: Option<ProjectAction>,
    },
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
        run: Option<RunId>,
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
    #[command(
        after_help = "WARPFLEET_NCU and WARPFLEET_CUPTI name the tools that read hardware counters, or are `off`."
    )]
    Agent(Agent),
    /// Start agents as Slurm jobs, which end when they are idle or near their time limit
    Slurm(Slurm),
    #[command(hide = true, name = warpfleet_agent::WORKER_COMMAND)]
    GpuWorker,
    #[command(hide = true, name = warpfleet_agent::COUNTING_COMMAND)]
    GpuCounter { folder: PathBuf },
}
