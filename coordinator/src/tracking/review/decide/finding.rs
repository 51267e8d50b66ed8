//! A finding: a slowdown of one series that deserves an alert, and the step that it gives its series.

use warpfleet_model::{BeforeAfter, ChangeCause, UtcTime};
use warpfleet_store::steps::{Settlement, Step};

use super::cause::Cause;
use super::compare::Claim;
use super::suspect::{Span, Suspect};
use crate::tracking::detection::usual_noise;

/// A slowdown that cannot be measured again, or that nothing explains, needs this many standard deviations.
pub const DEVIATIONS_BEYOND_DOUBT: f64 = 5.0;
/// One that has lasted needs only this many of its own series.
const DEVIATIONS_OF_LASTING_RISE: f64 = 3.5;

#[derive(Debug)]
pub struct Finding<'a> {
    pub suspect: &'a Suspect,
    pub cause: Cause,
    pub span: Option<Span>,
    pub times_ns: BeforeAfter<f64>,
    pub is_confirmed: bool,
    /// Another card of the model is not affected, so the level of the series as a whole stands.
    pub is_of_card: bool,
    pub evidence: Vec<String>,
}

impl<'a> Finding<'a> {
    pub fn confirmed(
        suspect: &'a Suspect,
        cause: Cause,
        times_ns: BeforeAfter<f64>,
        evidence: Vec<String>,
    ) -> Self {
        Self {
            is_of_card: cause == Cause::Gpu,
            suspect,
            cause,
            span: suspect.span.clone(),
            times_ns,
            is_confirmed: true,
            evidence,
        }
    }

    /// Whether the finding is unexplained and small enough to be chance. Even with nothing changed, a GPU's
    /// times can shift by a few standard deviations and stay there for several runs.
    pub fn may_be_wander(&self) -> bool {
        let anomaly = &self.suspect.anomaly;
        let usual = usual_noise(&anomaly.series.identity, self.times_ns.before);
        let own_deviations = if is_lasting(self.suspect) {
            DEVIATIONS_OF_LASTING_RISE
        } else {
            DEVIATIONS_BEYOND_DOUBT
        };
        let least_change =
            (DEVIATIONS_BEYOND_DOUBT * usual).max(own_deviations * anomaly.noise.cautious);
        let is_unexplained = matches!(self.cause, Cause::Unknown | Cause::Gpu);
        let before_ns = self.times_ns.before.max(anomaly.recent_ns.unwrap_or(0.0));
        let is_large = self.times_ns.after >= before_ns * (1.0 + least_change);
        is_unexplained && !self.suspect.is_emulated() && !is_large
    }

    pub fn step(&self) -> Step {
        let position = match &self.span {
            Some(span) if self.cause.is_of_launch() => span.bad_point.position,
            _ => self.suspect.anomaly.since,
        };
        let mut step = Step {
            is_of_card: self.is_of_card,
            ..settled_step(
                self.suspect,
                self.span.as_ref(),
                position,
                self.times_ns,
                self.cause.of_change(),
            )
        };
        // A card that lags behind others need not have been faster before.
        if matches!(self.suspect.anomaly.claim, Claim::CardLags) {
            step.settlement = None;
        }
        step
    }
}

pub fn settled_step(
    suspect: &Suspect,
    span: Option<&Span>,
    position: UtcTime,
    times_ns: BeforeAfter<f64>,
    cause: ChangeCause,
) -> Step {
    let anomaly = &suspect.anomaly;
    Step {
        series: anomaly.series.id,
        position,
        results: BeforeAfter {
            before: span.and_then(|span| span.good_point.result),
            after: Some(anomaly.result),
        },
        source: suspect.card().into(),
        is_of_card: false,
        settlement: Some(Settlement {
            times_ns,
            cause,
            is_drift: matches!(anomaly.claim, Claim::Drifted),
            commits: span.map(Span::commits).unwrap_or_default(),
        }),
        alert: None,
    }
}

/// Whether more than one result shows the slowdown.
pub fn is_lasting(suspect: &Suspect) -> bool {
    matches!(
        suspect.anomaly.claim,
        Claim::Stepped | Claim::Drifted | Claim::CardLags | Claim::Unconfirmed { .. }
    )
}
