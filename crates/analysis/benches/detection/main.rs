//! Prints how well changes are detected in seeded series, as Markdown tables.

mod noise;
mod peer;
mod score;

use std::error::Error;
use std::num::NonZeroUsize;
use std::time::Instant;

use fastrand::Rng;
use noise::{NOISE_KINDS, NoiseKind};
use peer::Peer;
use score::{Dataset, Detector, warpfleet};
use warpfleet_analysis::{Noise, Point, changes};

const USAGE: &str = "usage: cargo bench -p warpfleet-analysis -- [--seed N] [--series N] [--reruns N] [--peer NAME]...";

struct Options {
    seed: u64,
    series_count: usize,
    /// Running a detector again after each point is slow, so that figure uses fewer series.
    rerun_series_count: usize,
    peers: Vec<String>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = parse_options()?;

    print_header(&options);
    print_row("Warpfleet", &options, &mut warpfleet);
    for name in &options.peers {
        let mut peer = Peer::start(name)?;
        let title = peer.name_and_version.clone();
        print_row(&title, &options, &mut |times| peer.detect(times));
        peer.finish()?;
    }

    print_times_by_length(options.seed);
    Ok(())
}

fn parse_options() -> Result<Options, Box<dyn Error>> {
    let mut options = Options {
        seed: 2027,
        series_count: 2000,
        rerun_series_count: 500,
        peers: Vec::new(),
    };

    // Cargo adds `--bench` to the user's arguments.
    let mut arguments = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench");
    while let Some(flag) = arguments.next() {
        let value = arguments.next().ok_or(USAGE)?;
        match flag.as_str() {
            "--seed" => options.seed = value.parse()?,
            "--series" => options.series_count = value.parse::<NonZeroUsize>()?.get(),
            "--reruns" => options.rerun_series_count = value.parse::<NonZeroUsize>()?.get(),
            "--peer" => options.peers.push(value),
            _ => return Err(USAGE.into()),
        }
    }
    Ok(options)
}

fn print_header(options: &Options) {
    println!(
        "Seed {}; {} series a figure, {} when rerun. \
         Noise: normal / heavy tails / bimodal / AR(1).\n",
        options.seed, options.series_count, options.rerun_series_count
    );
    println!(
        "| | False alarms per 1,000 points | The same, rerun after each point \
         | 2% steps placed, % | 5% steps by their third point, % | ms a series |"
    );
    println!("|---|---|---|---|---|---|");
}

fn print_row(title: &str, options: &Options, detect: Detector) {
    let dataset = Dataset {
        seed: options.seed,
        count: options.series_count,
    };
    let rerun_dataset = Dataset {
        seed: options.seed,
        count: options.rerun_series_count,
    };

    let cells = [
        cell(2, |kind| dataset.false_alarms(kind, detect)),
        cell(2, |kind| {
            rerun_dataset.false_alarms_when_rerun(kind, detect)
        }),
        cell(1, |kind| dataset.small_steps_placed(kind, detect)),
        cell(1, |kind| dataset.large_steps_found_early(kind, detect)),
        format!("{:.2}", median_ms_per_series(dataset, detect)),
    ];
    println!("| {title} | {} |", cells.join(" | "));
}

/// Formats one figure for each kind of noise.
fn cell(decimals: usize, mut figure: impl FnMut(NoiseKind) -> f64) -> String {
    let figures = NOISE_KINDS.map(|kind| format!("{:.decimals$}", figure(kind)));
    figures.join(" / ")
}

/// Times the detector on series with a step, which take longer than those without.
fn median_ms_per_series(dataset: Dataset, detect: Detector) -> f64 {
    let mut times_ms = Vec::new();
    for kind in NOISE_KINDS {
        for series in dataset.series(kind, 0.02) {
            times_ms.push(time_ms(|| detect(&series.times)));
        }
    }
    median(times_ms)
}

fn print_times_by_length(seed: u64) {
    println!("\n| Points | ms on one card | ms on two cards |\n|---|---|---|");

    let mut rng = Rng::with_seed(seed);
    for length in [200, 1000, 10_000] {
        let one_card_ms = median_ms_at_length(&mut rng, length, 1);
        let two_cards_ms = median_ms_at_length(&mut rng, length, 2);
        println!("| {length} | {one_card_ms:.2} | {two_cards_ms:.2} |");
    }
}

/// Times this crate on normal noise with a 2% step in the middle, from cards that take turns.
fn median_ms_at_length(rng: &mut Rng, length: usize, card_count: u32) -> f64 {
    const REPETITIONS: usize = 21;

    let mut times_ms = Vec::new();
    for _ in 0..REPETITIONS {
        let mut points = Vec::new();
        for (index, noise) in NoiseKind::Normal
            .sample(rng, length)
            .into_iter()
            .enumerate()
        {
            let level_ns = if index < length / 2 { 1000.0 } else { 1020.0 };
            points.push(Point {
                time_ns: level_ns + 10.0 * noise,
                source: index as u32 % card_count,
            });
        }
        times_ms.push(time_ms(|| changes(&points, Noise::Measured, 0.01)));
    }
    median(times_ms)
}

fn time_ms<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    std::hint::black_box(work());
    start.elapsed().as_secs_f64() * 1e3
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
