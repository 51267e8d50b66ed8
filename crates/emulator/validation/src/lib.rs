//! Holds the emulator against kernels that were measured on real GPUs, and against published experiments.

#![forbid(unsafe_code)]

pub mod accuracy;
pub mod cells;
pub mod export;
pub mod measured;
pub mod outputs;
pub mod published;
pub mod speed;

use rayon::prelude::*;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    each: impl Fn(&T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    items.par_iter().map(each).collect()
}
