//! `dashboard` and `report`: results as web pages.

use std::net::SocketAddr;
use std::path::PathBuf;

use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Role};

use super::{alerts, daemons, runs};
use crate::arguments::{Global, Hosts};
use crate::failure::Failure;
use crate::signals::Interrupts;
use crate::{connection, note, output};

pub async fn serve(global: &Global, address: SocketAddr, hosts: Hosts) -> Result<(), Failure> {
    if let Some(url) = global.named_coordinator() {
        return Err(Failure::BadInput(format!(
            "`dashboard` serves a database file, named by --db; the coordinator at {url} serves its own with --http"
        )));
    }
    let (mut interrupts, database) = (Interrupts::catch()?, global.existing_database()?);
    let listener = daemons::bind(address).await?;
    let coordinator = Coordinator::open(&database, Role::Reader, DEFAULT_LEASE_TIMEOUT).await?;
    note(format!("The dashboard of {} is at http://{}/ until Ctrl-C.", database.display(), listener.local_addr()?));
    tokio::select! {
        served = axum::serve(listener, coordinator.dashboard(hosts.http_hosts)) => Ok(served?),
        () = interrupts.next() => Ok(()),
    }
}

pub async fn report(global: &Global, run: Option<i64>, path: Option<PathBuf>) -> Result<(), Failure> {
    let channel = global.channel().await?;
    let results = runs::fetch(&mut connection::client(channel.clone()), run, false).await?;
    let alerts = if results.run.tracked { alerts::of_run(channel, results.run.id).await? } else { Vec::new() };
    let page = warpfleet_coordinator::report(&results, &alerts);
    let path = path.unwrap_or_else(|| format!("run-{}.html", results.run.id).into());
    if path.as_os_str() == "-" {
        return Ok(output::print(|out| out.write_all(page.as_bytes()))?);
    }
    std::fs::write(&path, page)
        .map_err(|error| Failure::Failed(format!("cannot write {}: {error}", path.display())))?;
    note(format!("Wrote {}.", path.display()));
    Ok(())
}
