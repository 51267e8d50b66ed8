//! Tests the detector on seeded series. The noise and the scoring are shared with the benchmark.

#[path = "../../benches/detection/noise.rs"]
mod noise;
#[path = "../../benches/detection/score.rs"]
mod score;

mod any_input;
mod assertions;
mod cards;
mod drifts;
mod emulated;
mod figures;
mod level;
mod new_sources;
mod rounded;
mod series;
mod steps;
mod two_samples;
