//! Has this very binary capture a program's command, inside the program's sandbox.

use std::path::PathBuf;
use std::{env, io};

use warpfleet_model::Program;

use super::bubblewrap::Arguments;
use crate::gpu::find_cupti;

/// Where the sandbox sees this binary.
const BINARY: &str = "/warpfleet/warpfleet";
/// Where it sees a CUPTI of the agent's, which may lie in a folder that is not shared.
const CUPTI_FOLDER: &str = "/warpfleet/cupti";
/// The file in the working folder that gets the rows.
const ROWS_FILE: &str = "warpfleet-capture.csv";

/// The program that really runs in place of one that is to be captured.
pub fn as_run(mut program: Program) -> Program {
    let Some(patterns) = &program.captured_kernels else {
        return program;
    };
    let mut command = Vec::from(
        [
            BINARY,
            "capture",
            "--output",
            "/tmp/capture",
            "--rows",
            ROWS_FILE,
        ]
        .map(String::from),
    );
    command.extend(patterns.iter().map(|pattern| format!("--kernel={pattern}")));
    command.push("--".into());
    command.append(&mut program.command);

    program.command = command;
    program.output = Some(ROWS_FILE.into());
    program
}

/// Shows the sandbox this binary, and the CUPTI that this process would use.
pub fn add_tools(arguments: &mut Arguments) -> io::Result<()> {
    // After an upgrade, the file at this process's old path is the new release.
    let own_path = env::current_exe()?.to_string_lossy().into_owned();
    arguments.mount("--ro-bind", own_path.trim_end_matches(" (deleted)"), BINARY);

    if let Some(library) = find_cupti().unwrap_or_default().first()
        && let Some(name) = library.file_name()
    {
        let inside = PathBuf::from(CUPTI_FOLDER).join(name);
        arguments.mount("--ro-bind", library, &inside);
        arguments.set_variable("WARPFLEET_CUPTI", inside);
    }
    Ok(())
}
