//! `agent`: the daemon that offers this machine to a coordinator until it is told to stop.

use std::time::Duration;

use warpfleet_agent::{Agent, Machine, StateDir, StateDirError, Stop, host_name};

use crate::arguments::{self, DEFAULT_ADDRESS};
use crate::context::Context;
use crate::execution::{profiles, programs};
use crate::failure::Failure;
use crate::system::folders::data_folder;
use crate::system::signals::Interrupts;
use crate::system::systemd;

pub async fn agent(context: &Context, options: &arguments::Agent) -> Result<(), Failure> {
    let profiles = profiles::matching(&options.profiles, &options.emulate)?;
    programs::validate(&options.programs)?;
    let url = context
        .fleet_url()
        .unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let channel = context.lazy_channel(&url)?;
    let Identity { name, state } = claim_identity(options)?;

    let mut machine = Machine::discover(profiles).await;
    if options.programs.allow_programs {
        programs::enable(context, &options.programs, &mut machine, &state.path)?;
    }
    log_offer(&machine, &name, &url);

    let interrupts = Interrupts::catch()?;
    let stop = Stop::default();
    let agent = Agent::new(
        &name,
        machine,
        state,
        options.threads.map(Into::into),
        channel,
    );
    let registered = tokio::spawn(agent.registered());
    let idle = agent.idle(options.leave_when_idle.unwrap_or(Duration::MAX));
    tokio::spawn(systemd::report_health(async || {}));
    tokio::spawn(stop_when_told(idle, interrupts, stop.clone()));

    // A refusal will not go away by itself, and the exit status of bad input tells a service manager so.
    if let Err(refusal) = agent.run(stop).await {
        let reason = refusal.message();
        return Err(Failure::BadInput(format!(
            "{url} refuses this agent: {reason}"
        )));
    }
    if options.leave_when_idle.is_some() && !registered.is_finished() {
        return Err(Failure::Failed(format!("this agent never reached {url}")));
    }
    Ok(())
}

/// Drains the agent when it has been idle or gets a signal, and aborts it at the next signal.
async fn stop_when_told(idle: impl Future<Output = ()>, mut interrupts: Interrupts, stop: Stop) {
    tokio::select! {
        () = idle => tracing::info!("leaving, because there has been no work"),
        () = interrupts.next() => {
            tracing::info!("finishing the cells that have started; a second signal gives them up");
        }
    }
    systemd::say_stopping();
    stop.drain.cancel();

    interrupts.next().await;
    stop.abort.cancel();
}

fn log_offer(machine: &Machine, name: &str, url: &str) {
    if let Some(problem) = &machine.gpu_problem {
        tracing::info!("no GPU: {problem}");
    }
    let targets: Vec<String> = machine
        .targets()
        .into_iter()
        .map(|target| target.name)
        .collect();
    if targets.is_empty() {
        tracing::warn!("there is nothing to offer; --emulate '*' adds every profile");
    } else {
        tracing::info!(name, coordinator = url, "offering {}", targets.join(", "));
    }
}

struct Identity {
    name: String,
    state: StateDir,
}

/// Agents on one host that were given no name take `host`, `host-2` and so on.
fn claim_identity(options: &arguments::Agent) -> Result<Identity, Failure> {
    let first_name = options.name.clone().unwrap_or_else(host_name);
    if let Some(folder) = &options.state_dir {
        return Ok(Identity {
            name: first_name,
            state: StateDir::open(folder)?,
        });
    }

    let agents_folder = data_folder()?.join("agents");
    let mut name = first_name.clone();
    let mut number = 1;
    loop {
        let folder = agents_folder.join(name.replace(['/', '.'], "_"));
        match StateDir::open(&folder) {
            Ok(state) => return Ok(Identity { name, state }),
            Err(StateDirError::InUse(_)) if options.name.is_none() => {
                number += 1;
                name = format!("{first_name}-{number}");
            }
            Err(error) => return Err(error.into()),
        }
    }
}
