//! The log of the commits that a bisection has judged. Each step is also told to the user as it happens.

use serde::Serialize;
use warpfleet_wording::{duration, short_commit};

use super::measurer::Trial;
use crate::console::note;

#[derive(Clone, Copy, PartialEq, strum::Display, Serialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
    Skipped,
}

/// The verdict on a commit that could be measured, with the time that it rests on.
#[derive(Clone, Copy)]
pub struct Judgement {
    pub verdict: Verdict,
    pub time_ns: f64,
}

#[derive(Serialize)]
pub struct Step {
    pub commit: String,
    pub verdict: Verdict,
    pub time_ns: Option<f64>,
    /// The values of the tuning axes that won.
    pub best: Option<String>,
    /// For how many rounds the commit was measured beside the ends of the range.
    pub rounds: Option<u32>,
    /// Why the commit was skipped.
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct Steps {
    steps: Vec<Step>,
}

impl Steps {
    pub fn all(&self) -> &[Step] {
        &self.steps
    }

    pub fn contains(&self, commit: &str, verdict: Verdict) -> bool {
        self.steps
            .iter()
            .any(|step| step.commit == commit && step.verdict == verdict)
    }

    /// The configuration that won at the commit, if the benchmark has tuning axes.
    pub fn best_at(&self, commit: &str) -> Option<&str> {
        let step = self.steps.iter().find(|step| step.commit == commit)?;
        step.best.as_deref()
    }

    pub fn record(
        &mut self,
        commit: &str,
        trial: &Trial,
        judgement: Judgement,
        rounds: Option<u32>,
    ) {
        let Judgement { verdict, time_ns } = judgement;
        note(format!(
            "{} is {verdict}: {}",
            short_commit(commit),
            duration(time_ns)
        ));
        self.steps.push(Step {
            commit: commit.into(),
            verdict,
            time_ns: Some(time_ns),
            best: Some(trial.best.clone()).filter(|best| !best.is_empty()),
            rounds,
            reason: None,
        });
    }

    /// A commit is recorded as skipped only once, and with only the first line of the reason.
    pub fn record_skip(&mut self, commit: &str, reason: &str) {
        let verdict = Verdict::Skipped;
        if self.contains(commit, verdict) {
            return;
        }
        let first_line = reason.lines().next().unwrap_or_default();
        note(format!(
            "{} is {verdict}: {first_line}",
            short_commit(commit)
        ));
        self.steps.push(Step {
            commit: commit.into(),
            verdict,
            time_ns: None,
            best: None,
            rounds: None,
            reason: Some(first_line.into()),
        });
    }
}
