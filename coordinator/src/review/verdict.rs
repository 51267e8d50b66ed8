//! Decides from a suspect's new measurements whether it is real, and what caused it.

use warpfleet_matrix::number::{duration, signed_percent};

use super::cause::{self, Cause};
use super::confirmation::{Again, ROUNDS};
use super::suspect::{Claim, LAG, Suspect};
use crate::store::results::Measured;

/// In deviations: a result must lie so far out to raise an alert if it cannot be measured again, or if nothing explains it.
const BEYOND_DOUBT: f64 = 5.0;
/// In standard errors: between two revisions that were measured side by side.
const APART: f64 = 3.0;

#[derive(Debug)]
pub struct Finding<'a> {
    pub suspect: &'a Suspect,
    pub cause: Cause,
    /// Before and after.
    pub times_ns: [f64; 2],
    pub is_confirmed: bool,
    /// A sibling was spared.
    pub is_of_card: bool,
    pub evidence: Vec<String>,
}

fn against(time_ns: f64, reference_ns: f64) -> String {
    format!(
        "{} against {} ({})",
        duration(time_ns),
        duration(reference_ns),
        signed_percent(time_ns / reference_ns - 1.0)
    )
}

pub fn has_recovered(suspect: &Suspect, again: &Again) -> bool {
    let own_ns = again
        .own
        .as_ref()
        .map_or(suspect.seen_ns, |own| own.time_ns);
    // Faster code can hide a card that is as slow as ever.
    let lags = again
        .sibling
        .as_ref()
        .is_some_and(|(_, sibling)| own_ns >= sibling.time_ns * (1.0 + LAG));
    own_ns <= suspect.limit_ns && !lags
}

/// None if it was a false alarm, and two if the kernel and its surroundings both got slower.
pub fn findings<'a>(suspect: &'a Suspect, again: &Again) -> Vec<Finding<'a>> {
    let mut findings = all_findings(suspect, again);
    // With nothing changed, a GPU's times wander by that much and stay there for several runs.
    findings.retain(
        |Finding {
             cause,
             times_ns: [before_ns, after_ns],
             ..
         }| {
            let is_unexplained =
                matches!(cause, Cause::Unknown | Cause::Gpu) && !suspect.series.is_emulated();
            !is_unexplained
                || after_ns / before_ns - 1.0
                    >= BEYOND_DOUBT * suspect.series.usual_noise(*before_ns)
        },
    );
    findings
}

fn all_findings<'a>(suspect: &'a Suspect, again: &Again) -> Vec<Finding<'a>> {
    let finding = |cause, times_ns, is_confirmed, evidence| Finding {
        is_of_card: cause == Cause::Gpu,
        suspect,
        cause,
        times_ns,
        is_confirmed,
        evidence,
    };
    let seen = [suspect.expected_ns, suspect.seen_ns];
    match (suspect.claim, &again.own, &again.sibling) {
        (Claim::Recovered { .. }, ..) | (Claim::Rebuilt, None, _) => Vec::new(),
        (Claim::Jumped, ..) if suspect.series.is_emulated() => {
            vec![finding(
                cause::by_inference(suspect),
                seen,
                true,
                cause::differences(suspect),
            )]
        }
        (Claim::Lags, Some(own), Some((card, sibling))) => {
            let evidence = vec![format!(
                "Beside {card}: {}.",
                against(own.time_ns, sibling.time_ns)
            )];
            let lags = own.time_ns / sibling.time_ns >= suspect.limit_ns / suspect.expected_ns;
            Vec::from_iter(
                lags.then(|| finding(Cause::Gpu, [sibling.time_ns, own.time_ns], true, evidence)),
            )
        }
        (Claim::Lags, ..) | (_, None, _) => {
            let (excess, is_lag) = (
                suspect.seen_ns / suspect.expected_ns - 1.0,
                suspect.claim == Claim::Lags,
            );
            let least =
                (BEYOND_DOUBT * suspect.noise).max(if suspect.is_new_card { LAG } else { 0.0 });
            let is_clear =
                suspect.claim == Claim::Stepped || (excess >= least && !suspect.point.is_disturbed);
            let obstacle = if again.own.is_some() {
                "no other card of its model was at hand"
            } else {
                again.obstacle
            };
            let mut evidence = vec![format!("It could not be measured again: {obstacle}.")];
            evidence.extend(cause::differences(suspect));
            let cause = if is_lag {
                Cause::Gpu
            } else {
                cause::by_inference(suspect)
            };
            Vec::from_iter(is_clear.then(|| finding(cause, seen, false, evidence)))
        }
        (_, Some(own), _) => measured_findings(suspect, own, again),
    }
}

