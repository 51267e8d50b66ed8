//! Writes a replay as a benchmark file.

use std::path::PathBuf;

use warpfleet_model::Call;
use warpfleet_ptx::cpp_name;

use super::arguments::argument_text;
use super::buffers::{buffers_text, check_text};
use super::{Folder, list, long_list, quoted};
use crate::code::ParameterFacts;
use crate::replay::{Replay, ReplayedKernel};

const MAX_COMMENTED_NAME_CHARACTERS: usize = 300;

/// What a file says about where it came from.
pub struct Heading<'a> {
    pub name: &'a str,
    pub program: &'a str,
    pub gpu: &'a str,
}

/// Where a call's kernel comes from.
pub enum CallCode {
    /// The cubin that the program ran, and its PTX.
    Captured,
    Source {
        /// As seen from the folder.
        path: String,
        kernel: String,
        parameters: Vec<ParameterFacts>,
    },
    Triton {
        path: String,
        /// All other keys of the call.
        keys: String,
    },
}

/// `code` has an entry for each call, and `options` are for the compiler. Returns the file's path.
pub fn write_benchmark(
    heading: &Heading<'_>,
    replay: &Replay,
    code: &[CallCode],
    options: &[String],
    folder: &mut Folder,
) -> Result<PathBuf, String> {
    let mut text = comment(&format!(
        "Captured from {} on {}. The files under data/ hold that program's data.",
        heading.program, heading.gpu
    ));
    text += &format!("name = {}\n", quoted(heading.name));
    if !options.is_empty()
        && code
            .iter()
            .any(|code| matches!(code, CallCode::Source { .. }))
    {
        text += &format!(
            "options = {}\n",
            list(options.iter().map(|option| quoted(option)))
        );
    }

    let mut calls = Vec::new();
    for ((call, kernel), code) in replay.launch.timed.iter().zip(&replay.kernels).zip(code) {
        calls.push(call_text(call, kernel, code, replay, folder)?);
    }
    let buffers = buffers_text(replay, folder)?;
    if let [call] = &calls[..] {
        text += &format!("{call}{buffers}");
    } else {
        text += &buffers;
        text.extend(calls.iter().map(|call| format!("\n[[calls]]\n{call}")));
    }
    text += &check_text(replay, folder)?;
    folder.add_text(&format!("{}.toml", heading.name), &text)
}

fn call_text(
    call: &Call,
    kernel: &ReplayedKernel,
    code: &CallCode,
    replay: &Replay,
    folder: &mut Folder,
) -> Result<String, String> {
    let (mut text, parameters) = match code {
        CallCode::Triton { path, keys } => return Ok(format!("source = {}\n{keys}", quoted(path))),
        CallCode::Captured => (
            captured_code_text(call, kernel, folder)?,
            &kernel.parameters,
        ),
        CallCode::Source {
            path,
            kernel,
            parameters,
        } => (
            format!("source = {}\nkernel = {}\n", quoted(path), quoted(kernel)),
            parameters,
        ),
    };
    text += &format!(
        "grid = {}\nblock = {}\n",
        shape_text(call.grid),
        shape_text(call.block)
    );
    if let Some(cluster) = call.grouping.cluster {
        text += &format!("cluster = {}\n", shape_text(cluster));
    }
    if call.grouping.cooperative {
        text += "cooperative = true\n";
    }
    if call.dynamic_shared_bytes > 0 {
        text += &format!("shared_bytes = {}\n", call.dynamic_shared_bytes);
    }
    if let Some(percent) = call.carve_out {
        text += &format!("carve_out = {percent}\n");
    }

    let arguments = call
        .arguments
        .iter()
        .zip(parameters)
        .map(|(argument, facts)| argument_text(argument, facts, &replay.launch.buffers));
    Ok(text + &format!("args = {}\n", long_list(&Vec::from_iter(arguments), "")))
}

fn captured_code_text(
    call: &Call,
    kernel: &ReplayedKernel,
    folder: &mut Folder,
) -> Result<String, String> {
    let cubin = quoted(&folder.add_code(&kernel.code.cubin, "cubin")?);
    let mut text = match kernel.code.ptx.as_ref().filter(|_| kernel.has_usable_ptx) {
        Some(ptx) => format!(
            "source = {}\n",
            list([cubin, quoted(&folder.add_code(ptx.as_bytes(), "ptx")?)])
        ),
        None => format!("source = {cubin}\n"),
    };
    let readable = cpp_name(&call.kernel);
    if readable.contains(['<', ':']) {
        text += &comment(&String::from_iter(
            readable.chars().take(MAX_COMMENTED_NAME_CHARACTERS),
        ));
    }
    Ok(text + &format!("kernel = {}\n", quoted(&call.kernel)))
}

fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

pub fn shape_text(sides: [u32; 3]) -> String {
    let dimensions = sides
        .iter()
        .rposition(|&side| side != 1)
        .map_or(1, |last| last + 1);
    list(&sides[..dimensions])
}
