//! Halves a path of commits until one is left.
//!
//! The two ends of the path are measured first. Last, the commit that is left is compared with its parent.
//! If that commit is a merge, its branch is searched as a new path. The branch's ends are measured anew,
//! because the branch lacks the commits that the main line gained meanwhile.

use std::collections::HashSet;

use warpfleet_model::BeforeAfter;
use warpfleet_results::difference::Estimate;
use warpfleet_wording::{duration, short_commit, signed_percent};

use super::finding::{Finding, Suspects};
use super::measurer::{Comparison, Measurer, Trial, TrialOutcome};
use super::steps::{Judgement, Steps, Verdict};
use crate::failure::Failure;

/// If one commit's slowdown is this many times that of the whole path, a later commit may have undone it.
const OVERSHOOT: f64 = 1.25;
/// A branch is searched only if it shows this share of its merge's slowdown by itself.
const LEAST_BRANCH_SHARE: f64 = 0.5;
/// At each end of a branch, this many commits are tried in order to find one that can be measured.
const MAX_TRIES_AT_BRANCH_END: usize = 8;

struct MeasuredCommit {
    commit: String,
    trial: Trial,
}

struct JudgedTrial {
    trial: Trial,
    judgement: Judgement,
}

/// Commits of which each is a parent of the next. The first is good, and the last is bad.
struct CommitPath {
    commits: Vec<String>,
    ends: BeforeAfter<Trial>,
    /// The change from the first commit to the last.
    slowdown: Estimate,
    /// Commits with the same launches share a trial, and so share its verdict.
    judged: Vec<JudgedTrial>,
}

pub struct Search<'a> {
    measurer: Measurer<'a>,
    steps: Steps,
}

impl<'a> Search<'a> {
    pub fn new(measurer: Measurer<'a>) -> Self {
        Self {
            measurer,
            steps: Steps::default(),
        }
    }

    pub async fn run(mut self, range: BeforeAfter<String>) -> Result<Finding, Failure> {
        let ends = self.measure_ends(&range.before, &range.after).await?;
        let comparison = self.compare_ends(&ends).await?;
        let total_slowdown = comparison.estimate;
        let least_change = self.measurer.subject.threshold / 2.0;
        if total_slowdown.low <= 0.0 || total_slowdown.change() < least_change {
            return Err(no_slowdown(&range, &total_slowdown));
        }

        let mut path = self.start_path(ends, comparison)?;
        loop {
            let suspects = self.search_path(path).await?;
            let branches = self.merged_branches(&suspects)?;
            match self.guilty_branch(&branches, &suspects.slowdown).await? {
                Some(branch) => path = branch,
                None => {
                    return Ok(Finding {
                        suspects,
                        has_merge: !branches.is_empty(),
                        total_slowdown,
                        steps: self.steps,
                    });
                }
            }
        }
    }

    async fn measure_ends(
        &mut self,
        good: &str,
        bad: &str,
    ) -> Result<BeforeAfter<MeasuredCommit>, Failure> {
        Ok(BeforeAfter {
            before: self.measure_end(good, "--good").await?,
            after: self.measure_end(bad, "--bad").await?,
        })
    }

    /// Fails if the commit cannot be measured, since the end of a path cannot be skipped. `option` is the
    /// command-line option with which the user can name another commit.
    async fn measure_end(&mut self, commit: &str, option: &str) -> Result<MeasuredCommit, Failure> {
        match self.measurer.trial(commit).await? {
            Ok(trial) => Ok(MeasuredCommit {
                commit: commit.into(),
                trial,
            }),
            Err(reason) => Err(Failure::Failed(format!(
                "{} cannot be measured: {reason}\n  {option} names another commit",
                short_commit(commit)
            ))),
        }
    }

    async fn compare_ends(
        &mut self,
        ends: &BeforeAfter<MeasuredCommit>,
    ) -> Result<Comparison, Failure> {
        self.measurer
            .compare(&[&ends.before.trial], &ends.after.trial)
            .await
    }

