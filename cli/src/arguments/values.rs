//! Parses the values that options take. Each error tells the user what to write instead.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};
use warpfleet_model::BeforeAfter;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7460";

const WEEK: Duration = Duration::from_hours(168);
const MAX_BRANCH_BYTES: usize = 200;

pub fn branch_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name == "HEAD" {
        return Err("this names no branch; leave the option out where there is none".into());
    }
    if name.len() > MAX_BRANCH_BYTES || name.contains(|c: char| c == ' ' || c.is_control()) {
        return Err(format!(
            "a branch's name is one word of at most {MAX_BRANCH_BYTES} bytes"
        ));
    }
    Ok(name.into())
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("write KEY=VALUE"),
    }
}

/// If the host has several addresses, an IPv4 one is preferred.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| format!("write HOST:PORT, such as {DEFAULT_ADDRESS}"))
}

pub fn host(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty()
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    if is_name || text.parse::<IpAddr>().is_ok() {
        Ok(text.into())
    } else {
        Err("write a host's name or address, with no port")
    }
}

/// Reads a time such as `90s` or `2h`, and returns it if it is in the range. A bare number means seconds.
fn time_in(range: RangeInclusive<Duration>, text: &str) -> Option<Duration> {
    let span: Span = text.parse().or_else(|_| format!("{text}s").parse()).ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let time = Duration::try_from(signed).ok()?;
    range.contains(&time).then_some(time)
}

/// Does what `time_in` does, but refuses a bare number.
fn time_with_unit_in(range: RangeInclusive<Duration>, text: &str) -> Option<Duration> {
    if !text.contains(char::is_alphabetic) {
        return None;
    }
    time_in(range, text)
}

pub fn lease_timeout(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::from_millis(500)..=Duration::from_hours(1), text)
        .ok_or("write a time from 500ms to 1h, such as 30s")
}

pub fn time_up_to_a_week(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::ZERO..=WEEK, text).ok_or("write a time of up to 168h, such as 10m or 6h")
}

/// The unit is required, because a bare 90 means minutes to Slurm and seconds to our other commands.
pub fn time_with_unit(text: &str) -> Result<Duration, &'static str> {
    time_with_unit_in(Duration::from_secs(1)..=WEEK, text)
        .ok_or("write a time from 1s to 168h with its unit, such as 30m or 4h")
}

/// The unit is required, because a bare 90 more likely means days than seconds, and deleted data is gone.
pub fn retention(text: &str) -> Result<Duration, &'static str> {
    if text.eq_ignore_ascii_case("forever") {
        return Ok(Duration::MAX);
    }
    time_with_unit_in(Duration::ZERO..=Duration::MAX, text)
        .ok_or("write a time in days or hours, such as 90d, or `forever`")
}

/// The unit is required, because a bare 90 more likely means days than seconds.
pub fn lifetime(text: &str) -> Result<Duration, &'static str> {
    time_with_unit_in(Duration::from_secs(1)..=Duration::MAX, text)
        .ok_or("write a time in days or hours, such as 90d")
}

/// The percent sign is required, because a bare 0.5 could mean a half or half a percent.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().strip_suffix('%').unwrap_or_default();
    match number.trim().parse() {
        Ok(percent @ 0.0..=1000.0) => Ok(percent / 100.0),
        _ => Err("write a percentage, such as 2%"),
    }
}

/// Small sizes are refused, because a bare 8 more likely means gibibytes than bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size >= ByteSize::mib(1) => Ok(size.as_u64()),
        _ => Err("write a size of at least 1MiB, such as 512MiB or 8GiB"),
    }
}

/// Two values of an axis, or of `target`, that `compare` sets against each other.
#[derive(Clone)]
pub struct Between {
    pub name: String,
    pub values: BeforeAfter<String>,
}

pub fn between(text: &str) -> Result<Between, &'static str> {
    const ADVICE: &str = "write two different values, such as variant=tiled,padded or target=emulated:a100,emulated:h100";

    let (name, values) = text.split_once('=').ok_or(ADVICE)?;
    let name = name.trim();
    let values: Vec<&str> = values.split(',').map(str::trim).collect();
    let [before, after] = values[..] else {
        return Err(ADVICE);
    };
    if name.is_empty() || before.is_empty() || after.is_empty() || before == after {
        return Err(ADVICE);
    }
    Ok(Between {
        name: name.into(),
        values: BeforeAfter { before, after }.map(String::from),
    })
}
