//! `dashboard` and `report`: results as web pages.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;

use warpfleet_coordinator::{Coordinator, DEFAULT_LEASE_TIMEOUT, Role};

use super::{alerts, daemons, runs};
use crate::arguments::{Global, Serving};
use crate::failure::Failure;
use crate::signals::Interrupts;
use crate::{connection, destination, note, output};

pub async fn serve(global: &Global, address: SocketAddr, serving: Serving) -> Result<(), Failure> {
    if let Some(url) = global.named_coordinator() {
        return Err(Failure::BadInput(format!(
            "`dashboard` serves a database file, named by --db; the coordinator at {url} serves its own with --http"
        )));
    }
    let (mut interrupts, database) = (Interrupts::catch()?, global.existing_database()?);
    let port = daemons::bind(address, &serving).await?;
    let coordinator = Coordinator::open(&database, Role::Reader, DEFAULT_LEASE_TIMEOUT).await?;
    daemons::require_tokens(&coordinator, &port).await?;
    note(format!(
        "The dashboard of {} is at {}/ until Ctrl-C.",
        database.display(),
        port.url()
    ));
    tokio::select! {
        () = coordinator.work(Default::default()) => Ok(()),
        () = coordinator.clone().serve_dashboard(port, serving.http_hosts, global.credentials.credentials()?) => Ok(()),
        () = interrupts.next() => Ok(()),
    }
}

pub async fn report(
    global: &Global,
    run: Option<i64>,
    path: Option<PathBuf>,
) -> Result<(), Failure> {
    let channel = global.channel().await?;
    let results = runs::fetch(
        &mut connection::client(channel.clone()),
        run,
        &mut Default::default(),
    )
    .await?;
    let alerts = if results.run.tracked {
        alerts::of_run(channel, results.run.id).await?
    } else {
        Vec::new()
    };
    let page = warpfleet_coordinator::report(&results, &alerts);
    let path = path.unwrap_or_else(|| format!("run-{}.html", results.run.id).into());
    if path.as_os_str() == "-" {
        return Ok(output::print(|out| out.write_all(page.as_bytes()))?);
    }
    destination::HTML.write(global, &path, |file| file.write_all(page.as_bytes()))?;
    note(format!("Wrote {}.", path.display()));
    Ok(())
}
