//! Decides from a suspect's new measurements whether it is real, and what caused it.

use warpfleet_model::BeforeAfter;
use warpfleet_store::results::Measured;
use warpfleet_wording::{duration, signed_percent};

use super::CARD_TOLERANCE;
use super::cause::{self, Cause};
use super::compare::Claim;
use super::confirmation::{Obstacle, ROUNDS, Remeasurement, SiblingMeasurement};
use super::suspect::Suspect;
use crate::tracking::detection::usual_noise;

/// A slowdown that cannot be measured again, or that nothing explains, needs this many standard deviations.
const DEVIATIONS_BEYOND_DOUBT: f64 = 5.0;
/// Two revisions that were measured in turn differ if they are this many standard errors apart.
const ERRORS_BETWEEN_REVISIONS: f64 = 3.0;

/// A slowdown of one series that deserves an alert.
#[derive(Debug)]
pub struct Finding<'a> {
    pub suspect: &'a Suspect,
    pub cause: Cause,
    pub times_ns: BeforeAfter<f64>,
    pub is_confirmed: bool,
    /// Another card of the model is not affected, so the level of the series as a whole stands.
    pub is_of_card: bool,
    pub evidence: Vec<String>,
}

impl<'a> Finding<'a> {
    fn confirmed(
        suspect: &'a Suspect,
        cause: Cause,
        times_ns: BeforeAfter<f64>,
        evidence: Vec<String>,
    ) -> Self {
        Self {
            is_of_card: cause == Cause::Gpu,
            suspect,
            cause,
            times_ns,
            is_confirmed: true,
            evidence,
        }
    }

    /// Whether the finding is unexplained and small enough to be chance. Even with nothing changed, a GPU's
    /// times can shift by a few standard deviations and stay there for several runs.
    fn may_be_wander(&self) -> bool {
        let is_unexplained = matches!(self.cause, Cause::Unknown | Cause::Gpu);
        let noise = usual_noise(&self.suspect.anomaly.series.identity, self.times_ns.before);
        let is_large = self.times_ns.relative_change() >= DEVIATIONS_BEYOND_DOUBT * noise;
        is_unexplained && !self.suspect.is_emulated() && !is_large
    }
}

/// Writes a time beside another, as in "87.1 µs against 52.8 µs (+65%)".
fn against(time_ns: f64, reference_ns: f64) -> String {
    let change = signed_percent(time_ns / reference_ns - 1.0);
    format!(
        "{} against {} ({change})",
        duration(time_ns),
        duration(reference_ns)
    )
}

pub fn has_recovered(suspect: &Suspect, remeasured: &Remeasurement) -> bool {
    let time_ns = match &remeasured.current {
        Ok(current) => current.time_ns,
        Err(_) => suspect.anomaly.seen_ns,
    };
    // Faster code can hide a card that is as slow as ever.
    let sibling = remeasured.sibling.as_ref();
    let still_lags = sibling.is_some_and(|sibling| lags_behind(time_ns, sibling));
    time_ns <= suspect.anomaly.limit_ns && !still_lags
}

fn lags_behind(time_ns: f64, sibling: &SiblingMeasurement) -> bool {
    time_ns >= sibling.measured.time_ns * (1.0 + CARD_TOLERANCE)
}

/// Returns no finding for a false alarm, and two if both the kernel and its environment got slower.
pub fn findings<'a>(suspect: &'a Suspect, remeasured: &Remeasurement) -> Vec<Finding<'a>> {
    let mut findings = match (suspect.anomaly.claim, &remeasured.current) {
        (Claim::Recovered { .. }, _) | (Claim::EmulatorChanged, Err(_)) => Vec::new(),
        (Claim::Jumped, _) if suspect.is_emulated() => vec![emulated_finding(suspect)],
        (_, Err(obstacle)) => Vec::from_iter(unconfirmed_finding(suspect, *obstacle)),
        (Claim::CardLags, Ok(current)) => Vec::from_iter(match &remeasured.sibling {
            Some(sibling) => lag_finding(suspect, current, sibling),
            None => unconfirmed_finding(suspect, Obstacle::NoSibling),
        }),
        (_, Ok(current)) => measured_findings(suspect, current, remeasured),
    };
    findings.retain(|finding| !finding.may_be_wander());
    findings
}

fn times_as_first_seen(suspect: &Suspect) -> BeforeAfter<f64> {
    BeforeAfter {
        before: suspect.anomaly.expected_ns,
        after: suspect.anomaly.seen_ns,
    }
}

/// An emulated time has no noise, so it needs no second measurement.
fn emulated_finding(suspect: &Suspect) -> Finding<'_> {
    Finding::confirmed(
        suspect,
        cause::by_elimination(suspect),
        times_as_first_seen(suspect),
        cause::differences(suspect),
    )
}

fn lag_finding<'a>(
    suspect: &'a Suspect,
    current: &Measured,
    sibling: &SiblingMeasurement,
) -> Option<Finding<'a>> {
    let times_ns = BeforeAfter {
        before: sibling.measured.time_ns,
        after: current.time_ns,
    };
    let least_ratio = suspect.anomaly.limit_ns / suspect.anomaly.expected_ns;
    let evidence = format!(
        "Beside {}: {}.",
        sibling.uuid,
        against(times_ns.after, times_ns.before)
    );
    let lags = times_ns.after / times_ns.before >= least_ratio;
    lags.then(|| Finding::confirmed(suspect, Cause::Gpu, times_ns, vec![evidence]))
}

