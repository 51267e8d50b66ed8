//! One function for each command.

mod alerts;
mod check;
mod compare;
mod daemons;
mod dashboard;
mod doctor;
mod explain;
mod fleet;
mod history;
mod import;
mod init;
mod progress;
mod run;
mod runs;
mod schedule;
mod site;

use crate::arguments::{Arguments, Command};
use crate::failure::Failure;

pub async fn dispatch(Arguments { command, global }: Arguments) -> Result<(), Failure> {
    match command {
        Command::Run(submission) => run::run(&global, &submission).await,
        Command::Submit { submission, wait } => run::submit(&global, &submission, wait).await,
        Command::Check(matrix) => check::check(&global, &matrix).await,
        Command::Explain(matrix) => explain::explain(&global, &matrix).await,
        Command::Init { source, kernel, output } => init::init(&source, kernel.as_deref(), output),
        Command::Doctor => doctor::doctor(&global).await,
        Command::Schema => Ok(crate::output::print_json(&warpfleet_matrix::json_schema())?),
        Command::Results { run, show } => runs::results(&mut global.client().await?, run, global.format, &show).await,
        Command::Status { run } => runs::status(&global, run).await,
        Command::Runs { limit } => runs::list(&global, limit).await,
        Command::Cancel { run } => runs::cancel(&global, run).await,
        Command::Compare(options) => compare::compare(&global, &options).await,
        Command::Schedule { action } => schedule::schedule(&global, action).await,
        Command::Alerts(options) => alerts::alerts(&global, options).await,
        Command::Changes(filter) => history::changes(&global, filter).await,
        Command::History(filter) => history::history(&global, filter).await,
        Command::Import(options) => import::import(&global, &options).await,
        Command::Dashboard { http, hosts } => dashboard::serve(&global, http, hosts).await,
        Command::Report { run, output } => dashboard::report(&global, run, output).await,
        Command::Benchmarks { name } => check::benchmarks(&global, name),
        Command::Targets { retire: Some(pattern), .. } => fleet::retire(&global, pattern).await,
        Command::Targets { retire: None, profiles } => fleet::targets(&global, &profiles).await,
        Command::Agents => fleet::agents(&global).await,
        Command::Coordinator(options) => daemons::coordinator(&global, &options).await,
        Command::Agent(options) => daemons::agent(&global, options).await,
        Command::GpuWorker => Ok(warpfleet_agent::serve_as_worker()?),
    }
}
