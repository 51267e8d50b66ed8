//! Finds what a cure would gain, by pricing the launch again without the cost that the cure removes.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;

use super::{CallAnalysis, Finding};
use crate::execution::{Execution, execute_again};
use crate::listing::Remedy;
use crate::model::Resource;
use crate::report;

/// All repricing for one explanation may cost this much work, which takes the host a few seconds.
const MAX_WORK: u64 = 400_000_000;

/// A finding whose gain is yet to be found.
pub struct Suspicion {
    pub finding: Finding,
    /// The operations that the cure applies to.
    pub pcs: Vec<usize>,
    pub cure: Cure,
}

#[derive(Clone)]
pub enum Cure {
    /// The blocks are metered again with this remedy.
    Metered(Remedy),
    /// The operations keep this share of the time for which they use each of these resources.
    Relieved {
        resources: Vec<Resource>,
        kept_share: f64,
    },
}

impl Cure {
    /// Fewer warps do the same work. Each still waits as long for its own results.
    pub fn with_fewer_executions(factor: f64) -> Self {
        Self::Relieved {
            resources: Resource::per_sm().collect(),
            kept_share: factor.recip(),
        }
    }
}

pub struct Repricer<'a> {
    execution: &'a Execution<'a>,
    cancelled: &'a AtomicBool,
    work_left: Cell<u64>,
}

impl<'a> Repricer<'a> {
    pub fn new(execution: &'a Execution, cancelled: &'a AtomicBool) -> Self {
        Self {
            execution,
            cancelled,
            work_left: Cell::new(MAX_WORK),
        }
    }
}

impl CallAnalysis<'_> {
    /// The share of the call's time that the cure saves, or `None` if finding that is too much work.
    pub(super) fn gain(&self, cure: &Cure, pcs: &[usize]) -> Option<f64> {
        let time_ns = match cure {
            Cure::Metered(remedy) => self.time_with(*remedy, pcs)?,
            Cure::Relieved {
                resources,
                kept_share,
            } => self.time_when_relieved(resources, *kept_share, pcs),
        };
        Some((1.0 - time_ns / self.estimate.time_ns).max(0.0))
    }

    fn time_with(&self, remedy: Remedy, pcs: &[usize]) -> Option<f64> {
        let Repricer {
            execution,
            cancelled,
            work_left,
        } = self.repricer;
        work_left.set(work_left.get().checked_sub(execution.work_to_repeat)?);

        let listing = self
            .planned
            .listing
            .with_remedy(remedy, pcs, self.totals.program);
        let cured = execute_again(self.plan, execution, self.index, &listing, cancelled).ok()?;
        Some(
            report::estimates(self.plan, &cured)
                .get(self.index)?
                .time_ns,
        )
    }

    fn time_when_relieved(&self, resources: &[Resource], kept_share: f64, pcs: &[usize]) -> f64 {
        let mut busy_times = self.estimate.busy_times.clone();
        for busy in busy_times
            .iter_mut()
            .filter(|busy| resources.contains(&busy.resource))
        {
            let own_ns: f64 = pcs
                .iter()
                .map(|&pc| self.attribution.time_ns(busy.resource, pc))
                .sum();
            busy.time_ns = (busy.time_ns - own_ns * (1.0 - kept_share)).max(0.0);
        }
        self.estimate.overlap.time_ns(&busy_times, self.hardware)
    }
}
