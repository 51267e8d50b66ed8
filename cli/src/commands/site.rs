//! Where cells are to run, this machine or a fleet, and the way there.

use std::collections::BTreeSet;

use tempfile::TempDir;
use tokio::task::JoinHandle;
use warpfleet_agent::{Agent, Machine, StateDir, Stop, host_name};
use warpfleet_coordinator::Role;
use warpfleet_matrix::Plan;
use warpfleet_model::Target;
use warpfleet_proto::{CHUNK_BYTES, Channel, blob_id, required, v1};
use warpfleet_results::Results;
use warpfleet_submitter::{Draft, Prepared};

use super::{fleet, progress, run, runs};
use crate::arguments::{Global, Priority, Profiles, Programs, Tags};
use crate::connection::{self, Client, patiently};
use crate::failure::Failure;
use crate::signals::Interrupts;
use crate::{git, note};

pub enum Site {
    Machine(Box<Machine>),
    Fleet(Channel, Vec<Target>),
}

impl Site {
    /// The fleet of the coordinator that was named, or else this machine.
    pub async fn chosen(
        global: &Global,
        may_use_gpus: bool,
        profiles: &Profiles,
    ) -> Result<Self, Failure> {
        let Some(url) = global.named_coordinator() else {
            return Self::machine(may_use_gpus, profiles).await;
        };
        note(format!("Running on the fleet at {url}."));
        Ok(Self::fleet(global, &url, profiles).await?.0)
    }

    pub async fn machine(may_use_gpus: bool, profiles: &Profiles) -> Result<Self, Failure> {
        let profiles = profiles.all()?;
        Ok(Self::Machine(
            if may_use_gpus {
                Machine::discover(profiles).await
            } else {
                Machine::without_gpus(profiles)
            }
            .into(),
        ))
    }

    pub async fn fleet(
        global: &Global,
        url: &str,
        profiles: &Profiles,
    ) -> Result<(Self, Channel), Failure> {
        profiles.forbid_for_fleet()?;
        let channel = global.connect(url).await?;
        let targets = fleet::known_targets(&mut connection::client(channel.clone())).await?;
        Ok((Self::Fleet(channel.clone(), targets), channel))
    }

    /// This machine is a host too if the plan names one, or has programs and no GPU for them.
    pub fn with_host(mut self, plan: &Plan, programs: &Programs) -> Self {
        if let Self::Machine(machine) = &mut self
            && plan.has_programs()
            && (plan.names_hosts() || machine.gpus.is_empty())
        {
            machine.host = Some(programs.host());
        }
        self
    }

    /// A fleet's agents have their own options.
    pub fn equipped(
        mut self,
        global: &Global,
        plan: &Plan,
        programs: &Programs,
    ) -> Result<Self, Failure> {
        if let Self::Machine(machine) = &mut self
            && plan.has_programs()
            && machine.programs.is_none()
        {
            if !programs.allow_programs {
                return Err(Failure::BadInput(
                    "this would build and run a program on this machine, which takes --allow-programs".into(),
                ));
            }
            programs.equip_for_command(global, machine)?;
        }
        Ok(self.with_host(plan, programs))
    }

    pub fn targets(&self) -> Vec<Target> {
        match self {
            Self::Machine(machine) => machine.targets(),
            Self::Fleet(_, targets) => targets.clone(),
        }
    }

    pub fn prepare(&self, draft: Draft) -> Result<Prepared, Failure> {
        self.prepare_for(draft, &self.targets())
    }

    pub fn prepare_for(&self, mut draft: Draft, targets: &[Target]) -> Result<Prepared, Failure> {
        let gpu_problem = if let Self::Machine(machine) = self {
            machine.gpu_problem.as_ref()
        } else {
            None
        };
        let explained = |text: String| match gpu_problem {
            Some(problem) if text.contains("`gpu:") => {
                format!("{text}\n  this machine has no GPU: {problem}")
            }
            _ => text,
        };
        let prepared = tokio::task::block_in_place(|| {
            git::look_up_sources(&mut draft)?;
            draft.prepare(targets, &|text| note(text))
        });
        let mut prepared =
            prepared.map_err(|error| Failure::BadInput(explained(error.to_string())))?;
        prepared
            .cells
            .warnings
            .iter()
            .for_each(|warning| note(explained(format!("warning: {warning}"))));
        prepared.submission.revision =
            git::revision_of(&prepared.submission.roots, || prepared.files());
        prepared.submission.checkout_roots =
            git::paths_in_checkout(&prepared.submission.roots).unwrap_or_default();
        Ok(prepared)
    }

    /// On this machine, starts a coordinator and an agent inside this process.
    pub async fn open(self, global: &Global) -> Result<Session, Failure> {
        let mut interrupts = Interrupts::catch()?;
        let machine = match self {
            Self::Fleet(channel, _) => {
                return Ok(Session {
                    channel,
                    interrupts,
                    agent: None,
                    last_run: None,
                });
            }
            Self::Machine(machine) => *machine,
        };
        let channel = connection::start_inside(&global.database()?, Role::Local).await?;
        let (state, stop) = (crate::private::temporary_folder()?, Stop::default());
        let agent = Agent::new(
            &host_name(),
            machine,
            StateDir::open(state.path())?,
            None,
            channel.clone(),
        );
        let (registered, mut task) = (agent.registered(), tokio::spawn(agent.run(stop.clone())));
        tokio::select! {
            () = registered => {}
            refusal = &mut task => {
                refusal??;
                return Err(Failure::Failed("the agent ended before it had registered".into()));
            }
            () = interrupts.next() => return Err(Failure::Failed("interrupted".into())),
        }
        Ok(Session {
            channel,
            interrupts,
            agent: Some(OwnAgent {
                stop,
                task,
                _state: state,
            }),
            last_run: None,
        })
    }
}

