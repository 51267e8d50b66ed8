//! Measures commits: each once, and then side by side for as long as it takes to tell them apart.

use std::collections::{BTreeSet, HashMap};

use warpfleet_model::{Launch, Reason, ReasonCode};
use warpfleet_proto::v1;
use warpfleet_results::difference::Estimate;

use super::subject::Subject;
use crate::arguments::Tags;
use crate::commands::site::Session;
use crate::failure::Failure;

/// How many rounds there have been at each look. The looks share the risk of a wrong answer.
const LOOKS: [u32; 5] = [3, 6, 12, 24, 48];

/// A commit's cell that has run, and so can be repeated.
#[derive(Clone, PartialEq)]
pub struct Trial {
    pub run: i64,
    cell: u32,
    time_ns: f64,
    /// The configuration that won, and those that failed.
    pub best: String,
    pub failures: BTreeSet<String>,
}

/// Or why the commit has none.
pub type Tried = Result<Trial, String>;

pub struct Bench<'a> {
    pub subject: &'a Subject,
    session: &'a mut Session,
    by_commit: HashMap<String, Tried>,
    /// Most commits leave a kernel as it was.
    by_launches: Vec<(Vec<Result<Launch, Reason>>, Tried)>,
}

impl<'a> Bench<'a> {
    pub fn new(subject: &'a Subject, session: &'a mut Session) -> Self {
        Self {
            subject,
            session,
            by_commit: HashMap::new(),
            by_launches: Vec::new(),
        }
    }

    pub async fn trial(&mut self, commit: &str) -> Result<Tried, Failure> {
        if !self.by_commit.contains_key(commit) {
            let tried = self.run(commit).await?;
            self.by_commit.insert(commit.into(), tried);
        }
        Ok(self.by_commit[commit].clone())
    }

    async fn run(&mut self, commit: &str) -> Result<Tried, Failure> {
        let (prepared, _files) = match tokio::task::block_in_place(|| self.subject.prepare(commit))?
        {
            Ok(prepared) => prepared,
            Err(why) => return Ok(Err(why)),
        };
        let launches = prepared
            .list
            .iter()
            .map(|&cell| Ok(prepared.resolve(cell)?.launch))
            .collect::<Result<Vec<_>, Failure>>()?;
        if let Some((_, tried)) = self
            .by_launches
            .iter()
            .find(|(known, _)| *known == launches)
        {
            return Ok(tried.clone());
        }
        let tags = Tags {
            labels: vec![("bisects_alert".into(), self.subject.alert.id.to_string())],
            ..Tags::default()
        };
        let run = self.session.run(prepared, &tags).await?;
        let results = self.session.results(run).await?;
        let reason = results.cells.iter().find_map(|cell| cell.outcome.reason());
        let is_no_fault_of_its_own = |code: ReasonCode| {
            code.is_breakdown() || matches!(code, ReasonCode::TargetAway | ReasonCode::FetchFailed)
        };
        let tried = match (self.subject.result_in(&results, |_| true), reason) {
            (Some((cell, time_ns)), _) => Ok(Trial {
                run,
                cell: cell.result.cell,
                time_ns,
                best: self.subject.configuration(cell),
                failures: self.subject.failures_in(&results),
            }),
            (None, Some(reason)) if reason.code.parse().is_ok_and(is_no_fault_of_its_own) => {
                return Err(Failure::Failed(format!(
                    "run {run} failed: {}",
                    reason.text
                )));
            }
            (None, reason) => Err(format!(
                "{} (run {run})",
                reason.map_or("it has no such result", |reason| &reason.text)
            )),
        };
        self.by_launches.push((launches, tried.clone()));
        Ok(tried)
    }

    /// The last trial against the geometric mean of the others, and how many rounds that took.
    pub async fn contrast(
        &mut self,
        trials: &[&Trial],
    ) -> Result<(Estimate, Option<u32>), Failure> {
        let pair = |times_ns: &[f64]| {
            let others = &times_ns[..times_ns.len() - 1];
            [
                others
                    .iter()
                    .map(|time_ns| time_ns.powf(1.0 / others.len() as f64))
                    .product(),
                times_ns[others.len()],
            ]
        };
        let mut estimate = Estimate::of_results(
            pair(&Vec::from_iter(trials.iter().map(|trial| trial.time_ns))),
            [0.0; 2],
            1,
        );
        if self.subject.target.is_emulated() || trials.iter().all(|trial| *trial == trials[0]) {
            return Ok((estimate, None));
        }
        let (mut rounds_ns, mut done) = (Vec::new(), 0);
        for look in LOOKS {
            let (whole, run) = self
                .rounds(trials, std::mem::replace(&mut done, look)..look)
                .await?;
            rounds_ns.extend(whole.iter().map(|times_ns| pair(times_ns)));
            let lost = look as usize - rounds_ns.len();
            if lost > LOOKS[0] as usize && lost > rounds_ns.len() {
                return Err(Failure::Failed(format!(
                    "commits that had run failed in {lost} of {look} rounds; `warpfleet results {run}` says why"
                )));
            }
            if let Some(found) = Estimate::of_rounds(&rounds_ns, LOOKS.len())
                .filter(|_| rounds_ns.len() >= LOOKS[0] as usize)
            {
                estimate = found;
                if estimate.interval[0] > 0.0 || estimate.interval[1] < 0.0 {
                    break;
                }
            }
        }
        Ok((estimate, Some(rounds_ns.len() as u32)))
    }

    /// A time of each trial in each round in which none failed, and their run. They take turns at going first.
    async fn rounds(
        &mut self,
        trials: &[&Trial],
        rounds: std::ops::Range<u32>,
    ) -> Result<(Vec<Vec<f64>>, i64), Failure> {
        let order = Vec::from_iter(rounds.clone().flat_map(|round| {
            (0..trials.len()).map(move |turn| (round, (turn + round as usize) % trials.len()))
        }));
        let cell = |&(round, index): &(u32, usize)| v1::RepeatedCell {
            run: trials[index].run,
            cell: trials[index].cell,
            uuid: self.subject.target.uuid.clone(),
            round,
        };
        let (name, cells) = (
            format!("bisection of alert {}", self.subject.alert.id),
            order.iter().map(cell).collect(),
        );
        let results = self.session.repeat(name, cells).await?;
        let mut times_ns = vec![vec![None; trials.len()]; rounds.len()];
        for (number, (round, index)) in (0..).zip(order) {
            times_ns[(round - rounds.start) as usize][index] = self
                .subject
                .result_in(&results, |cell| cell == number)
                .map(|(_, time_ns)| time_ns);
        }
        Ok((
            times_ns
                .into_iter()
                .filter_map(|round| round.into_iter().collect())
                .collect(),
            results.run.id,
        ))
    }
}
