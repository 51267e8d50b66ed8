//! How a cell ended, in a form of which hundreds of thousands fit into memory.

use std::sync::Arc;

use warpfleet_proto::v1::outcome::Kind;
use warpfleet_proto::{Malformed, required, v1};

use crate::{NamedValues, Pool};

#[derive(Clone, Debug)]
pub enum Outcome {
    Measured(Measurement),
    Skipped(v1::Reason),
    Failed(v1::Reason),
}

#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub time_ns: f64,
    pub samples_ns: Vec<f64>,
    pub checked: bool,
    pub extrapolated: bool,
    pub counters: NamedValues<u64>,
    pub resources: NamedValues<f64>,
    pub environment: NamedValues<Arc<str>>,
    pub sampling: Option<v1::Sampling>,
}

impl Outcome {
    pub(crate) fn new(outcome: v1::Outcome, pool: &mut Pool) -> Result<Self, Malformed> {
        match required(outcome.kind, "outcome")? {
            Kind::Measurement(measurement) => Ok(Self::Measured(Measurement {
                time_ns: measurement.time_ns,
                samples_ns: measurement.samples_ns,
                checked: measurement.checked,
                extrapolated: measurement.extrapolated,
                counters: pool.numbers(measurement.counters),
                resources: pool.numbers(measurement.resources),
                environment: pool.texts(measurement.environment),
                sampling: measurement.sampling,
            })),
            Kind::Skipped(reason) => Ok(Self::Skipped(reason)),
            Kind::Failed(reason) => Ok(Self::Failed(reason)),
            Kind::Rows(_) => Err(Malformed::new(
                "a result holds a program's rows, which must be results of their own",
            )),
        }
    }

    /// `ok`, `skipped` or `failed`.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Measured(_) => "ok",
            Self::Skipped(_) => "skipped",
            Self::Failed(_) => "failed",
        }
    }

    pub fn measurement(&self) -> Option<&Measurement> {
        if let Self::Measured(measurement) = self {
            Some(measurement)
        } else {
            None
        }
    }

    pub fn reason(&self) -> Option<&v1::Reason> {
        if let Self::Skipped(reason) | Self::Failed(reason) = self {
            Some(reason)
        } else {
            None
        }
    }
}