struct OwnAgent {
    stop: Stop,
    task: JoinHandle<Result<(), tonic::Status>>,
    _state: TempDir,
}

/// Runs that belong to this process, one after another. It must be closed.
pub struct Session {
    channel: Channel,
    interrupts: Interrupts,
    agent: Option<OwnAgent>,
    last_run: Option<i64>,
}

impl Session {
    pub fn client(&self) -> Client {
        connection::client(self.channel.clone())
    }

    /// Returns the run's number once it has ended, or was interrupted.
    pub async fn run(&mut self, prepared: Prepared, tags: &Tags) -> Result<i64, Failure> {
        let run = send(&mut self.client(), prepared, tags, None).await?.id;
        self.wait(run).await
    }

    pub async fn wait(&mut self, run: i64) -> Result<i64, Failure> {
        self.last_run = Some(run);
        progress::wait(&mut self.client(), run, &mut self.interrupts)
            .await
            .map(|_| run)
    }

    /// Those of a run that has ended, which fails unless it is complete.
    pub async fn results(&self, run: i64) -> Result<Results, Failure> {
        let results = runs::fetch(&mut self.client(), Some(run), &mut Default::default()).await?;
        match results.run.state.as_str() {
            "running" => Err(Failure::Failed("interrupted".into())),
            _ => run::require_done(&results.run).map(|()| results),
        }
    }

    pub async fn repeat(
        &mut self,
        name: String,
        cells: Vec<v1::RepeatedCell>,
    ) -> Result<Results, Failure> {
        let run = required(
            self.client()
                .repeat(v1::RepeatRequest { name, cells })
                .await?
                .into_inner()
                .run,
            "run",
        )?
        .id;
        self.wait(run).await?;
        self.results(run).await
    }

    /// Cancels a run that was interrupted, once the agent has delivered what it has finished.
    pub async fn close(self) -> Result<Channel, Failure> {
        let mut client = self.client();
        if let Some(agent) = self.agent {
            agent.stop.abort.cancel();
            agent.task.await??;
        }
        if let Some(run) = self.last_run {
            client.cancel_run(v1::CancelRunRequest { run }).await?;
        }
        Ok(self.channel)
    }
}

/// With a key of its own if it is given none, so that it can be sent again when the answer is lost.
pub async fn send(
    client: &mut Client,
    prepared: Prepared,
    tags: &Tags,
    key: Option<String>,
) -> Result<v1::Run, Failure> {
    let (submission, is_named) = (Some(upload(client, prepared, tags).await?), key.is_some());
    let request = v1::SubmitRequest {
        submission,
        key: key.or_else(|| Some(uuid::Uuid::new_v4().to_string())),
    };
    let v1::SubmitResponse { run, repeated } =
        patiently(async || client.submit(request.clone()).await)
            .await?
            .into_inner();
    let run = required(run, "run")?;
    if repeated && is_named {
        note(format!(
            "Run {} has this key already, so no other was started.",
            run.id
        ));
    }
    Ok(run)
}

/// Sends the blobs that the coordinator lacks.
pub async fn upload(
    client: &mut Client,
    mut prepared: Prepared,
    tags: &Tags,
) -> Result<v1::Submission, Failure> {
    tokio::task::block_in_place(|| prepared.add_reading_matter());
    let request = v1::FindMissingBlobsRequest {
        ids: prepared.blobs.ids().map(|id| id.0.into()).collect(),
    };
    let missing = patiently(async || client.find_missing_blobs(request.clone()).await)
        .await?
        .into_inner()
        .ids;
    for id in missing
        .iter()
        .map(|id| blob_id(id))
        .collect::<Result<BTreeSet<_>, _>>()?
    {
        let bytes = prepared
            .blobs
            .get(id)
            .map_err(|reason| Failure::Failed(reason.text))?
            .clone();
        let starts = (0..bytes.len()).step_by(CHUNK_BYTES);
        let chunk = move |start: usize| v1::PutBlobRequest {
            chunk: bytes[start..bytes.len().min(start + CHUNK_BYTES)].into(),
        };
        patiently(async || {
            client
                .put_blob(tokio_stream::iter(starts.clone().map(chunk.clone())))
                .await
        })
        .await?;
    }
    let priority = match tags.terms.priority {
        None => v1::Priority::Unspecified,
        Some(Priority::Low) => v1::Priority::Low,
        Some(Priority::Normal) => v1::Priority::Normal,
        Some(Priority::High) => v1::Priority::High,
    };
    Ok(v1::Submission {
        labels: tags.labels.iter().cloned().collect(),
        track: tags.track,
        priority: priority.into(),
        deadline_s: tags
            .terms
            .deadline
            .map(|deadline| deadline.as_secs() as u32),
        ..prepared.submission
    })
}
