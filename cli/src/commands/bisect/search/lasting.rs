//! Checks that a suspect's slowdown lasts to the end of its path.
//!
//! A binary search finds some commit that is slower than its parent. If that slowdown was undone and another
//! came later, only a commit between the two shows it, and any later commit may be that one.

use std::collections::HashSet;

use warpfleet_model::BeforeAfter;

use super::Search;
use super::path::CommitPath;
use crate::commands::bisect::finding::Relief;
use crate::commands::bisect::measurer::Comparison;
use crate::commands::bisect::steps::{Judgement, Verdict};
use crate::failure::Failure;

/// After a suspect, this many commits are run at most.
const MAX_RUN_COMMITS: usize = 32;
/// A commit that leaves the launch unchanged need not run, but it must be exported to find that out.
const MAX_EXPORTED_COMMITS: usize = 500;

pub enum Lasting {
    /// No commit that was checked has lost the slowdown.
    Holds,
    /// `rest` starts at a commit that has lost it.
    Undone { rest: Box<CommitPath> },
}

/// The times by which a later commit is judged.
struct Limits {
    /// Below this, less than half of the suspect's slowdown is left, and less than later commits add.
    undone_below_ns: f64,
    /// From this time on, a single run shows that the slowdown is still there.
    surely_slow_ns: f64,
}

impl Limits {
    fn new(suspect: &Comparison, whole_path: &Comparison) -> Self {
        let times_ns = suspect.estimate.times_ns;
        let slow_ns = times_ns.after.min(whole_path.estimate.times_ns.after);
        let undone_below_ns = geometric_mean(times_ns.before, slow_ns);
        let surely_slow_ns = if suspect.is_far_above_noise() && whole_path.is_far_above_noise() {
            geometric_mean(undone_below_ns, slow_ns)
        } else {
            f64::INFINITY
        };
        Self {
            undone_below_ns,
            surely_slow_ns,
        }
    }
}

