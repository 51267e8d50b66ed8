//! Two sets of results, cell by cell.

mod interval;
mod pairing;
pub mod wording;

pub use interval::Estimate;
pub use pairing::{Pair, Side, pair_up};
use warpfleet_matrix::DEFAULT_THRESHOLD;

use crate::Cell;

/// Worst first. The snake-case names are public and stable.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    NewlyFails,
    NewlySkipped,
    Slower,
    Faster,
    /// Past the threshold, but within the noise.
    Unclear,
    NewlyRuns,
    Added,
    Removed,
    /// On either side.
    NoTime,
    Same,
}

#[derive(Clone)]
pub struct Difference<'a> {
    pub pair: Pair<'a>,
    pub verdict: Verdict,
    pub estimate: Option<Estimate>,
}

pub struct Differences<'a> {
    pub sides: &'a [Side<'a>; 2],
    /// Worst first.
    pub cells: Vec<Difference<'a>>,
}

fn by_status(pair: &Pair<'_>) -> Verdict {
    match pair
        .cells
        .map(|cell| cell.map(|cell| cell.outcome.status()))
    {
        [None | Some("ok" | "skipped"), Some("failed")] => Verdict::NewlyFails,
        [Some("ok"), Some(_)] => Verdict::NewlySkipped,
        [Some(_), Some("ok")] => Verdict::NewlyRuns,
        [None, _] => Verdict::Added,
        [_, None] => Verdict::Removed,
        _ => Verdict::NoTime,
    }
}

fn by_time(estimate: Estimate, threshold: f64) -> Verdict {
    match estimate.interval {
        _ if estimate.change() == 0.0 || estimate.change().abs() < threshold => Verdict::Same,
        [low, _] if low > 0.0 => Verdict::Slower,
        [_, high] if high < 0.0 => Verdict::Faster,
        _ => Verdict::Unclear,
    }
}

impl<'a> Differences<'a> {
    /// `threshold` replaces the benchmarks' own.
    pub fn new(sides: &'a [Side<'a>; 2], pairs: Vec<Pair<'a>>, threshold: Option<f64>) -> Self {
        let noise = |both: [&Cell; 2]| [0, 1].map(|side| sides[side].results.noise_of(both[side]));
        let timed = pairs.iter().filter(|pair| pair.measurements().is_some());
        let measured = timed
            .filter_map(Pair::both)
            .filter(|&both| noise(both) != [0.0; 2])
            .count();
        let difference = |pair: Pair<'a>| {
            let Some((both, cells)) = pair.measurements().zip(pair.both()) else {
                return Difference {
                    verdict: by_status(&pair),
                    pair,
                    estimate: None,
                };
            };
            let estimate = Estimate::of_rounds(&pair.rounds_ns, measured).unwrap_or_else(|| {
                Estimate::of_results(both.map(|side| side.time_ns), noise(cells), measured)
            });
            let own = sides[1]
                .results
                .benchmarks
                .iter()
                .find(|benchmark| benchmark.name == pair.benchmark);
            let threshold = threshold
                .or(own.map(|benchmark| benchmark.threshold))
                .unwrap_or(DEFAULT_THRESHOLD);
            Difference {
                pair,
                verdict: by_time(estimate, threshold),
                estimate: Some(estimate),
            }
        };
        let mut cells: Vec<_> = pairs.into_iter().map(difference).collect();
        let size = |cell: &Difference<'_>| {
            cell.estimate
                .filter(|_| cell.verdict != Verdict::Same)
                .map_or(0.0, |it| it.change().abs())
        };
        cells.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(size(b).total_cmp(&size(a))));
        Self { sides, cells }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.cells
            .iter()
            .filter(|cell| cell.verdict == verdict)
            .count()
    }

    /// How many have a time on both sides.
    pub fn compared(&self) -> usize {
        self.cells
            .iter()
            .filter(|cell| cell.estimate.is_some())
            .count()
    }
}
