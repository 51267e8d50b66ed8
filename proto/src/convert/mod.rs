//! Conversions between the protocol's messages and the model's types.
//!
//! A model type becomes a message with `From`. A message becomes a model type with `TryFrom`, which
//! fails with `Malformed` if the peer has broken the protocol's rules.

mod alert;
mod buffer;
mod call;
mod check;
mod edit;
mod features;
mod fleet;
mod hardware;
mod interface;
mod launch;
mod lineage;
mod outcome;
mod program;
mod relocations;
mod run;
mod schedule;
mod series;
mod submission;
mod target;
mod token;

use std::str::FromStr;
use std::time::Duration;

use uuid::Uuid;
use warpfleet_model::{Axes, BlobId, LeaseId, UtcTime};

pub use self::features::{COUNTING_FEATURE, PROGRAM_FEATURE, built_in_features, features_of};

/// A message that breaks the protocol's rules.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

impl From<Malformed> for tonic::Status {
    fn from(malformed: Malformed) -> Self {
        Self::invalid_argument(malformed.0)
    }
}

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Malformed> {
    field.ok_or_else(|| Malformed(format!("the {name} is missing")))
}

pub fn blob_id(bytes: &[u8]) -> Result<BlobId, Malformed> {
    bytes
        .try_into()
        .map(BlobId)
        .map_err(|_| Malformed::new("a blob's id must have 32 bytes"))
}

pub fn lease_id(bytes: &[u8]) -> Result<LeaseId, Malformed> {
    let uuid =
        Uuid::from_slice(bytes).map_err(|_| Malformed::new("a lease's id must have 16 bytes"))?;
    Ok(LeaseId(uuid))
}

pub fn parse_time(text: &str) -> Result<UtcTime, Malformed> {
    text.parse()
        .map_err(|_| Malformed::new("a time of day is not in RFC 3339"))
}

fn parse_optional_time(text: Option<String>) -> Result<Option<UtcTime>, Malformed> {
    text.as_deref().map(parse_time).transpose()
}

fn parse_axes(json: &str) -> Result<Axes, Malformed> {
    Axes::from_json(json).map_err(|_| Malformed::new("the axes are no JSON object"))
}

/// An empty text means `None`, whereas `{}` means an empty set of axes.
fn parse_optional_axes(json: &str) -> Result<Option<Axes>, Malformed> {
    if json.is_empty() {
        return Ok(None);
    }
    parse_axes(json).map(Some)
}

fn optional_axes_json(axes: Option<&Axes>) -> String {
    axes.map(Axes::to_json).unwrap_or_default()
}

fn parse_optional_name<T: FromStr>(
    what: &str,
    name: Option<String>,
) -> Result<Option<T>, Malformed> {
    name.map(|name| parse_name(what, &name)).transpose()
}

/// Reads the name of an enum's variant, such as a run's state.
fn parse_name<T: FromStr>(what: &str, name: &str) -> Result<T, Malformed> {
    name.parse().map_err(|_| {
        Malformed(format!(
            "this release does not know the {what} `{name}`; upgrade it"
        ))
    })
}

fn duration(seconds: f64) -> Result<Duration, Malformed> {
    match seconds {
        0.0..=86_400.0 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Malformed::new(
            "a budget or a time limit must be between 0 and a day",
        )),
    }
}

fn ensure(condition: bool, otherwise: &str) -> Result<(), Malformed> {
    if condition {
        Ok(())
    } else {
        Err(Malformed::new(otherwise))
    }
}

pub fn convert_all<T, U: TryFrom<T, Error = Malformed>>(
    items: Vec<T>,
) -> Result<Vec<U>, Malformed> {
    items.into_iter().map(U::try_from).collect()
}

fn into_all<T: Into<U>, U>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}