impl Search<'_> {
    /// `turn` has the positions of the last fast commit and of the suspect.
    pub(super) async fn check_later_commits(
        &mut self,
        path: &mut CommitPath,
        turn: BeforeAfter<usize>,
        suspect: &Comparison,
    ) -> Result<Lasting, Failure> {
        let limits = Limits::new(suspect, &path.slowdown);
        let mut order = self.likeliest_first(path, turn)?;
        if order.len() > MAX_RUN_COMMITS {
            self.seek_time_of_end(path, turn.after, suspect).await?;
        }

        let most_trials = self.measurer.trial_count() + MAX_RUN_COMMITS;
        let mut exported = 0;
        // The commits that have been tried cost nothing, so they come first.
        order.sort_by_key(|position| !path.tried.contains_key(position));
        for position in order {
            if !path.tried.contains_key(&position) {
                let is_spent =
                    self.measurer.trial_count() >= most_trials || exported >= MAX_EXPORTED_COMMITS;
                if is_spent && !self.checks_all {
                    break;
                }
                exported += 1;
                self.check(path, position, &limits).await?;
            }

            if let Some(judgement) = path.tried[&position]
                && judgement.time_ns < limits.undone_below_ns
                && let Some(rest) = self.rest_of_path(path, position).await?
            {
                return Ok(Lasting::Undone { rest: rest.into() });
            }
        }

        self.note_later_commits(path, turn.after, suspect);
        Ok(Lasting::Holds)
    }

    /// The positions between the suspect and the path's end. Reverts come first, and then the commits that change
    /// one of the suspect's files. Each group is ordered so that its first few are spread evenly.
    fn likeliest_first(
        &self,
        path: &CommitPath,
        turn: BeforeAfter<usize>,
    ) -> Result<Vec<usize>, Failure> {
        let history = &self.measurer.subject.history;
        let parent = &path.commits[turn.before];
        let suspect = &path.commits[turn.after];
        let end = &path.commits[path.last_position()];
        let groups: [HashSet<String>; 3] = [
            history.reverts(suspect, end)?,
            history.later_changes_of_same_files(parent, suspect, end)?,
            path.commits.iter().cloned().collect(),
        ];

        let mut left: Vec<usize> = (turn.after + 1..path.last_position()).collect();
        let mut order = Vec::new();
        for group in groups {
            let members: Vec<usize> = left
                .extract_if(.., |position| group.contains(&path.commits[*position]))
                .collect();
            let mut indices: Vec<usize> = (0..members.len()).collect();
            indices.sort_by_key(|index| index.reverse_bits());
            order.extend(indices.into_iter().map(|index| members[index]));
        }
        Ok(order)
    }

    /// If the path ends at another time than the suspect's, this bisects for where that time sets in. Two
    /// slowdowns are seldom of one size, so it finds even a short gap between them.
    async fn seek_time_of_end(
        &mut self,
        path: &mut CommitPath,
        position: usize,
        suspect: &Comparison,
    ) -> Result<(), Failure> {
        let times_ns = BeforeAfter {
            before: suspect.estimate.times_ns.after,
            after: path.slowdown.estimate.times_ns.after,
        };
        let noise = suspect.estimate.margin() + path.slowdown.estimate.margin();
        if times_ns.relative_change().abs() <= noise {
            return Ok(());
        }

        let halfway_ns = geometric_mean(times_ns.before, times_ns.after);
        let ends_slower = times_ns.after > times_ns.before;
        self.find_turn(path, position, |judgement| {
            (judgement.time_ns > halfway_ns) == ends_slower
        })
        .await?;
        Ok(())
    }

    /// Enters the commit in `path.tried`, with as few measurements as will do.
    async fn check(
        &mut self,
        path: &mut CommitPath,
        position: usize,
        limits: &Limits,
    ) -> Result<(), Failure> {
        let Some(trial) = self.try_commit(path, position).await? else {
            return Ok(());
        };
        if let Some(judgement) = path.judgement_of(&trial) {
            path.tried.insert(position, Some(judgement));
        } else if trial.time_ns >= limits.surely_slow_ns {
            let judgement = Judgement {
                verdict: Verdict::Bad,
                time_ns: trial.time_ns,
            };
            self.record(path, position, trial, judgement, None);
        } else {
            self.judge(path, position).await?;
        }
        Ok(())
    }

    /// The path from this position on, if its end is clearly slower than the commit there.
    async fn rest_of_path(
        &mut self,
        path: &CommitPath,
        position: usize,
    ) -> Result<Option<CommitPath>, Failure> {
        let end = &path.commits[path.last_position()];
        let ends = self.measure_ends(&path.commits[position], end).await?;
        let comparison = self.compare_ends(&ends).await?;
        if comparison.estimate.low <= 0.0 {
            return Ok(None);
        }
        self.start_path(ends, comparison).map(Some)
    }

    /// Adds what is known of the commits after the suspect at `position` to the search's finding.
    fn note_later_commits(&mut self, path: &CommitPath, position: usize, suspect: &Comparison) {
        let later = &mut self.later_commits;
        let count = path.last_position() - position;
        later.count += count;
        later.unchecked += count - path.tried.range(position + 1..).count();

        let notable_factor = (1.0 + suspect.estimate.change()).sqrt();
        let mut slowest_ns = suspect.estimate.times_ns.after;
        for (&later_position, judgement) in path.tried.range(position + 1..) {
            let Some(Judgement { time_ns, .. }) = *judgement else {
                later.unmeasurable += 1;
                continue;
            };
            if slowest_ns / time_ns >= notable_factor {
                later.relief.get_or_insert_with(|| Relief {
                    commit: path.commits[later_position].clone(),
                    times_ns: BeforeAfter {
                        before: slowest_ns,
                        after: time_ns,
                    },
                });
            }
            slowest_ns = slowest_ns.max(time_ns);
        }
    }
}

fn geometric_mean(first: f64, second: f64) -> f64 {
    (first * second).sqrt()
}
