//! Runs that belong to this process, and so end when it is interrupted.

use tempfile::TempDir;
use tokio::task::JoinHandle;
use warpfleet_agent::{Agent, Machine, StateDir, Stop, host_name};
use warpfleet_coordinator::Role;
use warpfleet_model::{RepeatedCell, RunId};
use warpfleet_results::Results;
use warpfleet_submitter::{Draft, Prepared};

use super::{Site, progress, submit};
use crate::arguments::Tags;
use crate::client::Client;
use crate::context::Context;
use crate::failure::Failure;
use crate::system::folders::temporary_folder;
use crate::system::signals::Interrupts;

/// Carries out one run after another. A session must be closed, whether or not its runs succeed.
pub struct Session {
    client: Client,
    interrupts: Interrupts,
    agent: Option<LocalAgent>,
    last_run: Option<RunId>,
}

impl Session {
    /// If the site is this machine, this starts a coordinator and an agent inside the process.
    pub async fn open(context: &Context, site: Site) -> Result<Self, Failure> {
        let mut interrupts = Interrupts::catch()?;
        let mut agent = None;
        let client = match site {
            Site::Fleet { client, .. } => client,
            Site::Machine(machine) => {
                let client = Client::in_process(&context.database()?, Role::Local).await?;
                agent = Some(LocalAgent::start(*machine, &client, &mut interrupts).await?);
                client
            }
        };
        Ok(Self {
            client,
            interrupts,
            agent,
            last_run: None,
        })
    }

    /// Prepares and runs one matrix in a session of its own.
    ///
    /// Returns the run once it has ended or was interrupted, with the client that can fetch its results.
    pub async fn run_once(
        context: &Context,
        site: Site,
        draft: Draft,
        tags: &Tags,
    ) -> Result<(RunId, Client), Failure> {
        let prepared = site.prepare(draft)?;
        let mut session = Self::open(context, site).await?;
        let run = session.start_and_wait(prepared, tags).await;
        let client = session.close().await?;
        Ok((run?, client))
    }

    /// Runs a matrix, and returns its results. Fails unless all of its cells have ended.
    pub async fn run(&mut self, prepared: Prepared, tags: &Tags) -> Result<Results, Failure> {
        let run = self.start_and_wait(prepared, tags).await?;
        self.complete_results(run).await
    }

    /// Measures cells of earlier runs again, in the given order. Fails unless all of them have ended.
    pub async fn repeat(
        &mut self,
        name: String,
        cells: Vec<RepeatedCell>,
    ) -> Result<Results, Failure> {
        let run = self.client.repeat(name, cells).await?.id;
        self.wait(run).await?;
        self.complete_results(run).await
    }

    /// Lets the agent deliver what it has finished, and then cancels a run that was interrupted.
    pub async fn close(self) -> Result<Client, Failure> {
        if let Some(agent) = self.agent {
            agent.stop.abort.cancel();
            agent.task.await??;
        }
        if let Some(run) = self.last_run {
            self.client.cancel_run(run).await?;
        }
        Ok(self.client)
    }

    async fn start_and_wait(&mut self, prepared: Prepared, tags: &Tags) -> Result<RunId, Failure> {
        let run = submit::start_run(&self.client, prepared, tags, None)
            .await?
            .id;
        self.wait(run).await?;
        Ok(run)
    }

    async fn wait(&mut self, run: RunId) -> Result<(), Failure> {
        self.last_run = Some(run);
        progress::wait(&self.client, run, &mut self.interrupts).await?;
        Ok(())
    }

    async fn complete_results(&self, run: RunId) -> Result<Results, Failure> {
        let results = self.client.results(Some(run)).await?;
        if results.run.is_running() {
            return Err(interrupted());
        }
        progress::require_done(&results.run)?;
        Ok(results)
    }
}

/// An agent inside this process.
struct LocalAgent {
    stop: Stop,
    task: JoinHandle<Result<(), tonic::Status>>,
    /// The folder is removed when this field is dropped.
    _state_folder: TempDir,
}

impl LocalAgent {
    /// Returns once the agent has registered.
    async fn start(
        machine: Machine,
        client: &Client,
        interrupts: &mut Interrupts,
    ) -> Result<Self, Failure> {
        let state_folder = temporary_folder()?;
        let state = StateDir::open(state_folder.path())?;
        let agent = Agent::new(&host_name(), machine, state, None, client.channel());

        let stop = Stop::default();
        let registered = agent.registered();
        let mut task = tokio::spawn(agent.run(stop.clone()));
        tokio::select! {
            () = registered => {}
            ended = &mut task => {
                ended??;
                return Err(Failure::Failed("the agent ended before it had registered".into()));
            }
            () = interrupts.next() => return Err(interrupted()),
        }
        Ok(Self {
            stop,
            task,
            _state_folder: state_folder,
        })
    }
}

fn interrupted() -> Failure {
    Failure::Failed("interrupted".into())
}
