//! Corrections of the history: undoing imports, forgetting runs, and renaming, merging and deleting.

mod imports;
mod projects;
mod runs;
mod safety;
mod series;

use std::ops::Range;

use serde_json::Value;

use crate::harness::*;

const HEADER: &str = "time,benchmark,target,time_ns\n";

/// Rows of a history with one point each hour, from the start of 2025. `series` is `BENCHMARK,TARGET`.
fn rows(series: &str, hours: Range<u32>, time_ns: f64) -> String {
    let mut text = String::new();
    for hour in hours {
        let second = 1_735_689_600 + 3600 * hour;
        let noise = 1.0 + f64::from(hour % 3) / 1000.0;
        text += &format!("{second},{series},{}\n", time_ns * noise);
    }
    text
}

impl Home {
    fn import_rows(&self, rows: &str, options: &str) -> Value {
        self.write("history.csv", &format!("{HEADER}{rows}"));
        self.json(&format!("import history.csv {options}"))["imports"][0].take()
    }

    /// All that an edit can change, as users see it.
    fn visible_state(&self) -> Vec<Value> {
        let commands = ["history", "alerts --all", "runs", "imports", "projects"];
        commands.map(|command| self.json(command)).into()
    }

    /// Makes an edit after a dry run, which must report the same and change nothing.
    #[track_caller]
    fn edit(&self, arguments: &str) -> String {
        let before = self.visible_state();
        let rehearsed = self.succeed(&format!("{arguments} --dry-run"));
        assert_says(&rehearsed.stderr, "nothing has changed");
        assert_eq!(self.visible_state(), before);

        let done = self.succeed(arguments);
        assert_eq!(done.stdout, rehearsed.stdout);
        assert_eq!(done.stderr, "");
        assert_eq!(self.count_rows("pragma_foreign_key_check"), 0);
        assert_eq!(self.count_rows("points"), self.count_rows("all_points"));
        done.stdout
    }

    fn listed(&self, what: &str, names: &[&str]) -> Value {
        pick(&self.json(what)[what], names)
    }

    fn alert_states(&self) -> Value {
        pick(&self.json("alerts --all")["alerts"], &["kind", "state"])
    }

    /// The relative size of each change, in whole percent.
    fn change_percents(&self) -> Vec<i64> {
        let changes = self.json("changes");
        let sizes = items(&changes["changes"]).iter();
        sizes
            .map(|change| (100.0 * number(&change["change"])).round() as i64)
            .collect()
    }

    /// Commits the files, and tracks a run of the matrix.
    fn night(&self, matrix: &str) -> String {
        self.commit();
        let ended = self.succeed(&format!("run {matrix} --target emulated:a100 --track"));
        ended.stdout + &ended.stderr
    }
}
