//! One function for each command.

mod alerts;
mod backup;
mod bisect;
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
mod setup;
mod site;
mod slurm;
mod token;

use clap::CommandFactory;

use crate::arguments::{Arguments, Command};
use crate::credentials::CredentialsFile;
use crate::failure::Failure;

pub async fn dispatch(
    Arguments {
        command,
        mut global,
    }: Arguments,
) -> Result<(), Failure> {
    global.credentials = CredentialsFile::find(&global)?;
    match command {
        Command::Run {
            submission,
            programs,
        } => run::run(&global, &submission, &programs).await,
        Command::Submit {
            submission,
            wait,
            key,
        } => run::submit(&global, &submission, wait, key).await,
        Command::Check(matrix) => check::check(&global, &matrix).await,
        Command::Explain(matrix) => explain::explain(&global, &matrix).await,
        Command::Init {
            source,
            kernel,
            output,
        } => init::init(&global, &source, kernel.as_deref(), output),
        Command::Doctor => doctor::doctor(&global).await,
        Command::Schema => Ok(crate::output::print_json(&warpfleet_matrix::json_schema())?),
        Command::Results { run, show } => {
            runs::results(&mut global.client().await?, run, global.format, &show).await
        }
        Command::Status { run } => runs::status(&global, run).await,
        Command::Runs { limit } => runs::list(&global, limit).await,
        Command::Cancel { run } => runs::cancel(&global, run).await,
        Command::Compare(options) => compare::compare(&global, &options).await,
        Command::Schedule { action } => schedule::schedule(&global, action).await,
        Command::Alerts(options) => alerts::alerts(&global, options).await,
        Command::Bisect(options) => bisect::bisect(&global, &options).await,
        Command::Changes(filter) => history::changes(&global, filter).await,
        Command::History(filter) => history::history(&global, filter).await,
        Command::Import(options) => import::import(&global, &options).await,
        Command::Dashboard { http, serving } => dashboard::serve(&global, http, serving).await,
        Command::Report { run, output } => dashboard::report(&global, run, output).await,
        Command::Benchmarks { name } => check::benchmarks(&global, name),
        Command::Targets {
            retire: Some(pattern),
            ..
        } => fleet::retire(&global, pattern).await,
        Command::Targets {
            retire: None,
            profiles,
        } => fleet::targets(&global, &profiles).await,
        Command::Agents => fleet::agents(&global).await,
        Command::Drain {
            agent,
            wait,
            resume,
        } => fleet::drain(&global, agent, resume, wait).await,
        Command::Setup(options) => setup::setup(&global, options).await,
        Command::Token { action } => token::token(&global, action).await,
        Command::Backup { file } => backup::back_up(&global, &file),
        Command::Restore { file } => backup::restore(&global, &file),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "warpfleet", &mut script);
            Ok(crate::output::print(|out| out.write_all(&script))?)
        }
        Command::Manual { folder } => Ok(std::fs::create_dir_all(&folder).and_then(|()| {
            clap_mangen::generate_to(Arguments::command().propagate_version(true), folder)
        })?),
        Command::Coordinator(options) => daemons::coordinator(&global, &options).await,
        Command::Agent(options) => daemons::agent(&global, options).await,
        Command::Slurm(options) => slurm::slurm(&global, &options),
        Command::GpuWorker => Ok(warpfleet_agent::serve_as_worker()?),
    }
}
