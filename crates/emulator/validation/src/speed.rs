//! A benchmark of the emulator itself, on one core, over the everyday kernels.

use std::time::Instant;

use warpfleet_emulator::Emulator;

use crate::Result;
use crate::accuracy::CARD;
use crate::cells::{Set, profile};

struct Timing {
    benchmark: String,
    /// With parsing and decoding.
    first_s: f64,
    /// With the module at hand; the best of three.
    again_s: f64,
    /// Of the whole launch, once for each warp.
    instructions: f64,
    executed_instructions: f64,
}

fn spread(mut figures: Vec<f64>) -> String {
    figures.sort_by(f64::total_cmp);
    let at = |share: f64| figures[((figures.len() - 1) as f64 * share).round() as usize];
    format!(
        "{:.1} | {:.1} | {:.1} | {}",
        at(0.5),
        at(0.1),
        at(0.9),
        figures.len()
    )
}

pub fn table() -> Result<String> {
    let (profile, mut timings) = (profile(CARD)?, Vec::new());
    for cell in [Set::HeldOut.cells(&profile)?, Set::Tuned.cells(&profile)?]
        .iter()
        .flatten()
    {
        let emulator = Emulator::default();
        let timed = || -> Result<_> {
            let start = Instant::now();
            Ok((
                cell.emulate(&emulator, &profile)?,
                start.elapsed().as_secs_f64(),
            ))
        };
        let (measurement, first_s) = timed()?;
        timings.push(Timing {
            benchmark: cell.benchmark.clone(),
            first_s,
            again_s: timed()?.1.min(timed()?.1).min(timed()?.1),
            instructions: measurement.counters["instructions"] as f64,
            executed_instructions: emulator.executed_instructions(
                &cell.launch,
                &cell.blobs,
                &profile,
            )?,
        });
    }
    let rates = timings
        .iter()
        .map(|timing| timing.executed_instructions / timing.again_s / 1e6)
        .collect();
    let sum = |figure: fn(&Timing) -> f64| timings.iter().map(figure).sum::<f64>();
    let overall = sum(|timing| timing.executed_instructions) / sum(|timing| timing.again_s) / 1e6;
    let growth = |sizes: &[Timing]| {
        let [.., small, large] = sizes else {
            return None;
        };
        Some(
            (large.again_s / small.again_s)
                .powf((large.instructions / small.instructions).log10().recip()),
        )
    };
    Ok(format!(
        "| | Median | 10th percentile | 90th | Of |\n|---|--:|--:|--:|--:|\n\
         | Milliseconds for a cell, with parsing | {} |\n\
         | Million warp instructions executed in a second; {overall:.1} over all cells | {} |\n\
         | Cost of ten times the instructions, from each kernel's two largest cells | {} |\n",
        spread(timings.iter().map(|timing| timing.first_s * 1e3).collect()),
        spread(rates),
        spread(
            timings
                .chunk_by(|a, b| a.benchmark == b.benchmark)
                .filter_map(growth)
                .collect()
        ),
    ))
}
