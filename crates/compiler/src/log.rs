//! Reads what the compilers and the assembler print.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use warpfleet_matrix::{Error, Location};
use warpfleet_model::Assembled;

/// NVRTC places errors in the kernels' names in a file of this name. We make nvcc do the same.
pub const NAMES_FILE: &str = "__nv_name_map";
/// An error quotes no more lines than this.
const MAX_QUOTED_LINES: usize = 40;

/// A line of a log that starts with a file and a line number.
pub struct Diagnostic<'a> {
    pub at: Location,
    /// The rest of the line, such as `error: expected a ";"`.
    pub text: &'a str,
}

impl<'a> Diagnostic<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        Self::parse_device_form(line).or_else(|| Self::parse_host_form(line))
    }

    /// NVIDIA's front end writes `file(12): error: ...`.
    fn parse_device_form(line: &'a str) -> Option<Self> {
        let (place, text) = line.split_once("): ")?;
        let (file, line_number) = place.rsplit_once('(')?;
        Self::new(file, line_number, text)
    }

    /// The host compiler writes `file:12:3: error: ...`.
    fn parse_host_form(line: &'a str) -> Option<Self> {
        let (place, text) = line.split_once(": ")?;
        let (file_and_line, _column) = place.rsplit_once(':')?;
        let (file, line_number) = file_and_line.rsplit_once(':')?;
        Self::new(file, line_number, text)
    }

    fn new(file: &str, line_number: &str, text: &'a str) -> Option<Self> {
        let line_number = line_number.parse().ok()?;
        let at = Location::new(file.trim_start_matches("./"), Some(line_number));
        Some(Self { at, text })
    }

    fn is_error(&self) -> bool {
        ["error", "catastrophic error", "fatal error"]
            .iter()
            .any(|severity| self.text.starts_with(severity))
    }

    pub fn is_in_any_of(&self, folders: &[PathBuf]) -> bool {
        let file = Path::new(&*self.at.file);
        folders.iter().any(|folder| file.starts_with(folder))
    }
}

pub fn errors(log: &str) -> impl Iterator<Item = Diagnostic<'_>> {
    log.lines()
        .filter_map(Diagnostic::parse)
        .filter(Diagnostic::is_error)
}

/// Turns the log of a failed compilation into an error at the place of its first error.
///
/// The message is the log from there on, without warnings. An error in a kernel's name has no place.
pub fn to_error(log: &str) -> Error {
    let lines = lines_without_warnings(log);
    for (index, line) in lines.iter().enumerate() {
        let Some(Diagnostic { at, text }) = Diagnostic::parse(line).filter(Diagnostic::is_error)
        else {
            continue;
        };
        if *at.file == *NAMES_FILE {
            return Error::new(format!("the compiler refuses the kernel's name: {text}"));
        }
        let cause = text.trim_start_matches("error: ");
        return at.error(format!("{cause}{}", quote(&lines[index + 1..])));
    }
    Error::new(format!("the compiler failed:{}", quote(&lines)))
}

fn lines_without_warnings(log: &str) -> Vec<&str> {
    let mut kept = Vec::new();
    let mut is_in_warning = false;
    for line in log.lines().filter(|line| !line.trim().is_empty()) {
        // A message's further lines are indented, and its notes follow it.
        if !line.starts_with(' ') {
            let text = Diagnostic::parse(line)
                .map_or(line, |diagnostic| diagnostic.text)
                .to_lowercase();
            let is_note_on_warning = is_in_warning && text.starts_with("note");
            is_in_warning =
                text.starts_with("warning") || text.starts_with("remark") || is_note_on_warning;
        }
        if !is_in_warning && !line.starts_with("ptxas info") {
            kept.push(line);
        }
    }
    kept
}

fn quote(lines: &[&str]) -> String {
    lines
        .iter()
        .take(MAX_QUOTED_LINES)
        .map(|line| format!("\n  {line}"))
        .collect()
}

/// Shortens an error that `to_error` has made to the one line that gives its cause.
pub fn first_error_line(error: &Error) -> String {
    let text = error.to_string();
    let cause = if error.at.is_some() {
        text.lines().next()
    } else {
        text.lines()
            .find(|line| line.contains("error") || line.contains("fatal"))
    };
    cause.unwrap_or(&text).trim().into()
}

