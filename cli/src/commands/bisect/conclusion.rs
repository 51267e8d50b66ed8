//! Says what a bisection's finding means for its alert.

use warpfleet_model::BeforeAfter;
use warpfleet_wording::{duration, short_commit, signed_percent};

use super::finding::{Finding, LaterCommits};
use super::subject::Subject;
use crate::failure::Failure;

const MAX_NAMED_COMMITS: usize = 20;
/// If a commit or a range explains less than this share of a slowdown, the summary says that the slowdown
/// has other causes too.
const NEARLY_ALL: f64 = 0.8;
/// A commit is blamed for the alert if it has this share of the alert's slowdown.
const SHARE_TO_BLAME: f64 = 0.25;
/// A commit needs this share of the alert's slowdown to replace one that an earlier bisection has blamed.
const SHARE_TO_REPLACE: f64 = 0.5;
const MERGE_CAVEAT: &str = "A merge stands for its branch too, which does not show the slowdown by itself where it can be measured.";

pub struct Conclusion {
    pub blamed_commit: Option<String>,
    pub summary: String,
}

impl Conclusion {
    pub fn new(subject: &Subject, finding: &Finding) -> Result<Self, Failure> {
        let sole_commit = finding.suspects.sole_commit();
        let mut sentences = vec![match sole_commit {
            Some(commit) => describe_commit(subject, finding, commit)?,
            None => describe_candidates(&finding.suspects.commits),
        }];
        if finding.has_merge {
            sentences.push(MERGE_CAVEAT.into());
        }
        sentences.extend(doubts_that_it_lasts(&finding.later_commits));
        if sole_commit.is_some() {
            sentences.extend(other_causes(subject, finding));
        }

        let blamed_commit = sole_commit.filter(|_| explains_alert(subject, finding));
        Ok(Self {
            blamed_commit: blamed_commit.map(String::from),
            summary: sentences.join(" "),
        })
    }
}

fn describe_commit(subject: &Subject, finding: &Finding, commit: &str) -> Result<String, Failure> {
    let suspects = &finding.suspects;
    let times_ns = suspects.slowdown.times_ns;
    Ok(format!(
        "Commit {} ({}) takes {} from {} to {} ({}).",
        short_commit(commit),
        subject.history.subject(commit)?,
        subject.describe(),
        describe_time(times_ns.before, finding.steps.best_at(&suspects.parent)),
        describe_time(times_ns.after, finding.steps.best_at(commit)),
        signed_percent(suspects.slowdown.change())
    ))
}

fn describe_time(time_ns: f64, best_configuration: Option<&str>) -> String {
    match best_configuration {
        Some(best) => format!("{} at {best}", duration(time_ns)),
        None => duration(time_ns),
    }
}

fn describe_candidates(commits: &[String]) -> String {
    let named: Vec<&str> = commits
        .iter()
        .take(MAX_NAMED_COMMITS)
        .map(|commit| short_commit(commit))
        .collect();
    let more = if commits.len() > named.len() {
        " and more"
    } else {
        ""
    };
    format!(
        "It is one of {} commits, of which only the first can be measured: {}{more}.",
        commits.len(),
        named.join(", ")
    )
}

fn doubts_that_it_lasts(later: &LaterCommits) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(relief) = &later.relief {
        sentences.push(format!(
            "By {} the time falls from {} to {}, so a part of the slowdown was undone, which may be this commit's.",
            short_commit(&relief.commit),
            duration(relief.times_ns.before),
            duration(relief.times_ns.after)
        ));
    }

    let count = later.count;
    if later.unchecked > 0 {
        sentences.push(format!(
            "Whether the slowdown lasts was not checked at {} of the {count} later commits; --check-all does that.",
            later.unchecked
        ));
    }
    if later.unmeasurable > 0 {
        sentences.push(format!(
            "Whether the slowdown lasts cannot be measured at {} of the {count} later commits.",
            later.unmeasurable
        ));
    }
    sentences
}

/// Says what the commit leaves unexplained. The bounds of the intervals are used, so that noise is not taken for a cause.
fn other_causes(subject: &Subject, finding: &Finding) -> Vec<String> {
    let total = &finding.total_slowdown;
    let mut sentences = Vec::new();
    if share(finding.suspects.slowdown.high, total.low) < NEARLY_ALL {
        let change = signed_percent(total.change());
        sentences.push(format!("With the range's other commits it is {change}."));
    }

    let alerted = alerted_change(subject, finding);
    if share(total.high, alerted) < NEARLY_ALL {
        let change = signed_percent(alerted);
        sentences.push(format!(
            "The alert's {change} has other causes than this range too."
        ));
    }

    let cells = &subject.alert.cells;
    if let Some(other) = cells
        .iter()
        .find(|cell| cell.benchmark != subject.cell.benchmark)
    {
        sentences.push(format!(
            "Its other benchmarks were not measured: --benchmark names one, such as {}.",
            other.benchmark
        ));
    }
    sentences
}

fn explains_alert(subject: &Subject, finding: &Finding) -> bool {
    let alert = &subject.alert;
    // The alert's summary is about its first cell, so only a bisection of that cell can amend it.
    let is_first_cell = alert
        .cells
        .first()
        .is_some_and(|first| first.series == subject.cell.series);
    let least_share = match alert.bisected_commit {
        Some(_) => SHARE_TO_REPLACE,
        None => SHARE_TO_BLAME,
    };
    let own_share = share(
        finding.suspects.slowdown.change(),
        alerted_change(subject, finding),
    );
    is_first_cell && own_share >= least_share
}

/// The change that the alert reports for the cell. If the alert has no times for the cell, this is the
/// change measured over the whole range of commits.
fn alerted_change(subject: &Subject, finding: &Finding) -> f64 {
    let times_ns = subject.cell.times_ns();
    times_ns.map_or(
        finding.total_slowdown.change(),
        BeforeAfter::relative_change,
    )
}

/// One change as a share of another. Slowdowns multiply, so their logarithms are compared.
fn share(part: f64, whole: f64) -> f64 {
    part.ln_1p() / whole.ln_1p()
}
