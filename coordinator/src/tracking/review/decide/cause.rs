//! What differs between a suspect result and the last good one, and which of that is to blame.

use warpfleet_model::{BeforeAfter, MetricChange};
use warpfleet_store::provenance::Provenance;

use super::suspect::Suspect;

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
const FACTS_OF_CARD: [Fact; 5] = [
    fact("driver", "Driver"),
    fact("cuda", "CUDA"),
    fact("toolchain", "Toolchain"),
    fact("uuid", "Card"),
    fact("throttle_reasons", "Throttling"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Code,
    Compiler(BeforeAfter<String>),
    Driver(BeforeAfter<String>),
    Clock(FallenClock),
    Gpu,
    Unknown,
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
        let mhz = changed(clock.name, suspect.last_good_on_card()?, &suspect.current)?;
        let before: f64 = mhz.before.parse().ok()?;
        let after: f64 = mhz.after.parse().ok()?;
        (after <= before * (1.0 - LEAST_CLOCK_FALL)).then_some(FallenClock {
            title: clock.title,
            mhz,
        })
    })
}

/// Says why the launch is slower than the previous revision's: the code, unless only the compiler has
/// changed.
pub fn in_launch(suspect: &Suspect) -> Cause {
    let current = &suspect.current;
    if let Some(earlier) = suspect.previous_revision()
        && earlier.fact("source_hash").is_some()
        && earlier.fact("source_hash") == current.fact("source_hash")
        && earlier.fact("compiler_options") == current.fact("compiler_options")
        && let Some(compilers) = changed("compiler", earlier, current)
    {
        return Cause::Compiler(compilers.map(without_architecture));
    }
    Cause::Code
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
    let earlier = suspect.last_good_on_card()?;
    let current = &suspect.current;
    if let Some(drivers) = changed("driver", earlier, current) {
        return Some(Cause::Driver(drivers));
    }
    if let Some(versions) = changed("cuda", earlier, current) {
        return Some(Cause::Driver(
            versions.map(|version| format!("CUDA {version}")),
        ));
    }
    // A program is built where it runs, so a new compiler there leaves its launch as it was.
    if let Some(toolchains) = changed("toolchain", earlier, current) {
        return Some(Cause::Compiler(toolchains));
    }
    fallen_clocks(suspect).next().map(Cause::Clock)
}

/// Names the cause when the previous revision was not measured again. The launch or the environment is blamed
/// only if the other is unchanged.
pub fn by_elimination(suspect: &Suspect) -> Cause {
    match (suspect.previous_revision(), in_environment(suspect)) {
        (Some(_), None) => in_launch(suspect),
        (None, Some(environment)) => environment,
        _ => Cause::Unknown,
    }
}

/// Lists the counters and resources that differ most from the previous revision's.
pub fn changed_metrics(suspect: &Suspect) -> Option<String> {
    let before = suspect.previous_revision()?.outcome.as_ref().ok()?;
    let after = suspect.current.outcome.as_ref().ok()?;
    let changes = MetricChange::between(before, after);
    let texts: Vec<_> = changes
        .iter()
        .take(MOST_METRICS_NAMED)
        .map(ToString::to_string)
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

/// One sentence for each difference from the last good result, whether or not it is to blame.
pub fn differences(suspect: &Suspect) -> Vec<String> {
    let current = &suspect.current;
    let mut sentences = Vec::new();
    sentences.extend(best_configuration(suspect));
    if let Some(metrics) = changed_metrics(suspect) {
        sentences.push(format!("What moved: {metrics}."));
    }
    if let Some(earlier) = suspect.previous_revision() {
        sentences.extend(
            FACTS_OF_BUILD
                .iter()
                .filter_map(|fact| fact.describe_change(earlier, current)),
        );
    }
    if let Some(earlier) = suspect.last_good_on_card() {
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

fn best_configuration(suspect: &Suspect) -> Option<String> {
    let best = suspect.current.best.as_ref()?;
    let last_good = suspect
        .past
        .as_ref()
        .and_then(|past| past.last_good.as_ref());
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