pub fn exceeds_shared_memory(error: &Error) -> bool {
    error.message.contains("uses too much shared data")
}

/// Leaves out the warnings in CUDA's own headers, which the user cannot act on.
pub fn warnings<'a>(log: &'a str, cuda_folders: &[PathBuf]) -> Vec<&'a str> {
    let mut warnings = Vec::new();
    for line in log.lines() {
        if let Some(diagnostic) = Diagnostic::parse(line)
            && diagnostic.text.starts_with("warning")
            && !diagnostic.is_in_any_of(cuda_folders)
        {
            warnings.push(line);
        }
    }
    warnings
}

/// Reads the registers and spills that the assembler reports, by each kernel's mangled name.
pub fn assembler_report(log: &str) -> HashMap<&str, Assembled> {
    let mut kernels = HashMap::new();
    for section in log.split("Compiling entry function '").skip(1) {
        if let Some(entry) = section.split('\'').next()
            && let Some(registers) = first_number_before(section, " registers")
            && let Some(spilled_bytes) = first_number_before(section, " bytes spill stores")
        {
            kernels.insert(
                entry,
                Assembled {
                    registers,
                    spilled_bytes,
                },
            );
        }
    }
    kernels
}

fn first_number_before(text: &str, unit: &str) -> Option<u32> {
    text.lines().find_map(|line| {
        let (before_unit, _) = line.split_once(unit)?;
        before_unit.split_whitespace().last()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use super::*;

    #[test]
    fn an_error_is_placed_at_its_file_and_line() {
        let log = "a.cu(2): warning #177-D: unused\n\n./my (old)/b.cuh(14): error: expected a \";\"\n  x = 1\n";
        assert_snapshot!(to_error(log), @r#"
        my (old)/b.cuh:14: expected a ";"
            x = 1
        "#);
        assert_snapshot!(
            to_error("a.cu:3:10: fatal error: b.h: No such file"),
            @"a.cu:3: fatal error: b.h: No such file"
        );
        assert_eq!(
            to_error("__nv_name_map(2): error: identifier \"k\" is undefined").at,
            None
        );
    }

    #[test]
    fn only_warnings_outside_cudas_headers_are_listed() {
        let log = "/cuda/include/cub/x.cuh(1): warning #1444-D: deprecated\n\
                   a.cu(2): warning #177-D: unused\n\n\
                   ./my (old)/b.cuh(14): error: expected a \";\"\n  x = 1\n";
        assert_eq!(
            warnings(log, &["/cuda/include".into()]),
            ["a.cu(2): warning #177-D: unused"]
        );
    }

    #[test]
    fn warnings_do_not_bury_the_errors() {
        let warning =
            "x.cuh(1): warning #1444-D: old\n  old();\nx.cuh(9): note #3287-D: marked so\n  here\n";
        let log = format!(
            "a.cu(1): error: one\na.cu(2): note: see\n{warning}Remark: hush\na.cu(3): error: two\n  y\n"
        );
        assert_snapshot!(to_error(&log), @r"
        a.cu:1: one
          a.cu(2): note: see
          a.cu(3): error: two
            y
        ");
    }

    fn log_of_kernel(name: &str, figures: Assembled) -> String {
        let Assembled {
            registers,
            spilled_bytes,
        } = figures;
        format!(
            "ptxas info    : Compiling entry function '{name}' for 'sm_90'\n\
             ptxas         .     64 bytes stack frame, {spilled_bytes} bytes spill stores, 8 bytes spill loads\n\
             ptxas info    : Used {registers} registers, used 0 barriers\n"
        )
    }

    #[test]
    fn each_kernel_gets_its_own_registers_and_spills() {
        let small = Assembled {
            registers: 8,
            spilled_bytes: 0,
        };
        let large = Assembled {
            registers: 32,
            spilled_bytes: 40,
        };
        let log = log_of_kernel("a", small) + &log_of_kernel("b", large);
        assert_eq!(assembler_report(&log), [("a", small), ("b", large)].into());
    }
}
