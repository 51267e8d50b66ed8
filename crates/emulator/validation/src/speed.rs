//! A benchmark of the emulator itself, on one core, over the everyday kernels.

use std::time::Instant;

use warpfleet_emulator::{Emulator, Profile};

use crate::Result;
use crate::cells::{Cell, Set, load_profile};
use crate::measured::CARD;

const WARM_RUNS: usize = 3;

struct Timing {
    benchmark: String,
    /// The time of the first run, which includes parsing and decoding the module.
    cold_s: f64,
    /// The best time of the later runs, which have the module at hand.
    warm_s: f64,
    /// The warp instructions of the whole launch.
    instructions: f64,
    /// The warp instructions that the emulator executed to predict the whole launch.
    executed_instructions: f64,
}

impl Timing {
    fn of(cell: &Cell, profile: &Profile) -> Result<Self> {
        let emulator = Emulator::default();
        let started = Instant::now();
        let measurement = cell.emulate(&emulator, profile)?;
        let cold_s = started.elapsed().as_secs_f64();

        let mut warm_s = f64::INFINITY;
        for _ in 0..WARM_RUNS {
            let started = Instant::now();
            cell.emulate(&emulator, profile)?;
            warm_s = warm_s.min(started.elapsed().as_secs_f64());
        }

        Ok(Self {
            benchmark: cell.benchmark.clone(),
            cold_s,
            warm_s,
            instructions: measurement.counters["instructions"] as f64,
            executed_instructions: emulator.executed_instructions(
                &cell.launch,
                &cell.blobs,
                profile,
            )?,
        })
    }
}

/// Times the emulator, and returns a table in Markdown.
pub fn table() -> Result<String> {
    let profile = load_profile(CARD)?;
    let mut cells = Set::HeldOut.cells(&profile)?;
    cells.extend(Set::Tuned.cells(&profile)?);

    let mut timings = Vec::new();
    for cell in &cells {
        timings.push(Timing::of(cell, &profile)?);
    }

    let cold_ms = quantile_columns(timings.iter().map(|timing| timing.cold_s * 1e3));
    let rates = quantile_columns(
        timings
            .iter()
            .map(std::slice::from_ref)
            .map(million_instructions_per_s),
    );
    let overall_rate = million_instructions_per_s(&timings);
    let kernels = timings.chunk_by(|a, b| a.benchmark == b.benchmark);
    let growths = quantile_columns(kernels.filter_map(cost_of_tenfold_work));
    Ok(format!(
        "| | Median | 10th percentile | 90th | Of |\n\
         |---|--:|--:|--:|--:|\n\
         | Milliseconds for a cell, with parsing | {cold_ms} |\n\
         | Million warp instructions executed in a second; {overall_rate:.1} over all cells \
         | {rates} |\n\
         | Cost of ten times the instructions, from each kernel's two largest cells | {growths} |\n"
    ))
}

fn million_instructions_per_s(timings: &[Timing]) -> f64 {
    let instructions: f64 = timings
        .iter()
        .map(|timing| timing.executed_instructions)
        .sum();
    let seconds: f64 = timings.iter().map(|timing| timing.warm_s).sum();
    instructions / seconds / 1e6
}

/// The factor by which ten times the instructions lengthen the emulation of one kernel. It is
/// extrapolated from the kernel's last two cells, which are its largest.
fn cost_of_tenfold_work(timings_of_kernel: &[Timing]) -> Option<f64> {
    let [.., smaller, larger] = timings_of_kernel else {
        return None;
    };
    let time_ratio = larger.warm_s / smaller.warm_s;
    let decades_of_work = (larger.instructions / smaller.instructions).log10();
    Some(time_ratio.powf(1.0 / decades_of_work))
}

/// The table's columns for some values: the median, the 10th and 90th percentiles, and the count.
fn quantile_columns(values: impl Iterator<Item = f64>) -> String {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);

    let median = quantile(&sorted, 0.5);
    let low = quantile(&sorted, 0.1);
    let high = quantile(&sorted, 0.9);
    format!("{median:.1} | {low:.1} | {high:.1} | {}", sorted.len())
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
