//! Benchmarks that are programs.

mod builds;
mod refusals;
mod rows;
