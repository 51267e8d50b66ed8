//! Reads what the compilers and the assembler print.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use warpfleet_matrix::{Error, Location};
use warpfleet_model::Assembled;

use crate::files::read_bytes;

/// Where NVRTC puts errors in the kernels' names. For nvcc we do the same.
pub const NAMES_FILE: &str = "__nv_name_map";
const MOST_LINES: usize = 40;

/// The place and the rest of `file(12): error: ...`, or of the host compiler's `file:12:3: error: ...`.
pub fn located(line: &str) -> Option<(Location, &str)> {
    let edg = || {
        line.split_once("): ")
            .and_then(|(place, rest)| Some((place.rsplit_once('(')?, rest)))
    };
    let gcc = || {
        line.split_once(": ")
            .and_then(|(place, rest)| Some((place.rsplit_once(':')?.0.rsplit_once(':')?, rest)))
    };
    let ((file, number), rest) = edg()
        .into_iter()
        .chain(gcc())
        .find(|((_, number), _)| number.parse::<usize>().is_ok())?;
    Some((
        Location::new(file.trim_start_matches("./"), number.parse().ok()),
        rest,
    ))
}

fn is_error(text: &str) -> bool {
    ["error", "catastrophic error", "fatal error"]
        .iter()
        .any(|start| text.starts_with(start))
}

fn errors(log: &str) -> impl Iterator<Item = (Location, &str)> {
    log.lines()
        .filter_map(located)
        .filter(|(_, text)| is_error(text))
}

/// The log from its first error on, without warnings, at that error's place. An error in a kernel's name has no place.
pub fn error(log: &str) -> Error {
    let mut is_in_warning = false;
    let is_wanted = |line: &&str| {
        // A message's further lines are indented, and its notes follow it.
        if !line.starts_with(' ') {
            let text = located(line).map_or(*line, |(_, text)| text).to_lowercase();
            is_in_warning = text.starts_with("warning")
                || text.starts_with("remark")
                || (is_in_warning && text.starts_with("note"));
        }
        !is_in_warning && !line.starts_with("ptxas info")
    };
    let lines: Vec<_> = log
        .lines()
        .filter(|line| !line.trim().is_empty())
        .filter(is_wanted)
        .collect();
    let first = lines.iter().enumerate().find_map(|(index, line)| {
        located(line)
            .filter(|(_, text)| is_error(text))
            .map(|found| (index, found))
    });
    let rest = |from: usize| {
        lines
            .iter()
            .skip(from)
            .take(MOST_LINES)
            .map(|line| format!("\n  {line}"))
            .collect::<String>()
    };
    match first {
        Some((_, (at, text))) if *at.file == *NAMES_FILE => {
            Error::new(format!("the compiler refuses the kernel's name: {text}"))
        }
        Some((index, (at, text))) => at.error(format!(
            "{}{}",
            text.trim_start_matches("error: "),
            rest(index + 1)
        )),
        None => Error::new(format!("the compiler failed:{}", rest(0))),
    }
}

pub fn first_error(error: &Error) -> String {
    let text = error.to_string();
    let line = text
        .lines()
        .find(|line| error.at.is_some() || line.contains("error") || line.contains("fatal"));
    line.unwrap_or(&text).trim().into()
}

/// Leaves out those in CUDA's own headers, which nobody can act on.
pub fn warnings<'a>(log: &'a str, cuda_folders: &[PathBuf]) -> impl Iterator<Item = &'a str> {
    let is_cudas = |at: &Location| {
        cuda_folders
            .iter()
            .any(|folder| Path::new(&*at.file).starts_with(folder))
    };
    log.lines().filter(move |line| {
        located(line).is_some_and(|(at, text)| text.starts_with("warning") && !is_cudas(&at))
    })
}

pub fn missing_header(log: &str) -> Option<(Location, &str)> {
    errors(log).find_map(|(at, text)| {
        Some((
            at,
            text.split_once("open source file \"")?
                .1
                .split('"')
                .next()?,
        ))
    })
}

