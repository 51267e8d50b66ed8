//! Prints how accurate and how fast the emulator is.

use std::path::PathBuf;

use clap::Parser;
use warpfleet_validation::accuracy::{Accuracy, Pair, against_measured, against_published};
use warpfleet_validation::cells::Set;
use warpfleet_validation::{Result, export, outputs, speed};

/// Holds the emulator against measurements. It needs NVRTC or nvcc, but no GPU.
#[derive(Parser)]
enum Command {
    /// Print the accuracy tables
    Accuracy,
    /// Print the figures behind them as CSV
    Cells {
        /// A folder in kernels/ [default: the published experiments]
        set: Option<Set>,
    },
    /// Compare what small launches compute with what a GPU computed
    Outputs,
    /// Time the emulator; use a release build
    Speed,
    /// Write a set's launches to a folder, for measure.py
    Export { set: Set, folder: PathBuf },
}

fn print_cells(groups: Vec<(String, Vec<Pair>)>) -> Result<()> {
    let mut out = csv::Writer::from_writer(std::io::stdout());
    out.write_record(["group", "cell", "figure", "real", "emulated"])?;
    for (group, pairs) in &groups {
        for Pair { cell, figures } in pairs {
            figures.iter().try_for_each(|(name, [real, emulated])| {
                out.serialize((group, cell, name, real, emulated))
            })?;
        }
    }
    Ok(out.flush()?)
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Accuracy => print!("{}", Accuracy::find()?.tables()?.join("\n")),
        Command::Cells { set: Some(set) } => {
            print_cells(vec![(set.to_string(), against_measured(set)?)])?
        }
        Command::Cells { set: None } => {
            print_cells(
                against_published()?
                    .into_iter()
                    .map(|card| (card.profile, card.pairs))
                    .collect(),
            )?;
        }
        Command::Outputs => match outputs::compare()? {
            (compared, differences) if differences.is_empty() => {
                println!("All {compared} outputs agree.")
            }
            (_, differences) => {
                differences
                    .iter()
                    .for_each(|difference| println!("{difference}"));
                std::process::exit(1);
            }
        },
        Command::Speed => print!("{}", speed::table()?),
        Command::Export { set, folder } => export::export(set, &folder)?,
    }
    Ok(())
}
