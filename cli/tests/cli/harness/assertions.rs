//! Assertions about texts and runs.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use super::json::{column, find_result, number, results};

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text}");
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(!text.contains(words), "{words:?} is in {text}");
}

#[track_caller]
pub fn assert_fits_width(text: &str, columns: usize) {
    for line in text.lines() {
        assert!(line.chars().count() <= columns, "{text}");
    }
}

#[track_caller]
pub fn assert_within(value: f64, expected: Range<f64>) {
    assert!(expected.contains(&value), "{value} is not in {expected:?}");
}

/// Asserts that a run has exactly one result for each of so many cells, and that all are ok.
#[track_caller]
pub fn assert_complete(run: &Value, cells: usize) {
    assert_eq!(column(run, "status"), vec!["ok"; cells]);

    let mut distinct_cells = HashSet::new();
    for result in results(run) {
        distinct_cells.insert((&result["axes"], &result["target"]));
    }
    assert_eq!(distinct_cells.len(), cells);
}

/// The results of a run that share some axes.
pub struct Among<'a> {
    run: &'a Value,
    shared_axes: &'a str,
}

pub fn among<'a>(run: &'a Value, shared_axes: &'a str) -> Among<'a> {
    Among { run, shared_axes }
}

impl Among<'_> {
    /// Asserts the ratio of two results' times. Each result is named by the axes that set it apart.
    #[track_caller]
    pub fn assert_ratio(&self, numerator: &str, denominator: &str, expected: Range<f64>) {
        let ratio = self.time_ns(numerator) / self.time_ns(denominator);
        assert_within(ratio, expected);
    }

    #[track_caller]
    fn time_ns(&self, own_axes: &str) -> f64 {
        let axes = format!("{} {own_axes}", self.shared_axes);
        number(&find_result(self.run, &axes)["time_ns"])
    }
}

/// Joins a text's words by single spaces, so that an assertion does not depend on its layout.
pub fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