    /// Records the two ends as good and bad, and lists the commits between them.
    fn start_path(
        &mut self,
        ends: BeforeAfter<MeasuredCommit>,
        comparison: Comparison,
    ) -> Result<CommitPath, Failure> {
        let times_ns = comparison.estimate.times_ns;
        let judged = vec![
            self.record_end(
                &ends.before,
                Verdict::Good,
                times_ns.before,
                comparison.rounds,
            ),
            self.record_end(&ends.after, Verdict::Bad, times_ns.after, comparison.rounds),
        ];

        let good = &ends.before.commit;
        let bad = &ends.after.commit;
        let commits = self.measurer.subject.history.path(good, bad)?;
        if commits.len() < 2 {
            return Err(Failure::Failed(format!(
                "git shows no way from {good} to {bad}"
            )));
        }
        Ok(CommitPath {
            commits,
            ends: ends.map(|end| end.trial),
            slowdown: comparison.estimate,
            judged,
        })
    }

    fn record_end(
        &mut self,
        end: &MeasuredCommit,
        verdict: Verdict,
        time_ns: f64,
        rounds: Option<u32>,
    ) -> JudgedTrial {
        let judgement = Judgement { verdict, time_ns };
        self.steps
            .record(&end.commit, &end.trial, judgement, rounds);
        JudgedTrial {
            trial: end.trial.clone(),
            judgement,
        }
    }

    async fn search_path(&mut self, mut path: CommitPath) -> Result<Suspects, Failure> {
        let mut first = 0;
        loop {
            let turn = self
                .find_turn(&mut path, first, |judgement| {
                    judgement.verdict == Verdict::Bad
                })
                .await?;
            let parent = path.commits[turn.before].clone();
            let slowdown = self.confirm(&parent, &path.commits[turn.after]).await?;

            if let Some(recovery) = self.find_recovery(&mut path, turn.after, &slowdown).await? {
                first = recovery;
                continue;
            }
            let oldest_first = &path.commits[turn.before + 1..=turn.after];
            return Ok(Suspects {
                parent,
                commits: oldest_first.iter().rev().cloned().collect(),
                slowdown,
            });
        }
    }

    /// If the slowdown at position `slow` was undone later, returns the position of the good commit that undid it.
    async fn find_recovery(
        &mut self,
        path: &mut CommitPath,
        slow: usize,
        slowdown: &Estimate,
    ) -> Result<Option<usize>, Failure> {
        if slowdown.change().ln_1p() <= OVERSHOOT * path.slowdown.change().ln_1p() {
            return Ok(None);
        }
        let halfway_ns = (slowdown.times_ns.after * path.slowdown.times_ns.after).sqrt();
        let turn = self
            .find_turn(path, slow, |judgement| judgement.time_ns < halfway_ns)
            .await?;
        let judgement = self.judge(path, turn.after).await?;
        let is_good = judgement.is_some_and(|judgement| judgement.verdict == Verdict::Good);
        Ok(is_good.then_some(turn.after))
    }

