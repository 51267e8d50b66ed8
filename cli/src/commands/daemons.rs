//! `coordinator` and `agent`, which run until they are told to stop.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use warpfleet_agent::{Agent, Machine, StateDir, StateDirError, Stop, host_name};
use warpfleet_coordinator::{
    Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Port, Retention, Role, Tls, Webhook,
};

use crate::arguments::{self, DEFAULT_ADDRESS, Global, Serving};
use crate::failure::Failure;
use crate::private::data_folder;
use crate::signals::Interrupts;
use crate::systemd;

fn not_loopback(address: SocketAddr, lack: &str) -> Failure {
    Failure::BadInput(format!(
        "{address} is not loopback, so it takes TLS and tokens, and {lack}; `warpfleet setup` makes both"
    ))
}

pub async fn bind(address: SocketAddr, serving: &Serving) -> Result<Port, Failure> {
    let files = serving.tls_cert.as_ref().zip(serving.tls_key.as_ref());
    let tls = files
        .map(|(chain, key)| Tls::load(chain, key))
        .transpose()
        .map_err(Failure::BadInput)?;
    if tls.is_none() && !address.ip().is_loopback() {
        return Err(not_loopback(
            address,
            "--tls-cert and --tls-key are missing",
        ));
    }
    Port::bind(address, tls)
        .await
        .map_err(|error| Failure::Failed(format!("cannot listen on {address}: {error}")))
}

/// Before the port serves anything.
pub async fn require_tokens(coordinator: &Coordinator, port: &Port) -> Result<(), Failure> {
    match port.address.ip().is_loopback() || coordinator.has_tokens().await? {
        true => Ok(()),
        false => Err(not_loopback(port.address, "the database has no token")),
    }
}

fn duties(options: &arguments::Coordinator) -> Result<Duties, Failure> {
    let urls = options
        .webhooks
        .iter()
        .map(|url| (url, false))
        .chain(options.slack_webhooks.iter().map(|url| (url, true)));
    let urls = BTreeSet::from_iter(urls.filter(|(url, _)| !url.trim().is_empty()));
    let webhooks = urls
        .into_iter()
        .map(|(url, is_slack)| Webhook::new(url, is_slack))
        .collect::<Result<_, _>>();
    Ok(Duties {
        confirmation_budget: options
            .confirmation_budget
            .unwrap_or(Duties::default().confirmation_budget),
        retention: Retention {
            samples: options.keep_samples,
            data: options.keep_data,
        },
        webhooks: webhooks.map_err(Failure::BadInput)?,
    })
}

pub async fn coordinator(global: &Global, options: &arguments::Coordinator) -> Result<(), Failure> {
    let (mut interrupts, database) = (Interrupts::catch()?, global.database()?);
    let duties = duties(options)?;
    // Each agent keeps a connection, and the usual limit is 1,024 files.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let port = bind(options.listen, &options.serving).await?;
    let lease_timeout = options.lease_timeout.unwrap_or(DEFAULT_LEASE_TIMEOUT);
    let coordinator = Coordinator::open(
        &database,
        Role::Daemon {
            address: port.url(),
        },
        lease_timeout,
    )
    .await?;
    require_tokens(&coordinator, &port).await?;
    tracing::info!(database = %database.display(), bound = %port.address, "listening on {}", port.url());
    if let Some(http) = options.http {
        let port = bind(http, &options.serving).await?;
        require_tokens(&coordinator, &port).await?;
        tracing::info!("dashboard at {}/", port.url());
        tokio::spawn(coordinator.clone().serve_dashboard(
            port,
            options.serving.http_hosts.clone(),
            Default::default(),
        ));
    }
    // Everything that was acknowledged is on disk, so there is nothing to wait for.
    tokio::select! {
        served = coordinator.serve_grpc(port) => served.map_err(|error| Failure::Failed(error.to_string())),
        () = coordinator.work(duties) => Ok(()),
        () = systemd::attend(async || coordinator.answer_watchdog().await) => Ok(()),
        () = interrupts.next() => Ok(()),
    }
}

/// Agents on one host that were given no name take `host`, `host-2` and so on.
fn identity(options: &arguments::Agent) -> Result<(String, StateDir), Failure> {
    let base = options.name.clone().unwrap_or_else(host_name);
    if let Some(folder) = &options.state_dir {
        return Ok((base, StateDir::open(folder)?));
    }
    let (folder, mut name, mut number) = (data_folder()?.join("agents"), base.clone(), 1);
    loop {
        match StateDir::open(&folder.join(name.replace(['/', '.'], "_"))) {
            Err(StateDirError::InUse(_)) if options.name.is_none() => number += 1,
            opened => return Ok((name, opened?)),
        }
        name = format!("{base}-{number}");
    }
}

pub async fn agent(global: &Global, options: arguments::Agent) -> Result<(), Failure> {
    let profiles = options.profiles.with_built_ins(&options.emulate)?;
    options.programs.require_allowed_for_host()?;
    let url = global.fleet_url().unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let channel = global.lazy_channel(&url)?;
    let (name, state) = identity(&options)?;
    let mut machine = Machine::discover(profiles).await;
    if options.programs.allow_programs {
        options
            .programs
            .equip(global, &mut machine, state.path.clone())?;
    }
    machine
        .gpu_problem
        .iter()
        .for_each(|problem| tracing::info!("no GPU: {problem}"));
    match &machine
        .targets()
        .into_iter()
        .map(|target| target.name)
        .collect::<Vec<_>>()[..]
    {
        [] => tracing::warn!("there is nothing to offer; --emulate '*' adds every profile"),
        targets => tracing::info!(name, coordinator = url, "offering {}", targets.join(", ")),
    }
    let (stop, mut interrupts) = (Stop::default(), Interrupts::catch()?);
    let agent = Agent::new(
        &name,
        machine,
        state,
        options.threads.map(Into::into),
        channel,
    );
    let registered = tokio::spawn(agent.registered());
    let (idle, agent) = (
        agent.idle(options.leave_when_idle.unwrap_or(Duration::MAX)),
        agent.run(stop.clone()),
    );
    tokio::spawn(systemd::attend(async || {}));
    tokio::spawn(async move {
        tokio::select! {
            () = idle => tracing::info!("leaving, because there has been no work"),
            () = interrupts.next() => tracing::info!("finishing the cells that have started; a second signal gives them up"),
        }
        systemd::say_stopping();
        stop.drain.cancel();
        interrupts.next().await;
        stop.abort.cancel();
    });
    // A refusal does not mend itself, and its own status tells a service manager so.
    agent.await.map_err(|refusal| {
        Failure::BadInput(format!("{url} refuses this agent: {}", refusal.message()))
    })?;
    match options.leave_when_idle {
        Some(_) if !registered.is_finished() => {
            Err(Failure::Failed(format!("this agent never reached {url}")))
        }
        _ => Ok(()),
    }
}
