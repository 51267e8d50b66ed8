//! The values that options take.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::DEFAULT_ADDRESS;

pub fn label(text: &str) -> Result<(String, String), String> {
    let pair = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.into()))
        .ok_or_else(|| "write KEY=VALUE".into())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let address = text
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| format!("write HOST:PORT, such as {DEFAULT_ADDRESS}"))
}

pub fn host(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty()
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
    (is_name || text.parse::<std::net::IpAddr>().is_ok())
        .then(|| text.into())
        .ok_or("write a host's name or address, with no port")
}

/// A bare number is of seconds.
fn time_in(range: RangeInclusive<Duration>, text: &str) -> Option<Duration> {
    let span = text
        .parse::<jiff::Span>()
        .or_else(|_| format!("{text}s").parse())
        .ok()?;
    let span = span
        .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .ok()?;
    span.try_into().ok().filter(|time| range.contains(time))
}

pub fn lease_timeout(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::from_millis(500)..=Duration::from_hours(1), text)
        .ok_or("write a time from 500ms to 1h, such as 30s")
}

pub fn time_up_to_a_week(text: &str) -> Result<Duration, &'static str> {
    time_in(Duration::ZERO..=Duration::from_hours(168), text)
        .ok_or("write a time of up to 168h, such as 10m or 6h")
}

/// A bare 90 is likelier days than seconds, and what goes cannot be brought back.
pub fn retention(text: &str) -> Result<Duration, &'static str> {
    let time = time_in(Duration::ZERO..=Duration::MAX, text)
        .filter(|_| text.contains(char::is_alphabetic));
    time.or(text
        .eq_ignore_ascii_case("forever")
        .then_some(Duration::MAX))
        .ok_or("write a time in days or hours, such as 90d, or `forever`")
}

/// A bare 90 is likelier days than seconds.
pub fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let time = time_in(Duration::from_secs(1)..=Duration::MAX, text)
        .filter(|_| text.contains(char::is_alphabetic));
    time.ok_or("write a time in days or hours, such as 90d")
}

/// A bare 0.5 could be half or half a percent.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text
        .trim()
        .strip_suffix('%')
        .and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| (0.0..=1000.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("write a percentage, such as 2%")
}

/// A bare 8 is likelier gibibytes than bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = text
        .trim()
        .parse::<bytesize::ByteSize>()
        .ok()
        .map(|size| size.0);
    bytes
        .filter(|&bytes| bytes >= 1 << 20)
        .ok_or("write a size of at least 1MiB, such as 512MiB or 8GiB")
}
