//! Halves a line of commits until one is left. The ends are measured first, and the answer against its parent last.
//!
//! A merged branch is a line of its own with its own ends, since it lacks what has happened beside it.

use std::collections::HashSet;

use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_results::difference::Estimate;

use super::bench::{Bench, Trial};
use crate::failure::Failure;
use crate::note;

/// A step that is so many times the whole slowdown may have been undone.
const OVERSHOOT: f64 = 1.25;
/// Of a merge's step, which its branch must show by itself to be searched.
const BRANCH_SHARE: f64 = 0.5;
/// At either end of a branch, for one that can be measured.
const MOST_TRIED: usize = 8;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
    Skipped,
}

pub struct Step {
    pub commit: String,
    pub verdict: Verdict,
    pub time_ns: Option<f64>,
    /// The values of the tuning axes that won.
    pub best: Option<String>,
    /// Beside the ends of the range.
    pub rounds: Option<u32>,
    pub reason: Option<String>,
}

pub struct Finding {
    /// The last that is fast.
    pub parent: String,
    /// The first is slow, and any others, which lie between it and `parent`, cannot be measured.
    pub commits: Vec<String>,
    /// From `parent` to the first of them.
    pub step: Estimate,
    /// One of them is a merge, whose branch could not be shown to have the step.
    pub has_merge: bool,
}

struct Line {
    /// The first is good and the last is bad.
    commits: Vec<String>,
    ends: [Trial; 2],
    whole: Estimate,
    /// Commits with the same launches share a trial.
    judged: Vec<(Trial, Verdict, f64)>,
}

pub struct Search<'a> {
    bench: Bench<'a>,
    pub steps: Vec<Step>,
}

impl<'a> Search<'a> {
    pub fn new(bench: Bench<'a>) -> Self {
        Self {
            bench,
            steps: Vec::new(),
        }
    }

    fn record(
        &mut self,
        commit: &str,
        verdict: Verdict,
        (trial, time_ns): (&Trial, f64),
        rounds: Option<u32>,
    ) {
        note(format!(
            "{} is {verdict}: {}",
            short_commit(commit),
            duration(time_ns)
        ));
        let best = Some(trial.best.clone()).filter(|best| !best.is_empty());
        self.steps.push(Step {
            commit: commit.into(),
            verdict,
            time_ns: Some(time_ns),
            best,
            rounds,
            reason: None,
        });
    }

    fn has_step(&self, commit: &str, verdict: Verdict) -> bool {
        self.steps
            .iter()
            .any(|step| step.commit == commit && step.verdict == verdict)
    }

    fn skip(&mut self, commit: &str, why: &str) {
        if self.has_step(commit, Verdict::Skipped) {
            return;
        }
        let (verdict, reason) = (Verdict::Skipped, why.lines().next().unwrap_or_default());
        note(format!("{} is {verdict}: {reason}", short_commit(commit)));
        let reason = Some(reason.into());
        self.steps.push(Step {
            commit: commit.into(),
            verdict,
            time_ns: None,
            best: None,
            rounds: None,
            reason,
        });
    }

    async fn end_of_range(&mut self, commit: &str, option: &str) -> Result<Trial, Failure> {
        let lacking = |why| {
            Failure::Failed(format!(
                "{} cannot be measured: {why}\n  {option} names another commit",
                short_commit(commit)
            ))
        };
        self.bench.trial(commit).await?.map_err(lacking)
    }

    /// Also gives the change over the whole range.
    pub async fn run(&mut self, range: [String; 2]) -> Result<(Finding, Estimate), Failure> {
        let ends = [
            self.end_of_range(&range[0], "--good").await?,
            self.end_of_range(&range[1], "--bad").await?,
        ];
        let (whole, rounds) = self.bench.contrast(&ends.each_ref()).await?;
        if whole.interval[0] <= 0.0 || whole.change() < self.bench.subject.threshold / 2.0 {
            let ([before, after], [good, bad]) = (
                whole.times_ns.map(duration),
                range.each_ref().map(|commit| short_commit(commit)),
            );
            return Err(Failure::Failed(format!(
                "the slowdown does not show between these commits: {good} takes {before} and {bad} {after} ({})",
                signed_percent(whole.change())
            )));
        }
        let mut line = self.line(range, ends, whole, rounds)?;
        loop {
            let mut finding = self.along(line).await?;
            let mut branches = Vec::new();
            for (commit, parent) in finding
                .commits
                .iter()
                .zip(finding.commits[1..].iter().chain([&finding.parent]))
            {
                branches.extend(self.bench.subject.history.merged_branches(commit, parent)?);
            }
            finding.has_merge = !branches.is_empty();
            match self.guilty_branch(branches, &finding.step).await? {
                Some(branch) => line = branch,
                None => return Ok((finding, whole)),
            }
        }
    }

    fn line(
        &mut self,
        range: [String; 2],
        ends: [Trial; 2],
        whole: Estimate,
        rounds: Option<u32>,
    ) -> Result<Line, Failure> {
        let mut judged = Vec::new();
        for (side, verdict) in [Verdict::Good, Verdict::Bad].into_iter().enumerate() {
            judged.push((ends[side].clone(), verdict, whole.times_ns[side]));
            self.record(
                &range[side],
                verdict,
                (&ends[side], whole.times_ns[side]),
                rounds,
            );
        }
        let commits = self.bench.subject.history.line(&range[0], &range[1])?;
        match commits.len() {
            ..2 => Err(Failure::Failed(format!(
                "git shows no way from {} to {}",
                range[0], range[1]
            ))),
            _ => Ok(Line {
                commits,
                ends,
                whole,
                judged,
            }),
        }
    }

