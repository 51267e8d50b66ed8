//! Decides from a suspect's new measurements what has moved, what deserves an alert, and what caused it.

use warpfleet_model::{BeforeAfter, ChangeCause};
use warpfleet_store::steps::Step;
use warpfleet_wording::{duration, signed_percent};

use super::cause::{self, Cause};
use super::compare::Claim;
use super::finding::{DEVIATIONS_BEYOND_DOUBT, Finding, is_lasting, settled_step};
use super::recovery::lags_behind;
use super::remeasurement::{Obstacle, Remeasurement};
use super::revisions::{self, LaunchVerdict, Pair};
use super::suspect::{Span, Suspect};
use crate::tracking::detection::CARD_TOLERANCE;

/// A single result that cannot be measured again needs this rise too, since smaller outliers are common.
const LEAST_SINGLE_RISE: f64 = 0.15;
/// A new timer's first result shows a step if it differs by this many standard deviations.
const DEVIATIONS_OF_UPGRADE: f64 = 4.0;

/// All that is known of a suspect after its new measurements.
#[derive(Default)]
pub struct Verdict<'a> {
    /// There are none for a false alarm, and several if both the launch and its environment got slower.
    pub findings: Vec<Finding<'a>>,
    /// The steps that deserve no alert, such as speed-ups and upgrades.
    pub steps: Vec<Step>,
    /// The suspect's launch is known to be slower, faster or just as fast as the one before.
    pub is_launch_settled: bool,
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

pub fn judge<'a>(suspect: &'a Suspect, remeasured: &Remeasurement) -> Verdict<'a> {
    let mut verdict = Verdict::default();
    let obstacle = remeasured.obstacle.unwrap_or(Obstacle::NoUsableResult);
    let is_about_launch = matches!(
        suspect.anomaly.claim,
        Claim::MayBeSlower | Claim::MayBeFaster
    );

    if is_about_launch && suspect.previous_revision.is_none() {
        verdict.is_launch_settled = true;
        verdict
            .steps
            .extend(upgrade_step(suspect, suspect.anomaly.seen_ns));
    } else if suspect.is_emulated() && !is_about_launch {
        // An emulated time has no noise, so it needs no second measurement.
        let evidence = cause::differences(suspect, suspect.span.as_ref());
        let cause = cause::by_elimination(suspect);
        verdict.findings.push(Finding::confirmed(
            suspect,
            cause,
            times_as_first_seen(suspect),
            evidence,
        ));
    } else if let Some(current_ns) = remeasured.current_ns() {
        if matches!(suspect.anomaly.claim, Claim::CardLags) {
            verdict
                .findings
                .extend(lag_finding(suspect, current_ns, remeasured));
        } else {
            verdict = measured_verdict(suspect, current_ns, remeasured);
        }
    } else if !is_about_launch {
        verdict
            .findings
            .extend(unconfirmed_finding(suspect, obstacle));
    }

    verdict.findings.retain(|finding| !finding.may_be_wander());
    verdict
}

fn times_as_first_seen(suspect: &Suspect) -> BeforeAfter<f64> {
    BeforeAfter {
        before: suspect.anomaly.expected_ns,
        after: suspect.anomaly.seen_ns,
    }
}

/// The step that a new emulator, profile or timer has caused. `time_ns` is what that gives the last good launch.
fn upgrade_step(suspect: &Suspect, time_ns: f64) -> Option<Step> {
    let anomaly = &suspect.anomaly;
    let span = suspect.span.as_ref()?;
    let times_ns = BeforeAfter {
        before: span.good_point.time_ns,
        after: time_ns,
    };
    let least_change = anomaly
        .series
        .threshold
        .max(DEVIATIONS_OF_UPGRADE * anomaly.noise.cautious);
    if times_ns.relative_change().abs() < least_change {
        return None;
    }
    Some(settled_step(
        suspect,
        Some(span),
        anomaly.upgrade?,
        times_ns,
        ChangeCause::Upgrade,
    ))
}

fn lag_finding<'a>(
    suspect: &'a Suspect,
    current_ns: f64,
    remeasured: &Remeasurement,
) -> Option<Finding<'a>> {
    let Some(sibling_ns) = remeasured.sibling_ns() else {
        return unconfirmed_finding(suspect, Obstacle::NoSibling);
    };
    let times_ns = BeforeAfter {
        before: sibling_ns,
        after: current_ns,
    };
    let least_ratio = suspect.anomaly.limit_ns / suspect.anomaly.expected_ns;
    let evidence = format!(
        "Beside {}: {}.",
        remeasured.sibling_uuid.as_ref()?,
        against(current_ns, sibling_ns)
    );
    let lags = current_ns / sibling_ns >= least_ratio;
    lags.then(|| Finding::confirmed(suspect, Cause::Gpu, times_ns, vec![evidence]))
}

