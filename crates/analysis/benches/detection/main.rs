//! Prints how well changes are detected in seeded series, as Markdown tables.

mod noise;
mod score;

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};
use std::time::Instant;

use fastrand::Rng;
use noise::{KINDS, Kind};
use score::{Detector, Sample, warpfleet};
use warpfleet_analysis::{Noise, Point, changes};

const USAGE: &str = "usage: cargo bench -p warpfleet-analysis -- [--seed N] [--series N] [--reruns N] [--peer NAME]...";
const PEERS_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/detection/peers.py");

fn main() -> Result<(), Box<dyn Error>> {
    let (mut seed, mut series, mut reruns, mut peers) = (2027, 2000, 500, Vec::new());
    // Cargo adds `--bench`.
    let mut arguments = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench");
    while let Some(flag) = arguments.next() {
        let value = arguments.next().ok_or(USAGE)?;
        match flag.as_str() {
            "--seed" => seed = value.parse()?,
            "--series" => series = value.parse::<NonZeroUsize>()?.get(),
            "--reruns" => reruns = value.parse::<NonZeroUsize>()?.get(),
            "--peer" => peers.push(value),
            _ => return Err(USAGE.into()),
        }
    }
    let (once, rerun) = (
        Sample {
            seed,
            count: series,
        },
        Sample {
            seed,
            count: reruns,
        },
    );

    println!(
        "Seed {seed}; {series} series a figure, {reruns} when rerun. Noise: normal / heavy tails / bimodal / AR(1).\n"
    );
    println!(
        "| | False alarms per 1,000 points | The same, rerun after each point | 2% steps placed, % | 5% steps by their third point, % | ms a series |"
    );
    println!("|---|---|---|---|---|---|");
    print_row("Warpfleet", once, rerun, &mut warpfleet);
    peers
        .iter()
        .try_for_each(|peer| print_row_of_peer(peer, once, rerun))?;
    print_times_by_length(seed);
    Ok(())
}

/// A peer answers each line of times with a line of indices, so that one scorer judges all on the same series.
fn print_row_of_peer(name: &str, once: Sample, rerun: Sample) -> Result<(), Box<dyn Error>> {
    let mut peer = Command::new("python3")
        .args([PEERS_SCRIPT, name])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut questions = peer.stdin.take().ok_or("no pipe to the peer")?;
    let mut answers = BufReader::new(peer.stdout.take().ok_or("no pipe from the peer")?).lines();
    let version = answers.next().ok_or("the peer did not start")??;
    print_row(&version, once, rerun, &mut |times| {
        let line: String = times
            .iter()
            .map(|time| format!("{time} "))
            .chain(["\n".to_owned()])
            .collect();
        questions
            .write_all(line.as_bytes())
            .expect("the peer reads");
        let answer = answers
            .next()
            .and_then(Result::ok)
            .expect("the peer answers");
        answer
            .split_whitespace()
            .map(|index| index.parse().expect("the peer answers with indices"))
            .collect()
    });
    drop(questions);
    peer.wait()?;
    Ok(())
}

fn print_row(name: &str, once: Sample, rerun: Sample, detect: Detector) {
    let by_kind = |digits: usize, figure: &mut dyn FnMut(Kind) -> f64| {
        KINDS
            .map(|kind| format!("{:.digits$}", figure(kind)))
            .join(" / ")
    };
    let figures = [
        by_kind(2, &mut |kind| once.false_alarms(kind, detect)),
        by_kind(2, &mut |kind| rerun.false_alarms_when_rerun(kind, detect)),
        by_kind(1, &mut |kind| once.small_steps_placed(kind, detect)),
        by_kind(1, &mut |kind| once.large_steps_found_early(kind, detect)),
        format!("{:.2}", median_ms(once, detect)),
    ];
    println!("| {name} | {} |", figures.join(" | "));
}

/// On series with a step, which take longer than those without.
fn median_ms(sample: Sample, detect: Detector) -> f64 {
    let series = KINDS.into_iter().flat_map(|kind| sample.series(kind, 0.02));
    median(
        series
            .map(|(times, _)| time_ms(|| detect(&times)))
            .collect(),
    )
}

/// On normal noise with a 2% step in the middle, from cards that take turns.
fn print_times_by_length(seed: u64) {
    println!("\n| Points | ms on one card | ms on two cards |\n|---|---|---|");
    let mut rng = Rng::with_seed(seed);
    for length in [200, 1000, 10_000] {
        let [one, two] = [1, 2].map(|cards| {
            let point = |(at, noise): (usize, f64)| Point {
                time_ns: if at < length / 2 { 1000.0 } else { 1020.0 } + 10.0 * noise,
                source: at as u32 % cards,
            };
            let time_a_series = |_| {
                let points: Vec<Point> = Kind::Normal
                    .sample(&mut rng, length)
                    .into_iter()
                    .enumerate()
                    .map(point)
                    .collect();
                time_ms(|| changes(&points, Noise::Measured, 0.01))
            };
            median((0..21).map(time_a_series).collect())
        });
        println!("| {length} | {one:.2} | {two:.2} |");
    }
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
