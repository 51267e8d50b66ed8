//! The shapes of nvbench's JSON. Where schema 1 has lists of named things, files from 2021 have maps.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::entries::Entries;
use crate::json::source::parse_part;

#[derive(Deserialize)]
pub(super) struct Meta {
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
pub(super) struct Device {
    pub id: i64,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a benchmark")]
pub(super) struct Benchmark<'a> {
    pub name: String,
    #[serde(borrow)]
    pub states: Entries<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = "a state")]
pub(super) struct State<'a> {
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
