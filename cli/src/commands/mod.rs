//! One function for each command, and the `match` that picks it.

mod agent;
mod alerts;
mod backup;
mod benchmarks;
mod bisect;
mod calibrate;
mod capture;
mod check;
mod compare;
mod coordinator;
mod dashboard;
mod destination;
mod doctor;
mod editing;
mod explain;
mod fleet;
mod help;
mod history;
mod import;
mod import_programs;
mod init;
mod launch;
mod ports;
mod results;
mod run;
mod runs;
mod schedule;
mod setup;
mod slurm;
mod token;

use crate::arguments::{Arguments, Command};
use crate::context::Context;
use crate::failure::Failure;

pub async fn dispatch(arguments: Arguments) -> Result<(), Failure> {
    let context = &Context::new(arguments.global)?;
    match arguments.command {
        Command::Run {
            submission,
            programs,
        } => run::run(context, &submission, &programs).await,
        Command::Submit {
            submission,
            wait,
            key,
        } => run::submit(context, &submission, wait, key).await,
        Command::Capture(options) => capture::capture(options).await,
        Command::Check(matrix) => check::check(context, &matrix).await,
        Command::Explain(matrix) => explain::explain(context, &matrix).await,
        Command::Launch(options) => launch::launch(&options).await,
        Command::Calibrate(options) => calibrate::calibrate(context, &options).await,
        Command::Init {
            source,
            kernel,
            output,
        } => init::init(context, &source, kernel.as_deref(), output),
        Command::Results { run, show } => results::results(context, run, &show).await,
        Command::Status { run } => runs::status(context, run).await,
        Command::Runs { action, limit } => match action {
            Some(action) => editing::forget_run(context, action).await,
            None => runs::list(context, limit).await,
        },
        Command::Cancel { run } => runs::cancel(context, run).await,
        Command::Compare(options) => compare::compare(context, &options).await,
        Command::Schedule { action } => schedule::schedule(context, action).await,
        Command::Alerts(options) => alerts::alerts(context, options).await,
        Command::Bisect(options) => bisect::bisect(context, &options).await,
        Command::Changes(filter) => history::changes(context, &filter).await,
        Command::History(filter) => history::history(context, &filter).await,
        Command::Import(options) => import::import(context, &options).await,
        Command::Imports { action, limit } => editing::imports(context, action, limit).await,
        Command::Series { action } => editing::series(context, action).await,
        Command::Projects { action } => editing::projects(context, action).await,
        Command::Dashboard { http, serving } => dashboard::serve(context, http, serving).await,
        Command::Report { run, output } => dashboard::report(context, run, output).await,
        Command::Benchmarks { name } => benchmarks::benchmarks(context, name),
        Command::Targets { retire, profiles } => match retire {
            Some(pattern) => fleet::retire(context, &pattern).await,
            None => fleet::targets(context, &profiles).await,
        },
        Command::Agents => fleet::agents(context).await,
        Command::Drain {
            agent,
            wait,
            resume,
        } => {
            if resume {
                fleet::resume(context, agent).await
            } else {
                fleet::drain(context, agent, wait).await
            }
        }
        Command::Setup(options) => setup::setup(context, options).await,
        Command::Token { action } => token::token(context, action).await,
        Command::Backup { file } => backup::back_up(context, &file),
        Command::Restore { file } => backup::restore(context, &file),
        Command::Completions { shell } => help::completions(shell),
        Command::Manual { folder } => help::manual(&folder),
        Command::Doctor => doctor::doctor(context).await,
        Command::Schema => help::schema(),
        Command::Coordinator(options) => coordinator::coordinator(context, &options).await,
        Command::Agent(options) => agent::agent(context, &options).await,
        Command::Slurm(options) => slurm::slurm(context, &options),
        Command::GpuWorker => Ok(warpfleet_agent::serve_as_worker()?),
        Command::GpuCounter { folder } => Ok(warpfleet_agent::serve_as_counter(&folder)?),
    }
}
