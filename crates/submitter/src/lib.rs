//! Turns files on disk into a submission in which every cell has been checked.
//!
//! `Draft::load` reads the TOML files. `Draft::prepare` chooses the targets, compiles the sources and
//! makes every cell's launch.

mod archive;
mod artifacts;
mod draft;
mod init;
mod prepared;
mod source_bundle;

pub use draft::Draft;
pub use init::{Starter, starter};
pub use prepared::{Inputs, Prepared};
pub use warpfleet_compiler::{read_bytes, read_text};
