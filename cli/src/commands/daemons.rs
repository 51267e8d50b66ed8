//! `coordinator` and `agent`, which run until they are told to stop.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use warpfleet_agent::{Agent, Machine, StateDir, StateDirError, Stop, host_name};
use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Duties, Role, Webhook};
use warpfleet_proto::KEEPALIVE;

use crate::arguments::{self, DEFAULT_ADDRESS, Global};
use crate::connection::{data_folder, endpoint};
use crate::failure::Failure;
use crate::signals::Interrupts;

pub async fn bind(address: SocketAddr) -> Result<TcpListener, Failure> {
    TcpListener::bind(address).await.map_err(|error| Failure::Failed(format!("cannot listen on {address}: {error}")))
}

fn duties(options: &arguments::Coordinator) -> Result<Duties, Failure> {
    let urls =
        options.webhooks.iter().map(|url| (url, false)).chain(options.slack_webhooks.iter().map(|url| (url, true)));
    let urls = BTreeSet::from_iter(urls.filter(|(url, _)| !url.trim().is_empty()));
    let webhooks = urls.into_iter().map(|(url, is_slack)| Webhook::new(url, is_slack)).collect::<Result<_, _>>();
    Ok(Duties {
        confirmation_budget: options.confirmation_budget.unwrap_or(Duties::default().confirmation_budget),
        webhooks: webhooks.map_err(Failure::BadInput)?,
    })
}

pub async fn coordinator(global: &Global, options: &arguments::Coordinator) -> Result<(), Failure> {
    let (mut interrupts, database) = (Interrupts::catch()?, global.database()?);
    let duties = duties(options)?;
    let listener = bind(options.listen).await?;
    let address = format!("http://{}", listener.local_addr()?);
    let lease_timeout = options.lease_timeout.unwrap_or(DEFAULT_LEASE_TIMEOUT);
    let coordinator = Coordinator::open(&database, Role::Daemon { address: address.clone() }, lease_timeout).await?;
    tracing::info!(database = %database.display(), "listening on {address}");
    if let Some(http) = options.http {
        let listener = bind(http).await?;
        tracing::info!("dashboard at http://{}/", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, coordinator.dashboard(options.hosts.http_hosts.clone())).into_future());
    }
    let mut server =
        Server::builder().http2_keepalive_interval(Some(KEEPALIVE)).http2_keepalive_timeout(Some(KEEPALIVE));
    let server = server
        .add_routes(coordinator.routes())
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
    // Everything that was acknowledged is on disk, so there is nothing to wait for.
    tokio::select! {
        served = server => served.map_err(|error| Failure::Failed(error.to_string())),
        worked = coordinator.work(duties) => Ok(worked?),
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
    let url = global.fleet_url().unwrap_or_else(|| DEFAULT_ADDRESS.into());
    let channel = endpoint(&url)?.connect_lazy();
    let (name, state) = identity(&options)?;
    let machine = Machine::discover(profiles).await;
    machine.gpu_problem.iter().for_each(|problem| tracing::info!("no GPU: {problem}"));
    match &machine.targets().into_iter().map(|target| target.name).collect::<Vec<_>>()[..] {
        [] => tracing::warn!("there is nothing to offer; --emulate '*' adds every profile"),
        targets => tracing::info!(name, coordinator = url, "offering {}", targets.join(", ")),
    }
    let (stop, mut interrupts) = (Stop::default(), Interrupts::catch()?);
    let agent = Agent::new(&name, machine, state, options.threads.map(Into::into), channel).run(stop.clone());
    tokio::spawn(async move {
        interrupts.next().await;
        tracing::info!("finishing the cells that have started; a second signal gives them up");
        stop.drain.cancel();
        interrupts.next().await;
        stop.abort.cancel();
    });
    agent.await.map_err(|refusal| Failure::Failed(format!("{url} refuses this agent: {}", refusal.message())))
}