/// Each function or variable that is for the host, with its first line.
pub fn host_definitions(log: &str) -> Vec<Error> {
    let mut places: Vec<_> = errors(log)
        .filter(|(_, text)| text.contains("not allowed in JIT mode"))
        .map(|(at, _)| at)
        .collect();
    places.dedup();
    let quoted = |at: &Location| {
        let bytes = read_bytes(&at.file, super::toolchain::MAX_SOURCE_BYTES).ok()?;
        Some(
            encoding_rs::UTF_8
                .decode(&bytes)
                .0
                .lines()
                .nth(at.line?.checked_sub(1)?)?
                .trim()
                .chars()
                .take(100)
                .collect::<String>(),
        )
    };
    places
        .iter()
        .take(MOST_LINES)
        .map(|at| at.error(quoted(at).unwrap_or_default()))
        .collect()
}

/// The assembler's figures, by entry.
pub fn assembled(log: &str) -> HashMap<&str, Assembled> {
    let number_before = |line: &str, words: &str| {
        line.split_once(words)?
            .0
            .split_whitespace()
            .last()?
            .parse::<u32>()
            .ok()
    };
    let kernels = log
        .split("Compiling entry function '")
        .skip(1)
        .filter_map(|report| {
            let registers = report
                .lines()
                .find_map(|line| number_before(line, " registers"))?;
            let spilled_bytes = report
                .lines()
                .find_map(|line| number_before(line, " bytes spill stores"))?;
            Some((
                report.split('\'').next()?,
                Assembled {
                    registers,
                    spilled_bytes,
                },
            ))
        });
    kernels.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_placed_at_its_file_and_line() {
        let log = "a.cu(2): warning #177-D: unused\n\n./my (old)/b.cuh(14): error: expected a \";\"\n  x = 1\n";
        assert_eq!(
            error(log).to_string(),
            "my (old)/b.cuh:14: expected a \";\"\n    x = 1"
        );
        let log = format!("/cuda/include/cub/x.cuh(1): warning #1444-D: deprecated\n{log}");
        assert_eq!(
            warnings(&log, &["/cuda/include".into()]).collect::<Vec<_>>(),
            ["a.cu(2): warning #177-D: unused"]
        );
        assert_eq!(
            error("a.cu:3:10: fatal error: b.h: No such file").to_string(),
            "a.cu:3: fatal error: b.h: No such file"
        );
        assert_eq!(
            error("__nv_name_map(2): error: identifier \"k\" is undefined").at,
            None
        );
    }

    #[test]
    fn warnings_do_not_bury_the_errors() {
        let warning =
            "x.cuh(1): warning #1444-D: old\n  old();\nx.cuh(9): note #3287-D: marked so\n  here\n";
        let log = format!(
            "a.cu(1): error: one\na.cu(2): note: see\n{warning}Remark: hush\na.cu(3): error: two\n  y\n"
        );
        assert_eq!(
            error(&log).to_string(),
            "a.cu:1: one\n  a.cu(2): note: see\n  a.cu(3): error: two\n    y"
        );
    }

    #[test]
    fn each_kernel_gets_its_own_registers_and_spills() {
        let report = |name: &str, registers: u32, spilled: u32| {
            format!(
                "ptxas info    : Compiling entry function '{name}' for 'sm_90'\n\
                 ptxas         .     64 bytes stack frame, {spilled} bytes spill stores, 8 bytes spill loads\n\
                 ptxas info    : Used {registers} registers, used 0 barriers\n"
            )
        };
        let log = report("a", 8, 0) + &report("b", 32, 40);
        let expected = [
            (
                "a",
                Assembled {
                    registers: 8,
                    spilled_bytes: 0,
                },
            ),
            (
                "b",
                Assembled {
                    registers: 32,
                    spilled_bytes: 40,
                },
            ),
        ];
        assert_eq!(assembled(&log), expected.into());
    }
}
