//! What a finding means for its alert.

use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_results::difference::Estimate;

use super::search::{Finding, Step};
use super::subject::Subject;
use crate::failure::Failure;

const MOST_NAMED: usize = 20;
/// A change that is less than this share of another has had company.
const MOST_OF_IT: f64 = 0.8;
/// Of the alert's slowdown, for a commit to be blamed for it, and to take the place of one that is.
const LEAST_SHARES: [f64; 2] = [0.25, 0.5];
const MERGE: &str = "A merge stands for its branch too, which does not show the slowdown by itself where it can be measured.";

pub struct Conclusion {
    pub blamed: Option<String>,
    pub sentence: String,
}

fn share(part: f64, whole: f64) -> f64 {
    part.ln_1p() / whole.ln_1p()
}

fn among(commits: &[String]) -> String {
    let names = Vec::from_iter(
        commits
            .iter()
            .take(MOST_NAMED)
            .map(|commit| short_commit(commit)),
    )
    .join(", ");
    let more = if commits.len() > MOST_NAMED {
        " and more"
    } else {
        ""
    };
    format!(
        "It is one of {} commits, of which only the first can be measured: {names}{more}.",
        commits.len()
    )
}

impl Conclusion {
    pub fn new(
        subject: &Subject,
        finding: &Finding,
        whole: &Estimate,
        steps: &[Step],
    ) -> Result<Self, Failure> {
        let Finding {
            parent,
            commits,
            step,
            has_merge,
        } = finding;
        let merge = has_merge.then(|| MERGE.to_owned());
        let [commit] = &commits[..] else {
            return Ok(Self {
                blamed: None,
                sentence: Vec::from_iter([among(commits)].into_iter().chain(merge)).join(" "),
            });
        };
        let (alert, cell) = (&subject.alert, &subject.cell);
        let [before, after] =
            [(parent, step.times_ns[0]), (commit, step.times_ns[1])].map(|(commit, time_ns)| {
                let best = steps
                    .iter()
                    .find(|step| step.commit == *commit)
                    .and_then(|step| step.best.as_ref());
                duration(time_ns) + &best.map(|best| format!(" at {best}")).unwrap_or_default()
            });
        let mut parts = vec![format!(
            "Commit {} ({}) takes {} from {before} to {after} ({}).",
            short_commit(commit),
            subject.history.subject(commit)?,
            subject.describe(),
            signed_percent(step.change())
        )];
        parts.extend(merge);
        // By the intervals, so that noise is not taken for another cause.
        if share(step.interval[1], whole.interval[0]) < MOST_OF_IT {
            parts.push(format!(
                "With the range's other commits it is {}.",
                signed_percent(whole.change())
            ));
        }
        let alerted = cell
            .before_ns
            .zip(cell.after_ns)
            .map_or(whole.change(), |(before, after)| after / before - 1.0);
        if share(whole.interval[1], alerted) < MOST_OF_IT {
            parts.push(format!(
                "The alert's {} has other causes than this range too.",
                signed_percent(alerted)
            ));
        }
        if let Some(other) = alert
            .cells
            .iter()
            .find(|other| other.benchmark != cell.benchmark)
        {
            parts.push(format!(
                "Its other benchmarks were not measured: --benchmark names one, such as {}.",
                other.benchmark
            ));
        }
        // The alert's summary is about its first cell.
        let is_to_blame = alert
            .cells
            .first()
            .is_some_and(|first| first.series == cell.series)
            && share(step.change(), alerted)
                >= LEAST_SHARES[usize::from(alert.bisected_commit.is_some())];
        Ok(Self {
            blamed: is_to_blame.then(|| commit.clone()),
            sentence: parts.join(" "),
        })
    }
}
