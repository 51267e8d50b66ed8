//! Decides from revisions that were measured in turn whether the launch has got slower or faster, and where.
//!
//! This is a sequential test: it ends as soon as a difference is beyond doubt, or a difference of the sought size is
//! ruled out. A fleet makes thousands of such tests a year, so doubt ends only far out.

use warpfleet_analysis::{Difference, Sample};
use warpfleet_model::BeforeAfter;

use super::compare::Claim;
use super::remeasurement::Remeasurement;
use super::sought_size;
use super::suspect::{Span, Suspect};

/// Chance gives such a difference in one of 50 million tests.
pub const SIGMAS_BEYOND_DOUBT: f64 = 5.5;
/// This is enough if nothing more can be measured, and the series has shown the slowdown too.
const SIGMAS_WITH_SUPPORT: f64 = 3.5;
/// A slowdown of the sought size is ruled out wrongly in one of 200 tests.
const SIGMAS_TO_RULE_OUT: f64 = 2.6;
/// A missed speed-up matters less, since the detector finds it later.
const SIGMAS_TO_RULE_OUT_SPEEDUP: f64 = 1.5;
/// So few rounds can all be outliers, so the run's own result must agree with them.
const FEW_ROUNDS: usize = 3;
/// Narrower ranges replace the whole range only if they hold this share of the slowdown.
const LOCATED_SHARE: f64 = 0.6;

pub enum LaunchVerdict {
    /// The ranges are in their order, and do not overlap.
    Slower(Vec<Slowdown>),
    Faster,
    Same,
    /// The revisions were not measured, or not often enough.
    Undecided,
}

pub struct Slowdown {
    pub span: Span,
    pub times_ns: BeforeAfter<f64>,
    /// No launch that was measured lies within the span.
    is_narrowest: bool,
}

/// The previous revision and the suspect's own.
pub struct Pair {
    pub times_ns: BeforeAfter<f64>,
    pub difference: Difference,
}

impl Pair {
    /// Returns `None` unless both revisions were measured.
    pub fn of(suspect: &Suspect, remeasured: &Remeasurement) -> Option<Self> {
        let previous = remeasured.sample(&remeasured.previous)?;
        let current = remeasured.sample(remeasured.best_current())?;
        Some(Self::between(suspect, &previous, &current))
    }

    fn between(suspect: &Suspect, before: &Sample, after: &Sample) -> Self {
        Self {
            times_ns: BeforeAfter {
                before: before.time_ns(),
                after: after.time_ns(),
            },
            difference: Difference::between(before, after, suspect.anomaly.noise.likely),
        }
    }

    /// The logarithm of the smallest difference that must not be missed.
    pub fn sought_size(&self, suspect: &Suspect) -> f64 {
        let anomaly = &suspect.anomaly;
        let std_dev = if anomaly.noise.is_known {
            anomaly.noise.likely.std_dev
        } else {
            self.difference.std_dev
        };
        sought_size(anomaly.series.threshold, std_dev)
    }

    fn is_slower(&self, suspect: &Suspect, sigmas: f64) -> bool {
        self.times_ns.relative_change() >= suspect.anomaly.series.threshold
            && self.difference.sigmas_above(0.0) >= sigmas
    }
}

pub fn needs_more_rounds(suspect: &Suspect, remeasured: &Remeasurement) -> bool {
    match judge(suspect, remeasured) {
        LaunchVerdict::Slower(slowdowns) => slowdowns.iter().any(|slowdown| !slowdown.is_narrowest),
        LaunchVerdict::Faster | LaunchVerdict::Same => false,
        LaunchVerdict::Undecided => suspect.previous_revision.is_some(),
    }
}

