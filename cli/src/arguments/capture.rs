//! The options of `capture`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, value_parser};
use warpfleet_capture::MAX_RUN_LAUNCHES;

use super::values::size;

#[derive(Args)]
pub struct Capture {
    /// The program and its arguments, after --
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// A new or empty folder for the files
    #[arg(long, short, value_name = "DIR", default_value = "capture")]
    pub output: PathBuf,
    /// Capture the kernels with this name, in which * is a wildcard; may be repeated
    #[arg(long = "kernel", value_name = "NAME")]
    pub kernels: Vec<String>,
    /// Without --kernel, capture the most costly kernels until they make up this much of the time
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = share, conflicts_with = "kernels")]
    pub share: f64,
    /// Capture each kernel's Nth launch, and not the first launch of each shape
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub occurrence: Option<u64>,
    /// Time this many launches in a row as one benchmark, starting with the chosen one
    #[arg(long, value_name = "COUNT", requires = "kernels", value_parser = value_parser!(u32).range(2..=i64::from(MAX_RUN_LAUNCHES)))]
    pub launches: Option<u32>,
    /// The most that the files may take
    #[arg(long, value_name = "SIZE", default_value = "4GiB", value_parser = size)]
    pub max_size: u64,
    /// A .cu or .py file with some of the kernels, which their benchmarks then follow; may be repeated
    #[arg(long = "source", value_name = "FILE")]
    pub sources: Vec<PathBuf>,
    /// A folder with headers for those sources; may be repeated
    #[arg(
        long = "include",
        short = 'I',
        value_name = "DIR",
        requires = "sources"
    )]
    pub include_folders: Vec<PathBuf>,
    /// An option to compile them with, such as --use_fast_math or -DN=4; may be repeated
    #[arg(
        long = "option",
        value_name = "OPTION",
        requires = "sources",
        allow_hyphen_values = true
    )]
    pub options: Vec<String>,
    /// Keep no benchmark files, and write every kernel's time to this file as a program's rows
    #[arg(long, value_name = "FILE", hide = true)]
    pub rows: Option<PathBuf>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_end_matches('%').trim_end().parse::<f64>() {
        Ok(percent) if (1.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err("write a percentage from 1 to 100"),
    }
}
