//! Findings that are not about one access: shuffles, work that every warp repeats, idle lanes and costly arithmetic.

use std::collections::BTreeMap;

use super::{Finding, FindingKind, Place, Subject, phrase, rounded};
use crate::lanes::WARP_SIZE;
use crate::model::{Resource, SmResource, shuffle_cycles};
use crate::program::{Action, Kind, Op, Pipe};

/// Every kernel has a little of these faults.
const LEAST_SHARE: f64 = 0.25;

impl Subject<'_> {
    pub(super) fn instruction_findings(&self) -> Vec<Finding> {
        let (repeated, divergence) = (self.repeated_work(), self.divergence());
        let arithmetic = if repeated.is_some() {
            Vec::new()
        } else {
            self.arithmetic()
        };
        [self.shuffles(), repeated, divergence]
            .into_iter()
            .flatten()
            .chain(arithmetic)
            .collect()
    }

    fn executed(&self, is_wanted: impl Fn(usize, &Op) -> bool) -> Vec<usize> {
        let ops = &self.totals.program.ops;
        (0..ops.len())
            .filter(|&pc| self.totals.executed[pc] > 0.0 && is_wanted(pc, &ops[pc]))
            .collect()
    }

    /// Places it at the costliest of `pcs`.
    fn finding(
        &self,
        kind: FindingKind,
        pcs: &[usize],
        what: &str,
        cause: String,
        cure: &str,
    ) -> Option<Finding> {
        let (resource, share_of_time) = self.busiest(pcs);
        let cost = |pc: usize| self.shares.time_ns(resource, pc);
        let costliest = pcs
            .iter()
            .rev()
            .max_by(|&&a, &&b| cost(a).total_cmp(&cost(b)))?;
        let place = Place::of(&self.totals.program.ops[*costliest]);
        Some(Finding {
            kind,
            place,
            what: what.into(),
            cause,
            share_of_time,
            cure: cure.into(),
        })
    }

    fn shuffles(&self) -> Option<Finding> {
        let (ops, hardware) = (&self.totals.program.ops, self.hardware);
        let pcs = self.executed(|_, op| shuffle_cycles(op, hardware).is_some());
        let all_cycles = pcs
            .iter()
            .filter_map(|&pc| Some(self.totals.executed[pc] * shuffle_cycles(&ops[pc], hardware)?));
        let cycles = all_cycles.sum::<f64>() / self.totals.shuffles();
        let rate = |cycles: f64| rounded(WARP_SIZE as f64 / cycles);
        let (best, shared) = (
            hardware.shuffle.as_ref()?.cycles,
            hardware.shared.least_cycles,
        );
        let mut cause = format!(
            "shuffles fill the load/store unit at {} results per clock and SM",
            rate(cycles)
        );
        let cure = if cycles > 1.25 * best {
            cause += ", since both the lane and the width are in registers";
            format!("make the width a constant, which gives {}", rate(best))
        } else {
            cause += ", the most that this card gives";
            let table = rate(shared);
            format!(
                "shuffle less; more streams or unrolling cannot help, and shared memory uses the same unit at {table}"
            )
        };
        self.finding(FindingKind::Shuffle, &pcs, "shuffles", cause, &cure)
            .filter(|_| self.share_on(Resource::Sm(SmResource::LoadStore), &pcs) >= LEAST_SHARE)
    }

    fn repeated_work(&self) -> Option<Finding> {
        let is_store = |op: &Op| {
            op.access()
                .is_some_and(|access| access.action == Action::Store)
        };
        let pcs = self.executed(|pc, op| {
            let is_work = is_store(op) || (matches!(op.kind, Kind::Compute(_)) && !op.steers);
            is_work && op.is_uniform && self.seen.warps[pc].count_ones() > 1
        });
        let warps = pcs
            .iter()
            .map(|&pc| self.seen.warps[pc].count_ones())
            .max()?;
        let mut cause = format!("each of a block's {warps} warps computes the same value");
        if pcs.iter().any(|&pc| is_store(&self.totals.program.ops[pc])) {
            cause += " and stores it; a warp's stores to one address are one store, but every warp makes its own";
        }
        let cure = "let one thread or one warp compute it, which cost the same, and store it once";
        self.finding(
            FindingKind::RepeatedWork,
            &pcs,
            "work common to the block",
            cause,
            cure,
        )
        .filter(|finding| finding.share_of_time >= LEAST_SHARE)
    }

    fn divergence(&self) -> Option<Finding> {
        let width = self.step.call.threads_per_block().min(WARP_SIZE as u64);
        let pcs = self.executed(|pc, op| {
            let [times, lanes] = self.seen.lanes[pc];
            op.access().is_none() && !op.is_uniform && 3 * lanes < 2 * width * times
        });
        let [times, lanes] = [0, 1].map(|part| {
            pcs.iter()
                .map(|&pc| self.seen.lanes[pc][part] as f64)
                .sum::<f64>()
        });
        let cause = format!(
            "divergence: on average {} of a warp's {WARP_SIZE} lanes are active",
            rounded(lanes / times)
        );
        let cure = "give neighbouring threads the same branch and similar amounts of work";
        self.finding(FindingKind::Divergence, &pcs, "branches", cause, cure)
            .filter(|finding| finding.share_of_time >= LEAST_SHARE)
    }

    /// The lines that take most of a pipe, or of issue, if that is the limit.
    fn arithmetic(&self) -> Vec<Finding> {
        let limit = self.estimate.limit();
        let cure = match limit {
            Resource::Pipe(Pipe::Double) => {
                "use floats where they suffice, and write their literals with an `f`"
            }
            Resource::Pipe(Pipe::Special | Pipe::Convert) => {
                "move divisions, roots and conversions out of loops, and divide by constants"
            }
            Resource::Pipe(_) | Resource::Sm(SmResource::Issue) => {
                "do less, or use cheaper functions such as `__expf`"
            }
            _ => return Vec::new(),
        };
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for pc in self.executed(|_, op| matches!(op.kind, Kind::Compute(_))) {
            lines
                .entry(&self.totals.program.ops[pc].origin.source)
                .or_default()
                .push(pc);
        }
        let cause = format!("the rate of {}", phrase(limit));
        let findings = lines.values().map(|pcs| {
            self.finding(
                FindingKind::Arithmetic,
                pcs,
                "arithmetic",
                cause.clone(),
                cure,
            )
        });
        findings
            .flatten()
            .filter(|finding| finding.share_of_time >= LEAST_SHARE / 2.0)
            .collect()
    }
}
