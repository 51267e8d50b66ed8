//! What differs between a suspect result and the last good one, and which of that is to blame.

use warpfleet_model::{AlertCause, BeforeAfter, ChangeCause, MetricChange};
use warpfleet_store::provenance::Provenance;

use super::suspect::{Span, Suspect};

/// A measured clock rate wavers by less than this share.
const LEAST_CLOCK_FALL: f64 = 0.01;
const MOST_METRICS_NAMED: usize = 4;

/// An entry of a result's environment, and what it is called in an alert.
struct Fact {
    name: &'static str,
    title: &'static str,
}

const fn fact(name: &'static str, title: &'static str) -> Fact {
    Fact { name, title }
}

const CLOCKS: [Fact; 2] = [
    fact("sm_clock_mhz", "SM clock"),
    fact("memory_clock_mhz", "memory clock"),
];
const FACTS_OF_BUILD: [Fact; 2] = [
    fact("compiler", "Compiler"),
    fact("compiler_options", "Compiler options"),
];
const FACTS_OF_CARD: [Fact; 6] = [
    fact("driver", "Driver"),
    fact("cuda", "CUDA"),
    fact("toolchain", "Toolchain"),
    fact("uuid", "Card"),
    fact("timer", "Timer"),
    fact("throttle_reasons", "Throttling"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Code,
    /// The kernel's source and its compiler changed together.
    CodeOrCompiler(BeforeAfter<String>),
    /// The submitter's compiler makes another launch of the same source.
    Compiler(BeforeAfter<String>),
    /// A program is built where it runs, so a new compiler there leaves its launch as it was.
    Toolchain(BeforeAfter<String>),
    /// A program's build reads other files from outside its source.
    BuildInputs,
    Driver(BeforeAfter<String>),
    Clock(FallenClock),
    Gpu,
    Unknown,
}

impl Cause {
    /// Whether the launch itself has changed its speed, whatever runs it.
    pub fn is_of_launch(&self) -> bool {
        matches!(
            self,
            Self::Code | Self::CodeOrCompiler(_) | Self::Compiler(_)
        )
    }

    pub fn of_alert(&self) -> AlertCause {
        match self {
            Self::Code => AlertCause::Code,
            Self::Compiler(_)
            | Self::Toolchain(_)
            | Self::BuildInputs
            | Self::Driver(_)
            | Self::Clock(_) => AlertCause::Environment,
            Self::Gpu => AlertCause::Gpu,
            Self::CodeOrCompiler(_) | Self::Unknown => AlertCause::Unknown,
        }
    }

    pub fn of_change(&self) -> ChangeCause {
        self.of_alert().into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FallenClock {
    pub title: &'static str,
    pub mhz: BeforeAfter<String>,
}

/// Returns both values if both results have the fact and differ in it.
fn changed(name: &str, earlier: &Provenance, current: &Provenance) -> Option<BeforeAfter<String>> {
    let before = earlier.fact(name)?;
    let after = current.fact(name)?;
    (before != after).then(|| BeforeAfter { before, after }.map(String::from))
}

fn fallen_clocks(suspect: &Suspect) -> impl Iterator<Item = FallenClock> {
    CLOCKS.iter().filter_map(|clock| {
        let mhz = changed(
            clock.name,
            suspect.last_good_on_card.as_ref()?,
            &suspect.current,
        )?;
        let before: f64 = mhz.before.parse().ok()?;
        let after: f64 = mhz.after.parse().ok()?;
        (after <= before * (1.0 - LEAST_CLOCK_FALL)).then_some(FallenClock {
            title: clock.title,
            mhz,
        })
    })
}

/// Says why the launches at the ends of a span differ: the code, the compiler, or both.
pub fn in_launch(span: &Span) -> Cause {
    let current = &span.bad;
    let Some(earlier) = &span.good else {
        return Cause::Code;
    };
    let Some(compilers) = changed("compiler", earlier, current) else {
        return Cause::Code;
    };

    let compilers = compilers.map(without_architecture);
    let is_same_code = earlier.fact("source_hash").is_some()
        && earlier.fact("source_hash") == current.fact("source_hash")
        && earlier.fact("compiler_options") == current.fact("compiler_options");
    if is_same_code {
        Cause::Compiler(compilers)
    } else {
        Cause::CodeOrCompiler(compilers)
    }
}

/// Makes "NVRTC 12.4" of "NVRTC 12.4 for sm_90", so that all targets name the same cause.
fn without_architecture(compiler: String) -> String {
    match compiler.split_once(" for ") {
        Some((release, _)) => release.into(),
        None => compiler,
    }
}

/// Says what has changed on the suspect's host since its last good result, if anything has.
pub fn in_environment(suspect: &Suspect) -> Option<Cause> {
    let earlier = suspect.last_good_on_card.as_ref()?;
    let current = &suspect.current;
    if let Some(drivers) = changed("driver", earlier, current) {
        return Some(Cause::Driver(drivers));
    }
    if let Some(versions) = changed("cuda", earlier, current) {
        return Some(Cause::Driver(
            versions.map(|version| format!("CUDA {version}")),
        ));
    }
    if let Some(toolchains) = changed("toolchain", earlier, current) {
        return Some(Cause::Toolchain(toolchains));
    }
    if changed("build_inputs", earlier, current).is_some() {
        return Some(Cause::BuildInputs);
    }
    fallen_clocks(suspect).next().map(Cause::Clock)
}

/// Names the cause when the previous revision was not measured again. The launch or the environment is blamed
/// only if the other is unchanged.
pub fn by_elimination(suspect: &Suspect) -> Cause {
    let changed_launch = suspect
        .span
        .as_ref()
        .filter(|_| suspect.previous_revision.is_some());
    match (changed_launch, in_environment(suspect)) {
        (Some(span), None) => in_launch(span),
        (None, Some(environment)) => environment,
        _ => Cause::Unknown,
    }
}

/// Lists the counters and resources that differ most between the ends of a span.
pub fn changed_metrics(span: &Span) -> Option<String> {
    let before = span.good.as_ref()?.outcome.as_ref().ok()?;
    let after = span.bad.outcome.as_ref().ok()?;
    let changes = MetricChange::between(before, after);
    let texts: Vec<_> = changes
        .iter()
        .take(MOST_METRICS_NAMED)
        .map(ToString::to_string)
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

/// One sentence for each difference from the last good result, whether or not it is to blame.
pub fn differences(suspect: &Suspect, span: Option<&Span>) -> Vec<String> {
    let current = &suspect.current;
    let mut sentences = Vec::new();
    sentences.extend(best_configuration(suspect, span));
    if let Some(span) = span.filter(|_| suspect.previous_revision.is_some())
        && let Some(earlier) = &span.good
    {
        // Another version of the emulator may count differently.
        if let Some(metrics) =
            changed_metrics(span).filter(|_| earlier.instrument() == span.bad.instrument())
        {
            sentences.push(format!("What moved: {metrics}."));
        }
        sentences.extend(
            FACTS_OF_BUILD
                .iter()
                .filter_map(|fact| fact.describe_change(earlier, &span.bad)),
        );
    }
    if let Some(earlier) = suspect.last_good_on_card.as_ref() {
        sentences.extend(
            FACTS_OF_CARD
                .iter()
                .filter_map(|fact| fact.describe_change(earlier, current)),
        );
    }
    for FallenClock { title, mhz } in fallen_clocks(suspect) {
        sentences.push(format!(
            "The {title} fell from {} to {} MHz.",
            mhz.before, mhz.after
        ));
    }
    if let Ok(measurement) = &current.outcome
        && let Some(disturbance) = measurement.disturbance()
    {
        sentences.push(format!("The result was disturbed: {disturbance}."));
    }
    sentences
}

fn best_configuration(suspect: &Suspect, span: Option<&Span>) -> Option<String> {
    let best = suspect.current.best.as_ref()?;
    let last_good = span.and_then(|span| span.good.as_ref());
    Some(match last_good.and_then(|good| good.best.as_ref()) {
        Some(earlier) if earlier != best => {
            format!("The best configuration was {earlier}, and is now {best}.")
        }
        _ => format!("The best configuration is {best}."),
    })
}

impl Fact {
    fn describe_change(&self, earlier: &Provenance, current: &Provenance) -> Option<String> {
        let values = changed(self.name, earlier, current)?;
        let values = values.map(|value| {
            if value.is_empty() {
                "none".into()
            } else {
                value
            }
        });
        Some(format!(
            "{}: {} → {}.",
            self.title, values.before, values.after
        ))
    }
}
