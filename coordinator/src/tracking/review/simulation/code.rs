//! The simulated benchmarks, and how fast each version of their code truly is.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Benchmark {
    Scan,
    Sort,
    /// This is a program with two rows. The others are kernels.
    Suite,
}

impl Benchmark {
    pub const ALL: [Self; 3] = [Self::Scan, Self::Sort, Self::Suite];

    pub fn name(self) -> &'static str {
        ["scan", "sort", "suite"][self as usize]
    }

    /// The indices into `SERIES` of the benchmark's series.
    pub fn series(self) -> impl Iterator<Item = usize> {
        (0..SERIES.len()).filter(move |&series| SERIES[series].benchmark == self)
    }
}

pub const TARGETS: [&str; 3] = ["gpu:shared", "gpu:single", "emulated:twin"];
pub const EMULATED_TARGET: usize = 2;

pub struct Series {
    pub benchmark: Benchmark,
    pub name: &'static str,
    /// An index into `TARGETS`.
    pub target: usize,
}

const fn series(benchmark: Benchmark, name: &'static str, target: usize) -> Series {
    Series {
        benchmark,
        name,
        target,
    }
}

pub const SERIES: [Series; 6] = [
    series(Benchmark::Scan, "scan", 0),
    series(Benchmark::Scan, "scan", 1),
    series(Benchmark::Scan, "scan", EMULATED_TARGET),
    series(Benchmark::Sort, "sort", 1),
    series(Benchmark::Suite, "suite/first", 1),
    series(Benchmark::Suite, "suite/second", 1),
];
/// This row of the program vanishes at times.
pub const FRAGILE_ROW: usize = 5;

/// A factor on the time of each series.
pub type Factors = [f64; SERIES.len()];
pub const NO_EFFECT: Factors = [1.0; SERIES.len()];

/// The state of all benchmarks' files at one commit, or in one dirty tree.
#[derive(Clone, Debug)]
pub struct Code {
    /// For each benchmark, a number that changes with every edit.
    pub edits: [u64; Benchmark::ALL.len()],
    /// What is left of each planted regression, by its number.
    pub regressions: BTreeMap<usize, Factors>,
    /// The effect of speed-ups and experiments.
    pub other_factors: Factors,
    pub trapping: Option<Benchmark>,
    pub dropped: Option<Benchmark>,
    pub lacks_fragile_row: bool,
}

impl Code {
    pub fn new() -> Self {
        Self {
            edits: [0; Benchmark::ALL.len()],
            regressions: BTreeMap::new(),
            other_factors: NO_EFFECT,
            trapping: None,
            dropped: None,
            lacks_fragile_row: false,
        }
    }

    pub fn edit(&mut self, benchmark: Benchmark, random: &mut fastrand::Rng) {
        self.edits[benchmark as usize] = random.u64(..);
    }

    pub fn factor(&self, series: usize) -> f64 {
        let regressions = self.regressions.values().map(|factors| factors[series]);
        self.other_factors[series] * regressions.product::<f64>()
    }

    /// The planted regressions that slow the series here, and not in `earlier`.
    pub fn regressions_since(&self, earlier: &Self, series: usize) -> Vec<usize> {
        let mut numbers = Vec::new();
        for (&number, factors) in &self.regressions {
            if factors[series] > 1.0 && !earlier.regressions.contains_key(&number) {
                numbers.push(number);
            }
        }
        numbers
    }
}