/// Without a new measurement, only a lasting rise or a large and undisturbed one is reported.
fn unconfirmed_finding(suspect: &Suspect, obstacle: Obstacle) -> Option<Finding<'_>> {
    let anomaly = &suspect.anomaly;
    let times_ns = times_as_first_seen(suspect);
    let mut least_change = DEVIATIONS_BEYOND_DOUBT * anomaly.noise.cautious;
    if anomaly.is_new_card {
        least_change += CARD_TOLERANCE;
    }
    if matches!(anomaly.claim, Claim::Jumped) && !anomaly.is_repeated {
        // With nothing changed, an outlier is the likeliest cause, and the card may be back for the next run.
        let is_unexplained =
            suspect.previous_revision.is_none() && cause::in_environment(suspect).is_none();
        if is_unexplained && obstacle == Obstacle::AgentAway {
            return None;
        }
        least_change = least_change.max(LEAST_SINGLE_RISE);
    }
    let is_large = times_ns.relative_change() >= least_change && !anomaly.point.is_disturbed;

    let eliminated = cause::by_elimination(suspect);
    let cause = match anomaly.claim {
        Claim::CardLags if is_large => Cause::Gpu,
        Claim::Unconfirmed { has_lasted, .. } => {
            Some(eliminated).filter(|cause| has_lasted && is_large && *cause != Cause::Unknown)?
        }
        Claim::Jumped | Claim::CardLags if !is_large => return None,
        // An outlier looks the same, so the code is not blamed until a later result agrees.
        _ if eliminated.is_of_launch() => Cause::Unknown,
        _ => eliminated,
    };
    let mut evidence = vec![format!("It could not be measured again: {obstacle}.")];
    evidence.extend(cause::differences(suspect, suspect.span.as_ref()));
    Some(Finding {
        is_confirmed: false,
        ..Finding::confirmed(suspect, cause, times_ns, evidence)
    })
}

/// Splits a move into the part that the launch has caused and the rest, and judges each.
fn measured_verdict<'a>(
    suspect: &'a Suspect,
    current_ns: f64,
    remeasured: &Remeasurement,
) -> Verdict<'a> {
    let anomaly = &suspect.anomaly;
    let pair = Pair::of(suspect, remeasured);
    let launch_verdict = revisions::judge(suspect, remeasured);
    let mut verdict = Verdict {
        is_launch_settled: !matches!(launch_verdict, LaunchVerdict::Undecided),
        ..Verdict::default()
    };

    let mut launch_factor = 1.0;
    if let Some(Pair { times_ns, .. }) = pair {
        if verdict.is_launch_settled {
            verdict.steps.extend(upgrade_step(suspect, times_ns.before));
        }
        match launch_verdict {
            LaunchVerdict::Slower(slowdowns) => {
                launch_factor += times_ns.relative_change();
                for slowdown in slowdowns {
                    let span = slowdown.span;
                    let evidence =
                        evidence(suspect, remeasured, Some(slowdown.times_ns), Some(&span));
                    let finding = Finding::confirmed(
                        suspect,
                        cause::in_launch(&span),
                        slowdown.times_ns,
                        evidence,
                    );
                    verdict.findings.push(Finding {
                        span: Some(span),
                        ..finding
                    });
                }
            }
            LaunchVerdict::Faster => {
                launch_factor += times_ns.relative_change();
                if let Some(span) = &suspect.span {
                    let cause = cause::in_launch(span).of_change();
                    verdict.steps.push(settled_step(
                        suspect,
                        Some(span),
                        span.bad_point.position,
                        times_ns,
                        cause,
                    ));
                }
            }
            LaunchVerdict::Same | LaunchVerdict::Undecided => {}
        }
    }

    let rest_ns = BeforeAfter {
        before: anomaly.expected_ns,
        after: current_ns / launch_factor,
    };
    if rest_ns.after < limit_of_rest(suspect, remeasured) {
        return verdict;
    }
    let finding = level_finding(suspect, remeasured, rest_ns, launch_factor);
    // If the series has got faster on the whole, only a known cause makes the rest worth telling.
    let is_masked_guess = finding.cause == Cause::Unknown && current_ns < anomaly.expected_ns;
    let is_nothing_to_tell = finding.may_be_wander()
        || is_masked_guess
        || rest_ns.relative_change() < anomaly.series.threshold;
    if !is_nothing_to_tell {
        verdict.findings.push(finding);
    } else if matches!(anomaly.claim, Claim::Stepped) {
        // The step is real, and must not be measured again every night.
        verdict.steps.push(Step::fresh_start(
            anomaly.series.id,
            anomaly.since,
            anomaly.result,
        ));
    }
    verdict
}

