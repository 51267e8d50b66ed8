//! Which cells an agent gets: by priority, then in equal shares among projects, then among a project's runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use indexmap::IndexMap;

use super::{AgentId, CellId, LeaseId, Line, Priority, RunId, Scheduler, UnknownAgent};

const MAX_LEASES_PER_AGENT: usize = 4096;
/// Of one project at one priority, so that a choice costs no more in a long queue.
const RUNS_SIDE_BY_SIDE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant {
    pub lease: LeaseId,
    /// `None` for a probe.
    pub cell: Option<CellId>,
    /// An index into the agent's offers.
    pub offer: usize,
}

/// Whoever has fewer cells out on these targets goes first, and then whoever has waited longer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    leased: usize,
    last_turn: u64,
}

struct Contender {
    run: RunId,
    priority: Priority,
    /// Indices of its project's share and of its own, which the project's tracked runs have in common.
    shares: [usize; 2],
    /// Each with the offer that serves it.
    lines: Vec<(usize, usize)>,
}

impl Scheduler {
    /// Leases up to `most` cells for the agent's offers at `offers`. A run's cells go in the order of its matrix.
    pub fn take(
        &mut self,
        id: AgentId,
        offers: &[usize],
        most: usize,
        now: Instant,
        mut new_id: impl FnMut() -> LeaseId,
    ) -> Result<Vec<Grant>, UnknownAgent> {
        let agent = self
            .agents
            .get(&id)
            .filter(|agent| agent.deadline.is_some())
            .ok_or(UnknownAgent)?;
        let most = if agent.takes_work() {
            most.min(MAX_LEASES_PER_AGENT.saturating_sub(agent.leases.len()))
        } else {
            0
        };
        let is_suspect = |&offer: &usize| {
            agent
                .health
                .get(&agent.offers[offer])
                .is_some_and(|health| health.is_suspect)
        };
        let (suspect, sound): (Vec<_>, Vec<_>) = offers
            .iter()
            .copied()
            .filter(|&offer| offer < agent.offers.len())
            .partition(is_suspect);
        let mut grants = Vec::new();
        for offer in suspect {
            if grants.len() < most && self.is_probe_due(id, offer, now) {
                let lease = new_id();
                self.add_lease(lease, id, Some(offer), None, now);
                grants.push(Grant {
                    lease,
                    cell: None,
                    offer,
                });
            }
        }
        let (mut contenders, mut shares) = self.contenders(id, &sound);
        while grants.len() < most {
            let rank = |it: &Contender| {
                (
                    Reverse(it.priority),
                    it.shares.map(|share| shares[share]),
                    it.run,
                )
            };
            let Some((index, first)) = contenders.iter().enumerate().min_by_key(|(_, it)| rank(it))
            else {
                break;
            };
            let Some((number, line, offer)) = self.dequeue_for(id, first) else {
                contenders.swap_remove(index);
                continue;
            };
            let (lease, cell) = (
                new_id(),
                CellId {
                    run: first.run,
                    number,
                },
            );
            self.add_lease(lease, id, Some(offer), Some((cell, line)), now);
            for share in first.shares {
                shares[share] = Share {
                    leased: shares[share].leased + 1,
                    last_turn: self.turn,
                };
            }
            grants.push(Grant {
                lease,
                cell: Some(cell),
                offer,
            });
        }
        Ok(grants)
    }

    fn contenders(&self, id: AgentId, offers: &[usize]) -> (Vec<Contender>, Vec<Share>) {
        let (agent, mut lines_by_run) = (&self.agents[&id], BTreeMap::<_, BTreeMap<_, _>>::new());
        let is_open =
            |line: &Line| line.waiting() > 0 && line.queue.features.is_subset(&agent.features);
        for &offer in offers {
            for class in agent.offers[offer]
                .served()
                .filter_map(|place| self.lines_at.get(&place))
                .flat_map(BTreeMap::values)
            {
                let mut open = 0;
                for &(run, line) in class {
                    lines_by_run
                        .entry(run)
                        .or_default()
                        .entry(line)
                        .or_insert(offer);
                    open += usize::from(is_open(&self.runs[&run].lines[line]));
                    if open == RUNS_SIDE_BY_SIDE {
                        break;
                    }
                }
            }
        }
        let (mut contenders, mut shares) = (Vec::new(), IndexMap::<_, Share>::new());
        for (id, mut lines) in lines_by_run {
            let (run, terms) = (&self.runs[&id], &self.runs[&id].terms);
            let own_shares = [None, Some(Some(id).filter(|_| !terms.is_tracked))].map(|part| {
                let entry = shares.entry((terms.priority, &terms.project, part));
                let (index, share) = (entry.index(), entry.or_default());
                for line in lines.keys().map(|&line| &run.lines[line]) {
                    *share = Share {
                        leased: share.leased + line.leased,
                        last_turn: share.last_turn.max(line.last_turn),
                    };
                }
                index
            });
            lines.retain(|&line, _| is_open(&run.lines[line]));
            if !lines.is_empty() {
                contenders.push(Contender {
                    run: id,
                    priority: terms.priority,
                    shares: own_shares,
                    lines: lines.into_iter().collect(),
                });
            }
        }
        (contenders, shares.into_values().collect())
    }

    /// A cell's number, line and offer.
    fn dequeue_for(&mut self, id: AgentId, contender: &Contender) -> Option<(u32, usize, usize)> {
        let run = &self.runs[&contender.run];
        // Two cells that broke down together must not meet again, or the guilty one would take the other with it.
        let takes_retry = contender
            .lines
            .iter()
            .any(|&(line, _)| !run.lines[line].retries.is_empty())
            && !self.holds_retry(id);
        let heads = contender.lines.iter().filter_map(|&(index, offer)| {
            let line = &run.lines[index];
            // A program takes minutes, so one that waited behind another would leave a sibling idle.
            if line.queue.is_of_programs() && self.holds_program(id, offer) {
                return None;
            }
            let suits = |number: &&u32| {
                let tried = &run.strikes[number];
                !tried.contains(&id)
                    || self
                        .able_agents(&line.queue)
                        .all(|able| tried.contains(&able))
            };
            let retry = takes_retry
                .then(|| line.retries.iter().find(suits))
                .flatten();
            Some((*retry.or(line.queue.cells.first())?, index, offer))
        });
        let (number, line, offer) = heads.min()?;
        self.runs.get_mut(&contender.run)?.lines[line].remove(number);
        Some((number, line, offer))
    }

    fn holds_program(&self, id: AgentId, offer: usize) -> bool {
        let leases = self.agents[&id]
            .leases
            .iter()
            .map(|lease| &self.leases[lease]);
        let mut cells = leases
            .filter(|lease| lease.offer == Some(offer))
            .filter_map(|lease| lease.cell);
        cells.any(|(cell, line)| self.runs[&cell.run].lines[line].queue.is_of_programs())
    }

    fn holds_retry(&self, id: AgentId) -> bool {
        let mut cells = self.agents[&id]
            .leases
            .iter()
            .filter_map(|lease| self.leases[lease].cell);
        cells.any(|(cell, _)| self.runs[&cell.run].strikes.contains_key(&cell.number))
    }
}
