//! Prints a bisection's steps and its conclusion.

use std::io;

use serde::Serialize;
use warpfleet_model::AlertId;

use super::finding::Finding;
use super::steps::Step;
use crate::output::{self, Column, Field, Format, Listing};

/// The commit and its figures are null unless the search has ended at a single commit.
#[derive(Serialize)]
struct JsonReport<'a> {
    alert: AlertId,
    commit: Option<&'a str>,
    candidates: &'a [String],
    before_ns: Option<f64>,
    after_ns: Option<f64>,
    change: Option<f64>,
    /// At so many later commits, it is unknown whether the slowdown is there.
    unchecked: usize,
    summary: &'a str,
    steps: &'a [Step],
}

pub fn print(alert: AlertId, finding: &Finding, summary: &str, format: Format) -> io::Result<()> {
    if format == Format::Json {
        let commit = finding.suspects.sole_commit();
        let slowdown = commit.is_some().then_some(finding.suspects.slowdown);
        return output::print_json(&JsonReport {
            alert,
            commit,
            candidates: &finding.suspects.commits,
            before_ns: slowdown.map(|slowdown| slowdown.times_ns.before),
            after_ns: slowdown.map(|slowdown| slowdown.times_ns.after),
            change: slowdown.map(|slowdown| slowdown.change()),
            unchecked: finding.later_commits.unchecked + finding.later_commits.unmeasurable,
            summary,
            steps: finding.steps.all(),
        });
    }

    let listing = Listing::<Step> {
        name: "steps",
        columns: vec![
            Column::new("commit", |step| Field::commit(&step.commit)),
            Column::new("verdict", |step| Field::text(step.verdict)),
            Column::named("result", "time_ns", |step| {
                Field::optional(step.time_ns, Field::DurationNs)
            }),
            Column::new("best", |step| {
                Field::optional(step.best.as_ref(), Field::text)
            }),
            Column::new("rounds", |step| Field::optional(step.rounds, Field::number)),
            Column::new("reason", |step| {
                Field::optional(step.reason.as_ref(), Field::text)
            }),
        ],
        if_empty: "",
    };
    listing.print(finding.steps.all(), format)?;
    if format.is_for_people() {
        output::print_footnote(summary, format)?;
    }
    Ok(())
}
