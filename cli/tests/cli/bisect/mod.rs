//! `bisect`, which leads from an alert to its commit.

mod branches;
mod kernels;
mod programs;
mod reverts;

use serde_json::Value;

use crate::harness::*;

impl Home {
    /// Commits a kernel whose loop has so many iterations, and returns the commit.
    fn commit_iterations(&self, iterations: u32) -> String {
        self.write("walk.ptx", &with_iterations(PADDED, iterations));
        self.commit()
    }

    /// Tracks one cell of `walk.toml`.
    #[track_caller]
    fn track_one_cell(&self) -> Ended {
        self.succeed(&format!("{TRACK_WALK} --axis blocks=200"))
    }

    /// Tracks one cell of `walk.toml`, which must raise the first alert.
    #[track_caller]
    fn track_regression(&self) {
        self.track_one_cell().expect(0, "Alert 1 (open)");
    }
}

#[track_caller]
fn first_skipped_step(bisection: &Value) -> &Value {
    let steps = items(&bisection["steps"]);
    let skipped = steps.iter().find(|step| step["verdict"] == "skipped");
    skipped.unwrap_or_else(|| panic!("no step was skipped: {bisection:#}"))
}
