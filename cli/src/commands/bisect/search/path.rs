//! A path of commits from a good one to a bad one, and the verdicts on the commits between them.

use std::collections::{BTreeMap, HashSet};

use warpfleet_model::BeforeAfter;

use super::{MeasuredCommit, Search};
use crate::commands::bisect::measurer::{Comparison, Trial, TrialOutcome};
use crate::commands::bisect::steps::{Judgement, Verdict};
use crate::failure::Failure;

struct JudgedTrial {
    trial: Trial,
    judgement: Judgement,
}

/// Commits of which each is a parent of the next. The first is good, and the last is bad.
pub struct CommitPath {
    pub commits: Vec<String>,
    pub ends: BeforeAfter<Trial>,
    /// The change from the first commit to the last.
    pub slowdown: Comparison,
    /// The commits that have been tried, by position. Those that had to be skipped have `None`.
    pub tried: BTreeMap<usize, Option<Judgement>>,
    /// Commits with the same launches share a trial, and so share its verdict.
    judged: Vec<JudgedTrial>,
}

impl CommitPath {
    pub fn last_position(&self) -> usize {
        self.commits.len() - 1
    }

    pub fn judgement_of(&self, trial: &Trial) -> Option<Judgement> {
        let known = self.judged.iter().find(|known| known.trial == *trial)?;
        Some(known.judgement)
    }
}

impl Search<'_> {
    /// Records the two ends as good and bad, and lists the commits between them.
    pub(super) fn start_path(
        &mut self,
        ends: BeforeAfter<MeasuredCommit>,
        comparison: Comparison,
    ) -> Result<CommitPath, Failure> {
        let good = &ends.before.commit;
        let bad = &ends.after.commit;
        let commits = self.measurer.subject.history.path(good, bad)?;
        if commits.len() < 2 {
            return Err(Failure::Failed(format!(
                "git shows no way from {good} to {bad}"
            )));
        }

        let mut path = CommitPath {
            commits,
            ends: ends.as_ref().map(|end| end.trial.clone()),
            slowdown: comparison,
            tried: BTreeMap::new(),
            judged: Vec::new(),
        };
        let times_ns = comparison.estimate.times_ns;
        let good = Judgement {
            verdict: Verdict::Good,
            time_ns: times_ns.before,
        };
        let bad = Judgement {
            verdict: Verdict::Bad,
            time_ns: times_ns.after,
        };
        let last = path.last_position();
        self.record(&mut path, 0, ends.before.trial, good, comparison.rounds);
        self.record(&mut path, last, ends.after.trial, bad, comparison.rounds);
        Ok(path)
    }

    pub(super) fn record(
        &mut self,
        path: &mut CommitPath,
        position: usize,
        trial: Trial,
        judgement: Judgement,
        rounds: Option<u32>,
    ) {
        let commit = &path.commits[position];
        if !self.steps.contains(commit, judgement.verdict) {
            self.steps.record(commit, &trial, judgement, rounds);
        }
        path.tried.insert(position, Some(judgement));
        path.judged.push(JudgedTrial { trial, judgement });
    }

    /// Bisects from position `first` to the path's end, for the two positions between which `has_turned` becomes true.
    ///
    /// Only commits that had to be skipped lie between those two.
    pub(super) async fn find_turn(
        &mut self,
        path: &mut CommitPath,
        first: usize,
        has_turned: impl Fn(Judgement) -> bool,
    ) -> Result<BeforeAfter<usize>, Failure> {
        let mut bounds = BeforeAfter {
            before: first,
            after: path.last_position(),
        };
        let mut skipped = HashSet::new();
        while let Some(position) = nearest_to_middle(bounds, &skipped) {
            match self.judge(path, position).await? {
                Some(judgement) if has_turned(judgement) => bounds.after = position,
                Some(_) => bounds.before = position,
                None => {
                    skipped.insert(position);
                }
            }
        }
        Ok(bounds)
    }

    /// Runs the commit once. Returns `None` if it must be skipped.
    pub(super) async fn try_commit(
        &mut self,
        path: &mut CommitPath,
        position: usize,
    ) -> Result<Option<Trial>, Failure> {
        let commit = &path.commits[position];
        let outcome = self.measurer.trial(commit).await?;
        match outcome.and_then(|trial| reject_new_failures(trial, &path.ends)) {
            Ok(trial) => Ok(Some(trial)),
            Err(reason) => {
                self.steps.record_skip(commit, &reason);
                path.tried.insert(position, None);
                Ok(None)
            }
        }
    }

    /// Gives a commit the verdict of the end that its time is nearer to. Returns `None` if it must be skipped.
    ///
    /// If noise leaves it unclear which end is nearer, the time lies about halfway. Both halves of the path
    /// then hold a part of the slowdown, so either verdict will do.
    pub(super) async fn judge(
        &mut self,
        path: &mut CommitPath,
        position: usize,
    ) -> Result<Option<Judgement>, Failure> {
        let Some(trial) = self.try_commit(path, position).await? else {
            return Ok(None);
        };
        if let Some(judgement) = path.judgement_of(&trial) {
            self.record(path, position, trial, judgement, None);
            return Ok(Some(judgement));
        }

        let ends = [&path.ends.before, &path.ends.after];
        let Comparison { estimate, rounds } = self.measurer.compare(&ends, &trial).await?;
        let judgement = Judgement {
            verdict: if estimate.change() > 0.0 {
                Verdict::Bad
            } else {
                Verdict::Good
            },
            time_ns: estimate.times_ns.after,
        };
        self.record(path, position, trial, judgement, rounds);
        Ok(Some(judgement))
    }
}

fn nearest_to_middle(bounds: BeforeAfter<usize>, skipped: &HashSet<usize>) -> Option<usize> {
    (bounds.before + 1..bounds.after)
        .filter(|position| !skipped.contains(position))
        .min_by_key(|position| (2 * position).abs_diff(bounds.before + bounds.after))
}

/// Rejects a trial in which a tuning configuration fails that fails at neither end of the path. That
/// configuration may be the fastest, and the best of the others would then look like the slowdown.
fn reject_new_failures(trial: Trial, ends: &BeforeAfter<Trial>) -> TrialOutcome {
    for configuration in &trial.failed_configurations {
        let fails_at_an_end = ends.before.failed_configurations.contains(configuration)
            || ends.after.failed_configurations.contains(configuration);
        if !fails_at_an_end {
            return Err(format!("{configuration} fails (run {})", trial.cell.run));
        }
    }
    Ok(trial)
}
