//! Where cells are to run, on this machine or on a fleet, and how a matrix is prepared for that place.

use warpfleet_agent::Machine;
use warpfleet_matrix::Plan;
use warpfleet_model::Target;
use warpfleet_submitter::{Draft, Prepared};

use super::{profiles, programs};
use crate::arguments::{Profiles, Programs};
use crate::client::Client;
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;
use crate::git;

pub enum Site {
    Machine(Box<Machine>),
    Fleet {
        client: Client,
        targets: Vec<Target>,
    },
}

impl Site {
    /// The fleet of the coordinator that the user has named, or else this machine.
    pub async fn choose(
        context: &Context,
        may_use_gpus: bool,
        options: &Profiles,
    ) -> Result<Self, Failure> {
        let Some(url) = context.named_coordinator() else {
            return Self::machine(may_use_gpus, options).await;
        };
        note(format!("Running on the fleet at {url}."));
        Self::fleet_at(context, &url, options).await
    }

    pub async fn machine(may_use_gpus: bool, options: &Profiles) -> Result<Self, Failure> {
        let profiles = profiles::all(options)?;
        let machine = if may_use_gpus {
            Machine::discover(profiles).await
        } else {
            Machine::without_gpus(profiles)
        };
        Ok(Self::Machine(Box::new(machine)))
    }

    pub async fn fleet_at(
        context: &Context,
        url: &str,
        options: &Profiles,
    ) -> Result<Self, Failure> {
        profiles::forbid_for_fleet(options)?;
        Self::fleet(context.connect(url).await?).await
    }

    /// Prepares a matrix for the daemon's fleet, and returns it with the connection to that daemon.
    pub async fn prepare_for_daemon(
        context: &Context,
        draft: Draft,
        options: &Profiles,
    ) -> Result<(Prepared, Client), Failure> {
        let url = context.daemon_url()?;
        profiles::forbid_for_fleet(options)?;
        let client = context.connect(&url).await?;
        let site = Self::fleet(client.clone()).await?;
        Ok((site.prepare(draft)?, client))
    }

    async fn fleet(client: Client) -> Result<Self, Failure> {
        let targets = client.targets().await?;
        Ok(Self::Fleet { client, targets })
    }

    /// Makes this machine a host target too, if the plan names a host, or has programs and there is no GPU.
    pub fn offer_host_if_needed(&mut self, plan: &Plan, options: &Programs) {
        if let Self::Machine(machine) = self
            && plan.has_programs()
            && (plan.names_hosts() || machine.gpus.is_empty())
        {
            machine.host = Some(programs::host_target(options));
        }
    }

    /// Lets this machine run the plan's programs, if it has any. A fleet's agents have their own options.
    pub fn enable_programs(
        &mut self,
        context: &Context,
        plan: &Plan,
        options: &Programs,
    ) -> Result<(), Failure> {
        if let Self::Machine(machine) = self
            && plan.has_programs()
            && machine.programs.is_none()
        {
            if !options.allow_programs {
                return Err(Failure::BadInput(
                    "this would build and run a program on this machine, which takes --allow-programs".into(),
                ));
            }
            programs::enable_for_command(context, options, machine)?;
        }
        self.offer_host_if_needed(plan, options);
        Ok(())
    }

    pub fn targets(&self) -> Vec<Target> {
        match self {
            Self::Machine(machine) => machine.targets(),
            Self::Fleet { targets, .. } => targets.clone(),
        }
    }

    pub fn prepare(&self, draft: Draft) -> Result<Prepared, Failure> {
        self.prepare_for(draft, &self.targets())
    }

    /// Compiles the matrix for the targets, and notes the git revision of its files.
    pub fn prepare_for(&self, mut draft: Draft, targets: &[Target]) -> Result<Prepared, Failure> {
        let prepared = tokio::task::block_in_place(|| {
            git::look_up_sources(&mut draft)?;
            draft.prepare(targets, &|text| note(text))
        });
        let mut prepared = prepared
            .map_err(|error| Failure::BadInput(self.with_gpu_problem(error.to_string())))?;
        for warning in &prepared.cells.warnings {
            note(self.with_gpu_problem(format!("warning: {warning}")));
        }

        let roots = &prepared.submission.roots;
        let revision = git::revision_of(roots, || prepared.inputs());
        prepared.submission.checkout_roots = git::paths_in_checkout(roots).unwrap_or_default();
        prepared.submission.revision = revision;
        Ok(prepared)
    }

    /// If the message is about a GPU target and this machine has no GPU, adds the reason for that.
    fn with_gpu_problem(&self, message: String) -> String {
        if let Self::Machine(machine) = self
            && let Some(problem) = &machine.gpu_problem
            && message.contains("`gpu:")
        {
            return format!("{message}\n  this machine has no GPU: {problem}");
        }
        message
    }
}