/// The time from which on the level has risen, apart from what the launch has done.
fn limit_of_rest(suspect: &Suspect, remeasured: &Remeasurement) -> f64 {
    let anomaly = &suspect.anomaly;
    let mut least_rise = 0.0;
    if !is_lasting(suspect) && !anomaly.noise.is_known {
        // A short series may not have shown how noisy it is.
        let sample = remeasured.sample(&remeasured.current);
        least_rise = DEVIATIONS_BEYOND_DOUBT * sample.map_or(0.0, |sample| sample.std_dev());
    }
    if anomaly.is_new_card {
        // A new card may simply be a little slower than its siblings.
        least_rise = least_rise.max(CARD_TOLERANCE + anomaly.noise.cautious);
    }
    anomaly
        .limit_ns
        .max(anomaly.expected_ns * (1.0 + least_rise))
}

fn level_finding<'a>(
    suspect: &'a Suspect,
    remeasured: &Remeasurement,
    times_ns: BeforeAfter<f64>,
    launch_factor: f64,
) -> Finding<'a> {
    let is_sibling_spared = match (
        remeasured.sibling_ns(),
        usual_time_of_sibling(suspect, remeasured),
    ) {
        // The sibling counts as unaffected if its time has risen by less than half as much as the suspect's.
        (Some(sibling_ns), Some(usual_ns)) => {
            sibling_ns / launch_factor / usual_ns
                < 1.0f64.midpoint(times_ns.after / times_ns.before)
        }
        (Some(sibling_ns), None) => lags_behind(times_ns.after * launch_factor, sibling_ns),
        (None, _) => false,
    };
    let pair = Pair::of(suspect, remeasured);
    let environment = cause::in_environment(suspect);
    let is_driver_to_blame = matches!(environment, Some(Cause::Driver(_)))
        && remeasured.sibling.driver != remeasured.current.driver;

    let cause = match environment {
        _ if is_sibling_spared && !is_driver_to_blame => Cause::Gpu,
        // Without the previous revision's times, a changed launch may be to blame as well.
        _ if suspect.previous_revision.is_some() && pair.is_none() => Cause::Unknown,
        // A new card's host differs from the last one in many ways, and only another card can tell which matters.
        _ if suspect.anomaly.is_new_card && remeasured.sibling_ns().is_none() => Cause::Unknown,
        Some(environment) => environment,
        None => Cause::Unknown,
    };
    let evidence = evidence(
        suspect,
        remeasured,
        pair.map(|pair| pair.times_ns),
        suspect.span.as_ref(),
    );
    Finding {
        is_of_card: is_sibling_spared,
        ..Finding::confirmed(suspect, cause, times_ns, evidence)
    }
}

fn usual_time_of_sibling(suspect: &Suspect, remeasured: &Remeasurement) -> Option<f64> {
    let uuid = remeasured.sibling_uuid.as_ref()?;
    let mut siblings = suspect.anomaly.siblings.iter();
    siblings.find(|known| known.uuid == *uuid)?.expected_ns
}

fn evidence(
    suspect: &Suspect,
    remeasured: &Remeasurement,
    revisions_ns: Option<BeforeAfter<f64>>,
    span: Option<&Span>,
) -> Vec<String> {
    let mut evidence = Vec::new();
    let anomaly = &suspect.anomaly;
    if anomaly.limit_ns.is_finite()
        && let Some(current_ns) = remeasured.current_ns()
    {
        evidence.push(format!(
            "Measured again: {}.",
            against(current_ns, anomaly.expected_ns)
        ));
    }
    if let Some(BeforeAfter { before, after }) = revisions_ns {
        evidence.push(format!(
            "Beside the previous revision: {}.",
            against(after, before)
        ));
    }
    if let Some(uuid) = &remeasured.sibling_uuid
        && let Some(sibling_ns) = remeasured.sibling_ns()
    {
        let time = match usual_time_of_sibling(suspect, remeasured) {
            Some(usual_ns) => against(sibling_ns, usual_ns),
            None => duration(sibling_ns),
        };
        evidence.push(format!("On {uuid}, another of its model: {time}."));
    }
    evidence.extend(cause::differences(suspect, span));
    evidence
}
