//! Outcomes on the wire. A reason's code stays text there, so that an older reader can carry a newer code.

use warpfleet_model::{MAX_ROWS, Measurement, Outcome, Reason, ReasonCode, Sampling};

use crate::v1::outcome::Kind;
use crate::{Malformed, ensure, required, v1};

const MAX_ROWS_ENVIRONMENT_BYTES: usize = 1024;

impl From<Outcome> for v1::Outcome {
    fn from(outcome: Outcome) -> Self {
        let kind = match outcome {
            Ok(measurement) => Kind::Measurement(measurement.into()),
            Err(reason) if reason.code.is_skip() => Kind::Skipped(reason.into()),
            Err(reason) => Kind::Failed(reason.into()),
        };
        Self { kind: Some(kind) }
    }
}

impl From<Measurement> for v1::Measurement {
    fn from(measurement: Measurement) -> Self {
        let Measurement {
            time_ns,
            samples_ns,
            checked,
            extrapolated,
            counters,
            resources,
            environment,
            sampling,
        } = measurement;
        let sampling = sampling.map(|sampling| v1::Sampling {
            interval_ns: sampling.interval_ns,
            precision_met: sampling.precision_met,
            disturbance: sampling.disturbance,
        });
        Self {
            time_ns,
            samples_ns,
            checked,
            extrapolated,
            counters,
            resources,
            environment,
            sampling,
        }
    }
}

/// For outcomes from this same release, which knows every code.
impl From<v1::Outcome> for Outcome {
    fn from(outcome: v1::Outcome) -> Self {
        let Some(Kind::Measurement(measurement)) = outcome.kind else {
            return Err(outcome.reason().cloned().unwrap_or_default().into());
        };
        let v1::Measurement {
            time_ns,
            samples_ns,
            checked,
            extrapolated,
            counters,
            resources,
            environment,
            sampling,
        } = measurement;
        let sampling = sampling.map(
            |v1::Sampling {
                 interval_ns,
                 precision_met,
                 disturbance,
             }| Sampling {
                interval_ns,
                precision_met,
                disturbance,
            },
        );
        Ok(Measurement {
            time_ns,
            samples_ns,
            checked,
            extrapolated,
            counters,
            resources,
            environment,
            sampling,
        })
    }
}

impl From<Reason> for v1::Reason {
    fn from(Reason { code, text }: Reason) -> Self {
        Self {
            code: code.to_string(),
            text,
            log: String::new(),
        }
    }
}

impl From<v1::Reason> for Reason {
    fn from(v1::Reason { code, text, .. }: v1::Reason) -> Self {
        Self {
            code: code.parse().unwrap_or(ReasonCode::BadResult),
            text,
        }
    }
}

impl v1::Outcome {
    /// `ok`, `skipped` or `failed`. A program has failed if any row has, and is skipped if all are.
    pub fn status(&self) -> &'static str {
        match &self.kind {
            Some(Kind::Rows(v1::Rows { rows, .. })) => {
                let has = |status: &&str| {
                    rows.iter()
                        .filter_map(|row| row.outcome.as_ref())
                        .any(|it| it.status() == *status)
                };
                ["failed", "ok"].into_iter().find(has).unwrap_or("skipped")
            }
            Some(Kind::Measurement(_)) => "ok",
            Some(Kind::Skipped(_)) => "skipped",
            Some(Kind::Failed(_)) | None => "failed",
        }
    }

    pub fn measurement(&self) -> Option<&v1::Measurement> {
        if let Some(Kind::Measurement(measurement)) = &self.kind {
            Some(measurement)
        } else {
            None
        }
    }

    pub fn reason(&self) -> Option<&v1::Reason> {
        if let Some(Kind::Skipped(reason) | Kind::Failed(reason)) = &self.kind {
            Some(reason)
        } else {
            None
        }
    }

    /// Refuses numbers that no launch can have given.
    pub fn validate(&self) -> Result<(), Malformed> {
        let measurement = match required(self.kind.as_ref(), "outcome")? {
            Kind::Measurement(measurement) => measurement,
            Kind::Rows(rows) => return rows.validate(),
            Kind::Skipped(_) | Kind::Failed(_) => return Ok(()),
        };
        ensure(
            measurement.time_ns.is_finite() && measurement.time_ns > 0.0,
            "the time is not a positive number",
        )?;
        let interval = measurement
            .sampling
            .iter()
            .map(|sampling| &sampling.interval_ns);
        let mut others = measurement
            .samples_ns
            .iter()
            .chain(measurement.resources.values())
            .chain(interval);
        ensure(
            others.all(|value| value.is_finite()),
            "a sample or a resource is not a number",
        )
    }
}

impl v1::Rows {
    fn validate(&self) -> Result<(), Malformed> {
        ensure(
            (1..=MAX_ROWS).contains(&self.rows.len()),
            "a program has no rows, or too many",
        )?;
        // It is stored with each row.
        let environment_bytes: usize = self
            .environment
            .iter()
            .map(|(name, fact)| name.len() + fact.len() + 8)
            .sum();
        ensure(
            environment_bytes <= MAX_ROWS_ENVIRONMENT_BYTES,
            "a program's environment is too large",
        )?;
        self.rows.iter().try_for_each(|row| {
            let outcome = required(row.outcome.as_ref(), "row's outcome")?;
            ensure(
                !matches!(outcome.kind, Some(Kind::Rows(_))),
                "a row has rows",
            )?;
            outcome.validate()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_time_is_refused() {
        let valid = |time_ns| {
            v1::Outcome::from(Ok(Measurement {
                time_ns,
                ..Measurement::default()
            }))
            .validate()
        };
        assert_eq!(
            [1.0, 0.0, -1.0, f64::NAN, f64::INFINITY].map(|time| valid(time).is_ok()),
            [true, false, false, false, false]
        );
    }
}