    async fn along(&mut self, mut line: Line) -> Result<Finding, Failure> {
        let (mut first, last) = (0, line.commits.len() - 1);
        loop {
            let [good, bad] = self
                .halve(&mut line, [first, last], |verdict, _| {
                    verdict == Verdict::Bad
                })
                .await?;
            let step = self
                .step_of(&line.commits[good], &line.commits[bad])
                .await?;
            if step.change().ln_1p() > OVERSHOOT * line.whole.change().ln_1p() {
                let between_ns = (step.times_ns[1] * line.whole.times_ns[1]).sqrt();
                let [_, eased] = self
                    .halve(&mut line, [bad, last], |_, time_ns| time_ns < between_ns)
                    .await?;
                if self
                    .judge(&mut line, eased)
                    .await?
                    .is_some_and(|(verdict, _)| verdict == Verdict::Good)
                {
                    first = eased;
                    continue;
                }
            }
            let commits = line.commits[good + 1..=bad].iter().rev().cloned().collect();
            return Ok(Finding {
                parent: line.commits[good].clone(),
                commits,
                step,
                has_merge: false,
            });
        }
    }

    /// The places on the line between which `is_past` becomes true. Only skipped commits lie between them.
    async fn halve(
        &mut self,
        line: &mut Line,
        [mut before, mut past]: [usize; 2],
        is_past: impl Fn(Verdict, f64) -> bool,
    ) -> Result<[usize; 2], Failure> {
        let mut skipped = HashSet::new();
        while let Some(next) = (before + 1..past)
            .filter(|place| !skipped.contains(place))
            .min_by_key(|place| (2 * place).abs_diff(before + past))
        {
            match self.judge(line, next).await? {
                Some((verdict, time_ns)) if is_past(verdict, time_ns) => past = next,
                Some(_) => before = next,
                None => _ = skipped.insert(next),
            }
        }
        Ok([before, past])
    }

    /// By the end that it is nearer to. Where that stays unclear, either half holds a part of the slowdown.
    async fn judge(
        &mut self,
        line: &mut Line,
        place: usize,
    ) -> Result<Option<(Verdict, f64)>, Failure> {
        let (commit, [good, bad]) = (&line.commits[place], &line.ends);
        // The best of the other configurations would look like the slowdown.
        let whole = |trial: Trial| match trial
            .failures
            .iter()
            .find(|&it| !good.failures.contains(it) && !bad.failures.contains(it))
        {
            Some(broken) => Err(format!("{broken} fails (run {})", trial.run)),
            None => Ok(trial),
        };
        let trial = match self.bench.trial(commit).await?.and_then(whole) {
            Ok(trial) => trial,
            Err(why) => {
                self.skip(commit, &why);
                return Ok(None);
            }
        };
        if let Some(&(_, verdict, time_ns)) = line.judged.iter().find(|(known, ..)| *known == trial)
        {
            if !self.has_step(commit, verdict) {
                self.record(commit, verdict, (&trial, time_ns), None);
            }
            return Ok(Some((verdict, time_ns)));
        }
        let (estimate, rounds) = self.bench.contrast(&[good, bad, &trial]).await?;
        let (verdict, time_ns) = (
            if estimate.change() > 0.0 {
                Verdict::Bad
            } else {
                Verdict::Good
            },
            estimate.times_ns[1],
        );
        self.record(commit, verdict, (&trial, time_ns), rounds);
        line.judged.push((trial, verdict, time_ns));
        Ok(Some((verdict, time_ns)))
    }

    /// One wrong turn would lead to an innocent commit, which is no slower than its parent.
    async fn step_of(&mut self, parent: &str, commit: &str) -> Result<Estimate, Failure> {
        let both = [
            self.end_of_range(parent, "--good").await?,
            self.end_of_range(commit, "--bad").await?,
        ];
        match self.bench.contrast(&both.each_ref()).await?.0 {
            step if step.interval[0] > 0.0 => Ok(step),
            step => Err(Failure::Failed(format!(
                "the search ended at {}, but that is not clearly slower than its parent ({}); the times are too noisy, or the slowdown is spread over many commits",
                short_commit(commit),
                signed_percent(step.change())
            ))),
        }
    }

    async fn first_measured(
        &mut self,
        commits: impl Iterator<Item = &String>,
    ) -> Result<Option<(String, Trial)>, Failure> {
        for commit in commits.take(MOST_TRIED) {
            match self.bench.trial(commit).await? {
                Ok(trial) => return Ok(Some((commit.clone(), trial))),
                Err(why) => self.skip(commit, &why),
            }
        }
        Ok(None)
    }

    /// The first that brought the step with it.
    async fn guilty_branch(
        &mut self,
        branches: Vec<Vec<String>>,
        step: &Estimate,
    ) -> Result<Option<Line>, Failure> {
        for branch in branches {
            let Some((first, base)) = self.first_measured(branch.iter()).await? else {
                continue;
            };
            let later = branch.iter().rev().take_while(|&commit| *commit != first);
            let Some((last, tip)) = self.first_measured(later).await? else {
                continue;
            };
            let (own, rounds) = self.bench.contrast(&[&base, &tip]).await?;
            // What it adds may be a time or a factor, and the branch may start from another time than the merge.
            let added_ns = |estimate: &Estimate| estimate.times_ns[1] - estimate.times_ns[0];
            let share = (own.change() / step.change()).max(added_ns(&own) / added_ns(step));
            if own.interval[0] > 0.0 && share >= BRANCH_SHARE {
                return self.line([first, last], [base, tip], own, rounds).map(Some);
            }
        }
        Ok(None)
    }
}
