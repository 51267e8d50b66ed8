//! `completions`, `manual` and `schema`, which describe Warpfleet to shells, to `man` and to editors.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::arguments::Arguments;
use crate::failure::Failure;
use crate::output;

pub fn completions(shell: Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write, so it does not get standard output, which may be closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "warpfleet", &mut script);
    Ok(output::print(|out| out.write_all(&script))?)
}

pub fn manual(folder: &Path) -> Result<(), Failure> {
    std::fs::create_dir_all(folder)?;
    let command = Arguments::command().propagate_version(true);
    Ok(clap_mangen::generate_to(command, folder)?)
}

pub fn schema() -> Result<(), Failure> {
    Ok(output::print_json(&warpfleet_matrix::json_schema())?)
}
