//! `init`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::arguments::Global;
use crate::destination::require_outside_database;
use crate::failure::Failure;
use crate::{note, output};

pub fn init(
    global: &Global,
    source: &str,
    kernel: Option<&str>,
    destination: Option<PathBuf>,
) -> Result<(), Failure> {
    let path = destination.unwrap_or_else(|| Path::new(source).with_extension("toml"));
    let (source_path, folder) = (
        std::path::absolute(source)?,
        std::path::absolute(&path)?.with_file_name(""),
    );
    let from_folder = pathdiff::diff_paths(&source_path, folder).unwrap_or(source_path);
    let starter = warpfleet_submitter::starter(source, &from_folder.to_string_lossy(), kernel)?;
    if path == Path::new("-") {
        return Ok(output::print(|out| out.write_all(starter.text.as_bytes()))?);
    }
    require_outside_database(global, &path)?;
    let written = std::fs::File::create_new(&path)
        .and_then(|mut file| file.write_all(starter.text.as_bytes()));
    let path = path.display();
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::BadInput(format!(
            "{path} exists already; --output names another file"
        )),
        _ => Failure::Failed(format!("cannot write {path}: {error}")),
    })?;
    note(format!(
        "Wrote {path} for `{}`. Check its sizes, then: warpfleet run {path}",
        starter.kernel
    ));
    if !starter.other_kernels.is_empty() {
        note(format!(
            "--kernel chooses another: {}",
            starter.other_kernels.join(", ")
        ));
    }
    Ok(())
}