/// Without a new measurement, only a lasting step or an undisturbed result far from the level is reported.
fn unconfirmed_finding(suspect: &Suspect, obstacle: Obstacle) -> Option<Finding<'_>> {
    let anomaly = &suspect.anomaly;
    let times_ns = times_as_first_seen(suspect);
    let mut least_change = DEVIATIONS_BEYOND_DOUBT * anomaly.noise;
    if anomaly.is_new_card {
        least_change = least_change.max(CARD_TOLERANCE);
    }
    let is_beyond_doubt = times_ns.relative_change() >= least_change && !anomaly.point.is_disturbed;
    if anomaly.claim != Claim::Stepped && !is_beyond_doubt {
        return None;
    }

    let cause = match anomaly.claim {
        Claim::CardLags => Cause::Gpu,
        _ => cause::by_elimination(suspect),
    };
    let mut evidence = vec![format!("It could not be measured again: {obstacle}.")];
    evidence.extend(cause::differences(suspect));
    Some(Finding {
        is_confirmed: false,
        ..Finding::confirmed(suspect, cause, times_ns, evidence)
    })
}

/// Splits a slowdown into the part that the launch has caused and the rest, and judges each.
fn measured_findings<'a>(
    suspect: &'a Suspect,
    current: &Measured,
    remeasured: &Remeasurement,
) -> Vec<Finding<'a>> {
    let anomaly = &suspect.anomaly;
    let evidence = measured_evidence(suspect, current, remeasured);
    let mut limit_ns = anomaly.limit_ns;
    if anomaly.is_new_card {
        // A new card may simply be a little slower than its siblings, so the limit allows for that. A clear
        // difference between the two revisions on that card still counts.
        limit_ns = limit_ns.max(anomaly.expected_ns * (1.0 + CARD_TOLERANCE));
    }

    let mut findings = Vec::new();
    let mut launch_factor = 1.0;
    if let Some(previous) = &remeasured.previous {
        let times_ns = BeforeAfter {
            before: previous.time_ns,
            after: current.time_ns,
        };
        if is_launch_slower(suspect, times_ns, limit_ns) {
            findings.push(Finding::confirmed(
                suspect,
                cause::in_launch(suspect),
                times_ns,
                evidence.clone(),
            ));
            launch_factor += times_ns.relative_change();
        }
    }

    let rest_ns = BeforeAfter {
        before: anomaly.expected_ns,
        after: current.time_ns / launch_factor,
    };
    if rest_ns.after < limit_ns {
        return findings;
    }
    let spared_sibling =
        remeasured
            .sibling
            .as_ref()
            .filter(|sibling| match usual_time_ns(suspect, sibling) {
                // The sibling counts as unaffected if its time has risen by less than half as much as the
                // suspect's.
                Some(usual_ns) => {
                    sibling.measured.time_ns / launch_factor / usual_ns
                        < 1.0f64.midpoint(rest_ns.after / rest_ns.before)
                }
                None => lags_behind(current.time_ns, sibling),
            });
    let cause = match (spared_sibling, cause::in_environment(suspect)) {
        (Some(sibling), Some(driver @ Cause::Driver(_)))
            if sibling.measured.driver != current.driver =>
        {
            driver
        }
        (Some(_), _) => Cause::Gpu,
        (None, environment) if remeasured.previous.is_some() => {
            environment.unwrap_or(Cause::Unknown)
        }
        (None, _) => cause::by_elimination(suspect),
    };
    findings.push(Finding {
        is_of_card: spared_sibling.is_some(),
        ..Finding::confirmed(suspect, cause, rest_ns, evidence)
    });
    findings
}

/// The launch is to blame if it is clearly slower than the previous revision's, or if the difference
/// between the two makes up at least half of a confirmed slowdown.
fn is_launch_slower(suspect: &Suspect, revisions_ns: BeforeAfter<f64>, limit_ns: f64) -> bool {
    let anomaly = &suspect.anomaly;
    let change = revisions_ns.relative_change();
    let significant_change =
        ERRORS_BETWEEN_REVISIONS * anomaly.noise * (2.0 / ROUNDS as f64).sqrt();
    if change >= anomaly.series.threshold.max(significant_change) {
        return true;
    }
    let whole_change = revisions_ns.after / anomaly.expected_ns - 1.0;
    revisions_ns.after >= limit_ns && 2.0 * change >= whole_change
}

fn usual_time_ns(suspect: &Suspect, sibling: &SiblingMeasurement) -> Option<f64> {
    let known = suspect
        .anomaly
        .siblings
        .iter()
        .find(|known| known.uuid == sibling.uuid);
    known?.expected_ns
}

fn measured_evidence(
    suspect: &Suspect,
    current: &Measured,
    remeasured: &Remeasurement,
) -> Vec<String> {
    let mut evidence = Vec::new();
    let expected_ns = suspect.anomaly.expected_ns;
    if expected_ns.is_finite() {
        evidence.push(format!(
            "Measured again: {}.",
            against(current.time_ns, expected_ns)
        ));
    }
    if let Some(previous) = &remeasured.previous {
        evidence.push(format!(
            "Beside the previous revision: {}.",
            against(current.time_ns, previous.time_ns)
        ));
    }
    if let Some(sibling) = &remeasured.sibling {
        let time = match usual_time_ns(suspect, sibling) {
            Some(usual_ns) => against(sibling.measured.time_ns, usual_ns),
            None => duration(sibling.measured.time_ns),
        };
        evidence.push(format!(
            "On {}, another of its model: {time}.",
            sibling.uuid
        ));
    }
    evidence.extend(cause::differences(suspect));
    evidence
}