pub fn judge(suspect: &Suspect, remeasured: &Remeasurement) -> LaunchVerdict {
    let anomaly = &suspect.anomaly;
    let Some(pair) = Pair::of(suspect, remeasured) else {
        return LaunchVerdict::Undecided;
    };
    let Pair {
        times_ns,
        difference,
    } = &pair;

    let is_own_result_slow = anomaly.point.time_ns > times_ns.before.midpoint(times_ns.after);
    let is_corroborated =
        remeasured.current.times_ns.len() > FEW_ROUNDS || is_own_result_slow || remeasured.is_exact;
    let whole_rise = (times_ns.after / anomaly.expected_ns).ln();
    let has_support = times_ns.after >= anomaly.limit_ns && 2.0 * difference.size >= whole_rise;
    if (pair.is_slower(suspect, SIGMAS_BEYOND_DOUBT) && is_corroborated)
        || (pair.is_slower(suspect, SIGMAS_WITH_SUPPORT) && has_support && remeasured.is_final())
    {
        return LaunchVerdict::Slower(locate(suspect, remeasured, &pair));
    }
    if times_ns.relative_change() <= -anomaly.series.threshold
        && difference.sigmas_below(0.0) >= SIGMAS_BEYOND_DOUBT
    {
        return LaunchVerdict::Faster;
    }

    let mut sought = pair.sought_size(suspect);
    if matches!(anomaly.claim, Claim::Stepped) {
        let step = (anomaly.seen_ns / anomaly.expected_ns).ln();
        sought = sought.min(step.max(anomaly.series.threshold.ln_1p()));
    }
    let may_be_faster = matches!(anomaly.claim, Claim::MayBeFaster)
        && difference.sigmas_above(-sought) < SIGMAS_TO_RULE_OUT_SPEEDUP;
    if difference.sigmas_below(sought) >= SIGMAS_TO_RULE_OUT && !may_be_faster {
        return LaunchVerdict::Same;
    }
    LaunchVerdict::Undecided
}

/// One of the launches that were measured, in the order of the series.
struct MeasuredLaunch {
    /// This is 0 for the previous revision, and counts the launches that could not be measured too.
    number: usize,
    sample: Sample,
}

/// Finds the narrowest ranges whose ends clearly differ. Whatever lies between, such a range holds a slowdown.
fn locate(suspect: &Suspect, remeasured: &Remeasurement, whole: &Pair) -> Vec<Slowdown> {
    let Some(whole_span) = &suspect.span else {
        return Vec::new();
    };
    let mut times = vec![&remeasured.previous];
    times.extend(&remeasured.between);
    times.push(remeasured.best_current());
    let mut launches = Vec::new();
    for (number, times) in times.iter().enumerate() {
        if let Some(sample) = remeasured.sample(times) {
            launches.push(MeasuredLaunch { number, sample });
        }
    }

    let mut slowdowns = Vec::new();
    let mut start = 0;
    for (end, later) in launches.iter().enumerate() {
        for earlier in launches[start..end].iter().rev() {
            let pair = Pair::between(suspect, &earlier.sample, &later.sample);
            if pair.is_slower(suspect, SIGMAS_BEYOND_DOUBT) {
                slowdowns.push(Slowdown {
                    span: span_between(suspect, whole_span, earlier.number, later.number),
                    times_ns: pair.times_ns,
                    is_narrowest: later.number == earlier.number + 1,
                });
                start = end;
                break;
            }
        }
    }

    let located: f64 = slowdowns
        .iter()
        .map(|slowdown| slowdown.times_ns.log_ratio())
        .sum();
    if located >= LOCATED_SHARE * whole.difference.size {
        return slowdowns;
    }
    vec![Slowdown {
        span: whole_span.clone(),
        times_ns: whole.times_ns,
        is_narrowest: suspect.revisions_between.is_empty(),
    }]
}

fn span_between(suspect: &Suspect, whole: &Span, earlier: usize, later: usize) -> Span {
    let mut span = whole.clone();
    if let Some(good) = earlier
        .checked_sub(1)
        .and_then(|index| suspect.revisions_between.get(index))
    {
        span.good_point = good.last_point.clone();
        span.good = Some(good.last.clone());
    }
    if let Some(bad) = suspect.revisions_between.get(later - 1) {
        span.bad_point = bad.first_point.clone();
        span.bad = bad.first.clone();
    }
    span
}