fn measured_findings<'a>(suspect: &'a Suspect, own: &Measured, again: &Again) -> Vec<Finding<'a>> {
    let Suspect {
        expected_ns,
        limit_ns,
        ..
    } = *suspect;
    let (mut findings, mut evidence) = (Vec::new(), Vec::new());
    if expected_ns.is_finite() {
        evidence.push(format!(
            "Measured again: {}.",
            against(own.time_ns, expected_ns)
        ));
    }
    if let Some(previous) = &again.previous {
        evidence.push(format!(
            "Beside the previous revision: {}.",
            against(own.time_ns, previous.time_ns)
        ));
    }
    let sibling = again.sibling.as_ref().map(|(card, measured)| {
        let usual_ns = suspect
            .siblings
            .iter()
            .find(|(known, _)| known == card)
            .and_then(|(_, usual_ns)| *usual_ns);
        let time = usual_ns.map_or_else(
            || duration(measured.time_ns),
            |usual_ns| against(measured.time_ns, usual_ns),
        );
        evidence.push(format!("On {card}, another of its model: {time}."));
        (measured, usual_ns)
    });
    evidence.extend(cause::differences(suspect));
    let finding = |cause, times_ns| Finding {
        suspect,
        cause,
        times_ns,
        is_confirmed: true,
        is_of_card: false,
        evidence: evidence.clone(),
    };

    // A card's own offset may be all there is to it, unless the two revisions differ on that same card.
    let limit_ns = if suspect.is_new_card {
        limit_ns.max(expected_ns * (1.0 + LAG))
    } else {
        limit_ns
    };
    let mut kernel_factor = 1.0;
    if let Some(previous) = &again.previous {
        let slower = own.time_ns / previous.time_ns - 1.0;
        let least = suspect
            .series
            .threshold
            .max(APART * suspect.noise * (2.0 / ROUNDS as f64).sqrt());
        if slower >= least
            || (own.time_ns >= limit_ns && 2.0 * slower >= own.time_ns / expected_ns - 1.0)
        {
            findings.push(finding(
                cause::in_kernel(suspect),
                [previous.time_ns, own.time_ns],
            ));
            kernel_factor += slower;
        }
    }
    let rest_ns = own.time_ns / kernel_factor;
    if rest_ns < limit_ns {
        return findings;
    }
    let spared = sibling.filter(|&(measured, usual_ns)| match usual_ns {
        Some(usual_ns) => {
            measured.time_ns / kernel_factor / usual_ns < 1.0f64.midpoint(rest_ns / expected_ns)
        }
        None => own.time_ns >= measured.time_ns * (1.0 + LAG),
    });
    let cause = match (spared, cause::in_environment(suspect)) {
        (Some((sibling, _)), Some(driver @ Cause::Driver { .. }))
            if sibling.driver != own.driver =>
        {
            driver
        }
        (Some(_), _) => Cause::Gpu,
        (None, environment) if again.previous.is_some() => environment.unwrap_or(Cause::Unknown),
        (None, _) => cause::by_inference(suspect),
    };
    findings.push(Finding {
        is_of_card: spared.is_some(),
        ..finding(cause, [expected_ns, rest_ns])
    });
    findings
}
