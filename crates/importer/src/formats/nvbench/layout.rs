//! The shapes of nvbench's JSON. Where schema 1 has lists of named things, files from 2021 have maps.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::json::{Entries, parse_part};

#[derive(Deserialize)]
pub(super) struct Document<'a> {
    #[serde(borrow)]
    pub meta: Option<&'a RawValue>,
    #[serde(borrow)]
    pub devices: Option<&'a RawValue>,
    #[serde(borrow)]
    pub benchmarks: Entries<'a>,
}

#[derive(Deserialize)]
pub(super) struct Meta {
    pub argv: Option<Vec<String>>,
    pub version: Option<Versions>,
}

#[derive(Deserialize)]
pub(super) struct Versions {
    pub json: Option<Version>,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub major: u64,
}

#[derive(Deserialize)]
#[serde(expecting = "a device")]
pub(super) struct JsonDevice {
    pub id: i64,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a benchmark")]
pub(super) struct Benchmark<'a> {
    pub name: String,
    /// The ids of the devices that it ran on. A CPU-only benchmark has null here, and old files have nothing.
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    pub devices: Option<Entries<'a>>,
    #[serde(borrow)]
    pub states: Entries<'a>,
}

fn even_if_null<'de: 'a, 'a, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Entries<'a>>, D::Error> {
    Entries::deserialize(deserializer).map(Some)
}

#[derive(Deserialize)]
#[serde(expecting = "a state")]
pub(super) struct JsonState<'a> {
    pub name: Option<String>,
    pub device: Option<i64>,
    pub is_skipped: Option<bool>,
    pub skip_reason: Option<String>,
    #[serde(borrow, default)]
    pub axis_values: Entries<'a>,
    #[serde(borrow, default)]
    pub summaries: Entries<'a>,
}

/// An axis value, or one datum of a summary.
#[derive(Deserialize)]
#[serde(expecting = "a named value")]
pub(super) struct NamedValue<'a> {
    pub name: Option<String>,
    #[serde(borrow)]
    pub value: &'a RawValue,
}

impl NamedValue<'_> {
    /// nvbench writes values as strings, to keep all 64 bits. Only its oldest files have numbers.
    pub fn text(&self) -> Result<String, String> {
        let raw = self.value.get();
        if raw.starts_with(['[', '{']) {
            Err("a value is neither text nor a number".into())
        } else if raw.starts_with('"') {
            parse_part(self.value)
        } else {
            Ok(raw.into())
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a summary")]
pub(super) struct Summary<'a> {
    pub tag: Option<String>,
    #[serde(borrow, default)]
    pub data: Entries<'a>,
    /// Files from 2021 have this in place of `data`.
    #[serde(borrow)]
    pub value: Option<&'a RawValue>,
}
