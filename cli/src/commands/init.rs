//! `init`: writes a first benchmark file for a kernel.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::destination::require_outside_database;
use crate::console::note;
use crate::context::Context;
use crate::failure::Failure;
use crate::output;

pub fn init(
    context: &Context,
    source: &str,
    kernel: Option<&str>,
    destination: Option<PathBuf>,
) -> Result<(), Failure> {
    let path = destination.unwrap_or_else(|| Path::new(source).with_extension("toml"));
    let relative_source = as_seen_from(&path, source)?;
    let starter = warpfleet_submitter::starter(source, &relative_source.to_string_lossy(), kernel)?;
    if path == Path::new("-") {
        return Ok(output::print_verbatim(&starter.text)?);
    }

    require_outside_database(context, &path)?;
    write_new_file(&path, &starter.text)?;
    let path = path.display();
    let kernel = &starter.kernel;
    note(if starter.guesses.is_empty() {
        format!(
            "Wrote {path} for `{kernel}`, as the source launches it. Next: warpfleet run {path}"
        )
    } else {
        format!(
            "Wrote {path} for `{kernel}`, with guesses: {}.\n\
             Check those, which its `guessed` lines explain, then: warpfleet run {path}",
            starter.guesses.join(", ")
        )
    });
    if !starter.other_kernels.is_empty() {
        note(format!(
            "--kernel chooses another: {}",
            starter.other_kernels.join(", ")
        ));
    }
    Ok(())
}

/// The path of the source, relative to the folder of the benchmark file.
fn as_seen_from(benchmark_file: &Path, source: &str) -> io::Result<PathBuf> {
    let source = std::path::absolute(source)?;
    let folder = std::path::absolute(benchmark_file)?.with_file_name("");
    Ok(pathdiff::diff_paths(&source, folder).unwrap_or(source))
}

fn write_new_file(path: &Path, text: &str) -> Result<(), Failure> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::BadInput(format!(
            "{} exists already; --output names another file",
            path.display()
        )),
        _ => Failure::cannot_write(path, &error),
    })
}
