//! Halves a path of commits until one is left.
//!
//! The two ends of the path are measured first. The commit that is left is compared with its parent,
//! and the later commits are checked. If one of them has lost the slowdown, the rest of the path is searched anew.
//!
//! If the commit is a merge, its branch is searched as a new path. The branch's ends are measured anew,
//! because the branch lacks the commits that the main line gained meanwhile.

mod lasting;
mod path;

use warpfleet_model::BeforeAfter;
use warpfleet_results::difference::Estimate;
use warpfleet_wording::{duration, short_commit, signed_percent};

use self::lasting::Lasting;
use self::path::CommitPath;
use super::finding::{Finding, LaterCommits, Suspects};
use super::measurer::{Comparison, Measurer, Trial};
use super::steps::{Steps, Verdict};
use crate::failure::Failure;

/// A branch is searched only if it shows this share of its merge's slowdown by itself.
const LEAST_BRANCH_SHARE: f64 = 0.5;
/// At each end of a branch, this many commits are tried in order to find one that can be measured.
const MAX_TRIES_AT_BRANCH_END: usize = 8;

struct MeasuredCommit {
    commit: String,
    trial: Trial,
}

pub struct Search<'a> {
    measurer: Measurer<'a>,
    /// There is no limit on how many commits are checked after a suspect.
    checks_all: bool,
    steps: Steps,
    later_commits: LaterCommits,
}

impl<'a> Search<'a> {
    pub fn new(measurer: Measurer<'a>, checks_all: bool) -> Self {
        Self {
            measurer,
            checks_all,
            steps: Steps::default(),
            later_commits: LaterCommits::default(),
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
                        later_commits: self.later_commits,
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

    async fn search_path(&mut self, mut path: CommitPath) -> Result<Suspects, Failure> {
        loop {
            let turn = self
                .find_turn(&mut path, 0, |judgement| judgement.verdict == Verdict::Bad)
                .await?;
            let parent = path.commits[turn.before].clone();
            let confirmation = self.confirm(&parent, &path.commits[turn.after]).await?;

            match self
                .check_later_commits(&mut path, turn, &confirmation)
                .await?
            {
                Lasting::Undone { rest } => path = *rest,
                Lasting::Holds => {
                    let oldest_first = &path.commits[turn.before + 1..=turn.after];
                    return Ok(Suspects {
                        parent,
                        commits: oldest_first.iter().rev().cloned().collect(),
                        slowdown: confirmation.estimate,
                    });
                }
            }
        }
    }

    /// Measures a commit against its parent, and fails unless the commit is clearly slower. This catches a
    /// search that one wrong verdict has led to an innocent commit.
    async fn confirm(&mut self, parent: &str, commit: &str) -> Result<Comparison, Failure> {
        let both = self.measure_ends(parent, commit).await?;
        let comparison = self.compare_ends(&both).await?;
        let slowdown = comparison.estimate;
        if slowdown.low > 0.0 {
            return Ok(comparison);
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
