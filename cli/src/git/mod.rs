//! Asks git about the benchmarks' files. Nothing here changes a checkout.

mod ancestry;
mod branches;
mod checkout;
mod ci;
mod export;
mod history;
mod lineage;
mod revision;
mod sources;
#[cfg(test)]
mod tests;
mod uncommitted;

use std::path::Path;
use std::process::Command;

pub use self::checkout::paths_in_checkout;
pub use self::export::Export;
pub use self::history::History;
pub use self::lineage::add_lineage;
pub use self::revision::{revision_of, uncommitted_input};
pub use self::sources::look_up_sources;

/// Runs git in a folder. Returns what it printed, or its error message if it failed.
fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    output_of(warpfleet_git::command(folder).args(arguments))
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;
    if output.status.success() {
        Ok(trimmed_text(&output.stdout))
    } else {
        Err(trimmed_text(&output.stderr))
    }
}

fn trimmed_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// The full hash of the commit that a revision stands for, if the repository has it.
fn commit_of(repository: &Path, revision: &str) -> Option<String> {
    let as_commit = format!("{revision}^{{commit}}");
    git(
        repository,
        &["rev-parse", "--verify", "--end-of-options", &as_commit],
    )
    .ok()
}