    /// Bisects from position `first` to the path's end, for the two positions between which `has_turned` becomes true.
    ///
    /// Only commits that had to be skipped lie between those two.
    async fn find_turn(
        &mut self,
        path: &mut CommitPath,
        first: usize,
        has_turned: impl Fn(Judgement) -> bool,
    ) -> Result<BeforeAfter<usize>, Failure> {
        let mut bounds = BeforeAfter {
            before: first,
            after: path.commits.len() - 1,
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

    /// Gives a commit the verdict of the end that its time is nearer to. Returns `None` if it must be skipped.
    ///
    /// If noise leaves it unclear which end is nearer, the time lies about halfway. Both halves of the path
    /// then hold a part of the slowdown, so either verdict will do.
    async fn judge(
        &mut self,
        path: &mut CommitPath,
        position: usize,
    ) -> Result<Option<Judgement>, Failure> {
        let commit = &path.commits[position];
        let outcome = self.measurer.trial(commit).await?;
        let trial = match outcome.and_then(|trial| reject_new_failures(trial, &path.ends)) {
            Ok(trial) => trial,
            Err(reason) => {
                self.steps.record_skip(commit, &reason);
                return Ok(None);
            }
        };

        if let Some(known) = path.judged.iter().find(|known| known.trial == trial) {
            if !self.steps.contains(commit, known.judgement.verdict) {
                self.steps.record(commit, &trial, known.judgement, None);
            }
            return Ok(Some(known.judgement));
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
        self.steps.record(commit, &trial, judgement, rounds);
        path.judged.push(JudgedTrial { trial, judgement });
        Ok(Some(judgement))
    }

    /// Measures a commit against its parent, and fails unless the commit is clearly slower. This catches a
    /// search that one wrong verdict has led to an innocent commit.
    async fn confirm(&mut self, parent: &str, commit: &str) -> Result<Estimate, Failure> {
        let both = self.measure_ends(parent, commit).await?;
        let slowdown = self.compare_ends(&both).await?.estimate;
        if slowdown.low > 0.0 {
            return Ok(slowdown);
        }
        Err(Failure::Failed(format!(
            "the search ended at {}, but that is not clearly slower than its parent ({}); the times are too noisy, or the slowdown is spread over many commits",
            short_commit(commit),
            signed_percent(slowdown.change())
        )))
    }

    fn merged_branches(&self, suspects: &Suspects) -> Result<Vec<Vec<String>>, Failure> {
        let history = &self.measurer.subject.history;
        let mut branches = Vec::new();
        for (index, commit) in suspects.commits.iter().enumerate() {
            let parent = suspects.commits.get(index + 1).unwrap_or(&suspects.parent);
            branches.extend(history.merged_branches(commit, parent)?);
        }
        Ok(branches)
    }

    /// Returns the first of the branches that shows the merge's slowdown by itself.
    async fn guilty_branch(
        &mut self,
        branches: &[Vec<String>],
        merge_slowdown: &Estimate,
    ) -> Result<Option<CommitPath>, Failure> {
        for branch in branches {
            let Some(base) = self.first_measurable(branch.iter()).await? else {
                continue;
            };
            let back_from_tip = branch
                .iter()
                .rev()
                .take_while(|&commit| *commit != base.commit);
            let Some(tip) = self.first_measurable(back_from_tip).await? else {
                continue;
            };

            let ends = BeforeAfter {
                before: base,
                after: tip,
            };
            let comparison = self.compare_ends(&ends).await?;
            if accounts_for(&comparison.estimate, merge_slowdown) {
                return Ok(Some(self.start_path(ends, comparison)?));
            }
        }
        Ok(None)
    }

    async fn first_measurable(
        &mut self,
        commits: impl Iterator<Item = &String>,
    ) -> Result<Option<MeasuredCommit>, Failure> {
        for commit in commits.take(MAX_TRIES_AT_BRANCH_END) {
            match self.measurer.trial(commit).await? {
                Ok(trial) => {
                    let commit = commit.clone();
                    return Ok(Some(MeasuredCommit { commit, trial }));
                }
                Err(reason) => self.steps.record_skip(commit, &reason),
            }
        }
        Ok(None)
    }
}

fn no_slowdown(range: &BeforeAfter<String>, estimate: &Estimate) -> Failure {
    Failure::Failed(format!(
        "the slowdown does not show between these commits: {} takes {} and {} {} ({})",
        short_commit(&range.before),
        duration(estimate.times_ns.before),
        short_commit(&range.after),
        duration(estimate.times_ns.after),
        signed_percent(estimate.change())
    ))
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

/// Whether a branch's own slowdown is enough to explain that of its merge.
///
/// The branch's base may be faster or slower than the merge's parent, and the slowdown may be a factor or a
/// fixed number of nanoseconds. So the branch's share is computed both ways, and the larger counts.
fn accounts_for(branch: &Estimate, merge: &Estimate) -> bool {
    let share_of_factor = branch.change() / merge.change();
    let share_of_time = added_ns(branch) / added_ns(merge);
    branch.low > 0.0 && share_of_factor.max(share_of_time) >= LEAST_BRANCH_SHARE
}

fn added_ns(estimate: &Estimate) -> f64 {
    estimate.times_ns.after - estimate.times_ns.before
}
