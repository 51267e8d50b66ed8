//! Benchmarks that are programs.

mod builds;
mod comparisons;
mod generated_files;
mod inputs;
mod refusals;
mod rows;
