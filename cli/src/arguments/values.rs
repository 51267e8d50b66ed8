//! The values that options take.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::DEFAULT_ADDRESS;

pub fn label(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.into())).ok_or_else(|| "write KEY=VALUE".into())
}

pub fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    match address {
        Some(address) if address.ip().is_loopback() => Ok(address),
        Some(_) => {
            Err("there is no authentication, so only loopback is allowed; reach other hosts through an SSH tunnel"
                .into())
        }
        None => Err(format!("write HOST:PORT, such as {DEFAULT_ADDRESS}")),
    }
}

/// A bare number is of seconds.
fn time_in(range: RangeInclusive<Duration>, text: &str) -> Option<Duration> {
    let span = text.parse::<jiff::SignedDuration>().or_else(|_| format!("{text}s").parse()).ok()?;
    span.try_into().ok().filter(|time| range.contains(time))
}

pub fn lease_timeout(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::from_millis(500)..=Duration::from_hours(1), text)
        .ok_or("write a time from 500ms to 1h, such as 30s")
}

pub fn time_up_to_a_week(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::ZERO..=Duration::from_hours(168), text).ok_or("write a time of up to 168h, such as 10m or 6h")
}

/// A bare 0.5 could be half or half a percent.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| (0.0..=1000.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("write a percentage, such as 2%")
}
