//! Why cells wait, and when they have waited long enough.

use std::time::Instant;

use super::{AgentId, CellId, Grant, LeaseId, Line, Queue, RunId, Scheduler};

/// Why a queue does not move. Where its agents differ, the last of these is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Away,
    Drained,
    TooOld,
    Stopped(String),
    SetAside(String),
}

impl Scheduler {
    /// Each online agent that has the queue's target, with what keeps it from the cells.
    fn hindrances(&self, queue: &Queue) -> impl Iterator<Item = (AgentId, Option<Obstacle>)> {
        self.offers_at
            .get(&queue.place)
            .into_iter()
            .flatten()
            .map(|&(id, offer)| {
                let agent = &self.agents[&id];
                let set_aside = agent
                    .health
                    .get(&agent.offers[offer])
                    .and_then(|health| health.set_aside.clone());
                let obstacles = [
                    agent.is_drained.then_some(Obstacle::Drained),
                    (!queue.features.is_subset(&agent.features)).then_some(Obstacle::TooOld),
                    agent.trouble.clone().map(Obstacle::Stopped),
                    set_aside.map(Obstacle::SetAside),
                ];
                (id, obstacles.into_iter().flatten().next())
            })
    }

    pub(super) fn able_agents(&self, queue: &Queue) -> impl Iterator<Item = AgentId> {
        self.hindrances(queue)
            .filter(|(_, obstacle)| obstacle.is_none())
            .map(|(id, _)| id)
    }

    fn obstacle(&self, line: &Line) -> Option<Obstacle> {
        let first = (line.waiting() > 0).then_some(Obstacle::Away)?;
        self.hindrances(&line.queue)
            .try_fold(first, |worst, (_, obstacle)| Some(worst.max(obstacle?)))
    }

    /// The run's queues that no agent can serve at present, each with its number of cells.
    pub fn stuck(&self, run: RunId) -> Vec<(&Queue, usize, Obstacle)> {
        let lines = self.runs.get(&run).into_iter().flat_map(|run| &run.lines);
        lines
            .filter_map(|line| Some((&line.queue, line.waiting(), self.obstacle(line)?)))
            .collect()
    }

    /// Notes since when each queue has been stuck, and leases to nobody up to `most` cells of one that is past its deadline.
    pub fn take_overdue(
        &mut self,
        most: usize,
        now: Instant,
        mut new_id: impl FnMut() -> LeaseId,
    ) -> Option<(Vec<Grant>, &Queue, Obstacle)> {
        let obstacles = Vec::from_iter(
            self.runs
                .values()
                .flat_map(|run| &run.lines)
                .map(|line| self.obstacle(line)),
        );
        let (mut obstacles, mut overdue) = (obstacles.into_iter(), None);
        for (&id, run) in &mut self.runs {
            for ((index, line), obstacle) in run.lines.iter_mut().enumerate().zip(&mut obstacles) {
                line.stuck_since = obstacle.as_ref().map(|_| line.stuck_since.unwrap_or(now));
                if line
                    .stuck_since
                    .is_some_and(|since| now - since >= run.terms.deadline)
                {
                    overdue = overdue.or(obstacle.map(|obstacle| (id, index, obstacle)));
                }
            }
        }
        let (run, index, obstacle) = overdue?;
        let Line { queue, retries, .. } = &mut self.runs.get_mut(&run)?.lines[index];
        let numbers = Vec::from_iter(
            std::iter::from_fn(|| retries.pop_first().or_else(|| queue.cells.pop_first()))
                .take(most),
        );
        let grant = |number| {
            let (lease, cell) = (new_id(), CellId { run, number });
            self.add_lease(lease, AgentId::NOBODY, None, Some((cell, index)), now);
            Grant {
                lease,
                cell: Some(cell),
                offer: 0,
            }
        };
        let grants = numbers.into_iter().map(grant).collect();
        Some((grants, &self.runs[&run].lines[index].queue, obstacle))
    }
}
