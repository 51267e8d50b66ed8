//! Halves the commits until one is left. The ends are measured first, and the answer against its parent last.

use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_results::difference::Estimate;

use super::bench::{Bench, Trial};
use crate::failure::Failure;
use crate::note;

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
    /// Beside the ends of the range.
    pub rounds: Option<u32>,
    pub reason: Option<String>,
}

pub enum Finding {
    /// With the change from its parent, and that over the whole range.
    Commit { commit: String, step: Estimate, whole: Estimate },
    /// The first is slow, and the others cannot be measured.
    Among(Vec<String>),
}

pub struct Search<'a> {
    bench: Bench<'a>,
    pub steps: Vec<Step>,
    /// Commits with the same launches share a trial.
    judged: Vec<(Trial, Verdict, f64)>,
}

impl<'a> Search<'a> {
    pub fn new(bench: Bench<'a>) -> Self {
        Self { bench, steps: Vec::new(), judged: Vec::new() }
    }

    fn record(&mut self, commit: &str, verdict: Verdict, time_ns: Result<f64, &str>, rounds: Option<u32>) -> Verdict {
        let reason = time_ns.err().map(|why| why.lines().next().unwrap_or_default().to_owned());
        note(format!(
            "{} is {verdict}: {}",
            short_commit(commit),
            reason.clone().or(time_ns.ok().map(duration)).unwrap_or_default()
        ));
        self.steps.push(Step { commit: commit.into(), verdict, time_ns: time_ns.ok(), rounds, reason });
        verdict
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

    pub async fn run(&mut self, good: String, mut bad: String) -> Result<Finding, Failure> {
        let (ends, history) = (
            [self.end_of_range(&good, "--good").await?, self.end_of_range(&bad, "--bad").await?],
            &self.bench.subject.history,
        );
        let (whole, rounds) = self.bench.contrast(&ends).await?;
        if whole.interval[0] <= 0.0 || whole.change() < self.bench.subject.threshold / 2.0 {
            let ([before, after], [good, bad]) =
                (whole.times_ns.map(duration), [&good, &bad].map(|commit| short_commit(commit)));
            return Err(Failure::Failed(format!(
                "the slowdown does not show between these commits: {good} takes {before} and {bad} {after} ({})",
                signed_percent(whole.change())
            )));
        }
        for (side, (commit, verdict)) in [(&good, Verdict::Good), (&bad, Verdict::Bad)].into_iter().enumerate() {
            self.judged.push((ends[side], verdict, whole.times_ns[side]));
            self.record(commit, verdict, Ok(whole.times_ns[side]), rounds);
        }
        let mut good = vec![good];
        let mut left = loop {
            let left = history.candidates(&bad, &good)?;
            let Some(next) = left.iter().find(|&commit| self.steps.iter().all(|step| step.commit != *commit)) else {
                break left;
            };
            match self.judge(next, ends).await? {
                Verdict::Good => good.push(next.clone()),
                Verdict::Bad => bad.clone_from(next),
                Verdict::Skipped => {}
            }
        };
        if left.len() > 1 {
            left.sort_by_key(|commit| *commit != bad);
            return Ok(Finding::Among(left));
        }
        let step = self.step_of(&bad, ends[0]).await?;
        Ok(Finding::Commit { commit: bad, step, whole })
    }

    /// By the end that it is nearer to. Where that stays unclear, either half holds a part of the slowdown.
    async fn judge(&mut self, commit: &str, [good, bad]: [Trial; 2]) -> Result<Verdict, Failure> {
        let trial = match self.bench.trial(commit).await? {
            Ok(trial) => trial,
            Err(why) => return Ok(self.record(commit, Verdict::Skipped, Err(&why), None)),
        };
        if let Some(&(_, verdict, time_ns)) = self.judged.iter().find(|(known, ..)| *known == trial) {
            return Ok(self.record(commit, verdict, Ok(time_ns), None));
        }
        let (estimate, rounds) = self.bench.contrast(&[good, bad, trial]).await?;
        let verdict = if estimate.change() > 0.0 { Verdict::Bad } else { Verdict::Good };
        self.judged.push((trial, verdict, estimate.times_ns[1]));
        Ok(self.record(commit, verdict, Ok(estimate.times_ns[1]), rounds))
    }

    /// One wrong turn would lead to an innocent commit, which is no slower than its parent.
    async fn step_of(&mut self, commit: &str, otherwise: Trial) -> Result<Estimate, Failure> {
        let before = match self.bench.subject.history.first_parent(commit) {
            Some(parent) => self.bench.trial(&parent).await?.unwrap_or(otherwise),
            None => otherwise,
        };
        let after = self.end_of_range(commit, "--bad").await?;
        match self.bench.contrast(&[before, after]).await?.0 {
            step if step.interval[0] > 0.0 => Ok(step),
            step => Err(Failure::Failed(format!(
                "the search ended at {}, but that is not clearly slower than its parent ({}); the times are too noisy, or the slowdown is spread over many commits",
                short_commit(commit),
                signed_percent(step.change())
            ))),
        }
    }
}
