//! What differs between a suspect result and the last good one.

use warpfleet_matrix::{Moved, moved_metrics};
use warpfleet_results::plain_axes;

use super::suspect::Suspect;
use crate::store::provenance::Provenance;

/// A counted clock wavers by less than this.
const CLOCK_FALL: f64 = 0.01;
const CLOCKS: [(&str, &str); 2] = [
    ("sm_clock_mhz", "SM clock"),
    ("memory_clock_mhz", "memory clock"),
];
const MOST_MOVED: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Code,
    Compiler {
        old: String,
        new: String,
    },
    Driver {
        old: String,
        new: String,
    },
    Clock {
        name: &'static str,
        old: String,
        new: String,
    },
    Gpu,
    Unknown,
}

fn changed(name: &str, earlier: &Provenance, now: &Provenance) -> Option<(String, String)> {
    earlier
        .fact(name)
        .zip(now.fact(name))
        .filter(|(old, new)| old != new)
        .map(|(old, new)| (old.into(), new.into()))
}

fn on_card(suspect: &Suspect) -> Option<&Provenance> {
    suspect.past.as_ref()?.on_card.as_ref()
}

fn fallen_clocks(suspect: &Suspect) -> impl Iterator<Item = (&'static str, String, String)> {
    CLOCKS.into_iter().filter_map(|(fact, name)| {
        let (old, new) = changed(fact, on_card(suspect)?, &suspect.now)?;
        (new.parse::<f64>().ok()? <= old.parse::<f64>().ok()? * (1.0 - CLOCK_FALL))
            .then_some((name, old, new))
    })
}

/// Whose fault it is that the launch is slower than the previous revision's.
pub fn in_kernel(suspect: &Suspect) -> Cause {
    let by_compiler = suspect.previous_revision().and_then(|earlier| {
        let is_same = |name| earlier.fact(name) == suspect.now.fact(name);
        let is_same_source = earlier.fact("source_hash").is_some()
            && is_same("source_hash")
            && is_same("compiler_options");
        changed("compiler", earlier, &suspect.now).filter(|_| is_same_source)
    });
    // Without the architecture, so that all targets name one cause.
    let release = |compiler: String| {
        compiler
            .split(" for ")
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    by_compiler.map_or(Cause::Code, |(old, new)| Cause::Compiler {
        old: release(old),
        new: release(new),
    })
}

pub fn in_environment(suspect: &Suspect) -> Option<Cause> {
    let earlier = on_card(suspect)?;
    let driver = changed("driver", earlier, &suspect.now).or_else(|| {
        changed("cuda", earlier, &suspect.now)
            .map(|(old, new)| (format!("CUDA {old}"), format!("CUDA {new}")))
    });
    let clock = || {
        fallen_clocks(suspect)
            .next()
            .map(|(name, old, new)| Cause::Clock { name, old, new })
    };
    // A program is built where it runs, so a new compiler there leaves its launch as it was.
    let toolchain = || {
        changed("toolchain", earlier, &suspect.now).map(|(old, new)| Cause::Compiler { old, new })
    };
    driver
        .map(|(old, new)| Cause::Driver { old, new })
        .or_else(toolchain)
        .or_else(clock)
}

/// Without a measurement of the previous revision, only a sole difference can be blamed.
pub fn by_inference(suspect: &Suspect) -> Cause {
    match (suspect.previous_revision(), in_environment(suspect)) {
        (Some(_), None) => in_kernel(suspect),
        (None, Some(environment)) => environment,
        _ => Cause::Unknown,
    }
}

/// Counters, registers, spills and the like.
pub fn moved(suspect: &Suspect) -> Option<String> {
    let sides = [
        suspect.previous_revision()?.outcome.measurement()?,
        suspect.now.outcome.measurement()?,
    ];
    let moved = moved_metrics(
        sides.map(|side| &side.counters),
        sides.map(|side| &side.resources),
    );
    let texts: Vec<_> = moved
        .iter()
        .take(MOST_MOVED)
        .map(Moved::to_string)
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

/// A sentence for each, whether or not it is to blame.
pub fn differences(suspect: &Suspect) -> Vec<String> {
    let (now, mut lines) = (&suspect.now, Vec::new());
    let earlier_best = suspect
        .past
        .as_ref()
        .and_then(|past| past.of_last_good.as_ref()?.best.as_ref());
    lines.extend(now.best.as_ref().map(
        |best| match earlier_best.filter(|&earlier| earlier != best) {
            Some(earlier) => {
                format!(
                    "The best configuration was {}, and is now {}.",
                    plain_axes(earlier),
                    plain_axes(best)
                )
            }
            None => format!("The best configuration is {}.", plain_axes(best)),
        },
    ));
    lines.extend(moved(suspect).map(|moved| format!("What moved: {moved}.")));
    let of_kernel = [
        ("compiler", "Compiler"),
        ("compiler_options", "Compiler options"),
    ]
    .map(|fact| (fact, suspect.previous_revision()));
    let of_card = [
        ("driver", "Driver"),
        ("cuda", "CUDA"),
        ("toolchain", "Toolchain"),
        ("uuid", "Card"),
        ("throttle_reasons", "Throttling"),
    ];
    for ((fact, title), earlier) in of_kernel
        .into_iter()
        .chain(of_card.map(|fact| (fact, on_card(suspect))))
    {
        let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
        let pair = earlier.and_then(|earlier| changed(fact, earlier, now));
        lines.extend(
            pair.map(|(old, new)| format!("{title}: {} → {}.", or_none(old), or_none(new))),
        );
    }
    lines.extend(
        fallen_clocks(suspect)
            .map(|(name, old, new)| format!("The {name} fell from {old} to {new} MHz.")),
    );
    let disturbance = now
        .outcome
        .measurement()
        .and_then(|measurement| measurement.sampling.as_ref()?.disturbance.as_ref());
    lines
        .extend(disturbance.map(|disturbance| format!("The result was disturbed: {disturbance}.")));
    lines
}
