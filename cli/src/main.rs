//! The `warpfleet` command: arguments in, tables out.

mod arguments;
mod commands;
mod connection;
mod credentials;
mod destination;
mod failure;
mod git;
mod output;
mod private;
mod profiles;
mod programs;
mod signals;
mod spool;
mod systemd;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use arguments::{Arguments, Command};
use failure::Failure;

/// The system's allocator takes a fifth of a busy coordinator's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let ending = match arguments.command {
        Command::GpuWorker => warpfleet_agent::serve_as_worker().map_err(Failure::from),
        _ => run(arguments),
    };
    ending.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let is_daemon = matches!(
        arguments.command,
        Command::Coordinator(_) | Command::Agent(_)
    );
    let level = if is_daemon {
        "warn,warpfleet=info"
    } else {
        "error,warpfleet_agent::turn=info"
    };
    let filter = EnvFilter::try_from_env("WARPFLEET_LOG").unwrap_or_else(|_| level.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false);
    let logs = logs
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    if systemd::is_logging_to_journal() {
        logs.without_time().init()
    } else {
        logs.init()
    }

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()?;
    let ending = runtime.block_on(commands::dispatch(arguments));
    // Lets the store close its file, without waiting for work that was interrupted.
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    ending
}

/// Tells the user something on standard error, which may be closed.
fn note(text: impl AsRef<str>) {
    _ = writeln!(std::io::stderr(), "{}", output::printable(text.as_ref()));
}
