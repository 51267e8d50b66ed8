//! Opens the ports of `coordinator` and `dashboard`. Beyond loopback, a port needs TLS and tokens.

use std::net::SocketAddr;

use warpfleet_coordinator::{Coordinator, Port, Tls};

use crate::arguments::Serving;
use crate::failure::Failure;

pub async fn bind(address: SocketAddr, serving: &Serving) -> Result<Port, Failure> {
    let tls = match (&serving.tls_cert, &serving.tls_key) {
        (Some(chain), Some(key)) => Some(Tls::load(chain, key).map_err(Failure::BadInput)?),
        _ => None,
    };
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

/// This must be called before the port serves anything.
pub async fn require_tokens(coordinator: &Coordinator, port: &Port) -> Result<(), Failure> {
    if port.address.ip().is_loopback() || coordinator.has_tokens().await? {
        return Ok(());
    }
    Err(not_loopback(port.address, "the database has no token"))
}

fn not_loopback(address: SocketAddr, problem: &str) -> Failure {
    Failure::BadInput(format!(
        "{address} is not loopback, so it takes TLS and tokens, and {problem}; `warpfleet setup` makes both"
    ))
}
