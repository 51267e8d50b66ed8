//! Finds the source lines whose arithmetic limits a call, and fits the cure to what each line computes.

use std::collections::BTreeMap;

use super::gains::{Cure, Suspicion};
use super::instructions::Diagnosis;
use super::wording::resource_phrase;
use super::{CallAnalysis, FindingKind};
use crate::ir::{Op, OpClass, Pipe};
use crate::listing::Remedy;
use crate::model::{Resource, SmResource};

/// Every kernel has some arithmetic, so a line is reported only if it takes at least this share of the time.
const MIN_SHARE_OF_ONE_LINE: f64 = 0.125;
/// A kind of operation decides the cure if it has this share of its line's time.
const DOMINANT_SHARE: f64 = 0.4;

/// A kind of operation that has a cure of its own.
struct Culprit {
    is_one: fn(&Op) -> bool,
    cure: &'static str,
    remedy: Remedy,
}

fn is_on_doubles(op: &Op) -> bool {
    op.origin.instruction.contains(".f64")
}

fn is_named(op: &Op, prefixes: &[&str]) -> bool {
    prefixes
        .iter()
        .any(|prefix| op.origin.instruction.starts_with(prefix))
}

/// The first culprit that dominates a line gives its cure.
const CULPRITS: [Culprit; 5] = [
    Culprit {
        is_one: is_on_doubles,
        cure: "use floats where they suffice",
        remedy: Remedy::Floats,
    },
    Culprit {
        is_one: |op| matches!(op.class, OpClass::Divide { .. }),
        cure: "divide integers by constants, or move the division out of the loop",
        remedy: Remedy::Free,
    },
    Culprit {
        is_one: |op| is_named(op, &["div.rn", "rcp.rn", "sqrt.rn"]),
        cure: "multiply by a reciprocal, or use `__fdividef` or `rsqrtf` if their accuracy suffices",
        // These take about a quarter of the instructions.
        remedy: Remedy::Fewer { factor: 4.0 },
    },
    Culprit {
        is_one: |op| {
            is_named(op, &["cvt."])
                && op.cost.on(Pipe::Convert) + op.cost.on(Pipe::Convert64Bits) > 0.0
        },
        cure: "convert each value once, or keep it in one type",
        remedy: Remedy::Free,
    },
    Culprit {
        is_one: |op| op.computes_address && op.integer.is_some(),
        cure: "compute indices less often: give each thread several elements, or step a pointer",
        remedy: Remedy::Free,
    },
];

/// The advice for a line on which no particular operation is to blame.
pub const FEWER_OPERATIONS: &str = "only fewer operations make this line faster";

impl CallAnalysis<'_> {
    /// If a pipe or instruction issue is the limit, finds the source lines that use most of it.
    pub(super) fn costly_arithmetic(&self) -> Vec<Suspicion> {
        let limit = self.estimate.limit();
        if !matches!(limit, Resource::Pipe(_) | Resource::Sm(SmResource::Issue)) {
            return Vec::new();
        }
        let mut pcs_by_line: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for pc in self.executed_pcs(|pc| self.op(pc).is_compute()) {
            let line = &self.op(pc).origin.source;
            pcs_by_line.entry(line).or_default().push(pc);
        }
        pcs_by_line
            .values()
            .filter_map(|pcs| self.line_finding(limit, pcs))
            .collect()
    }

    fn line_finding(&self, limit: Resource, pcs: &[usize]) -> Option<Suspicion> {
        let cause = format!("the rate of {}", resource_phrase(limit));
        let (cure, remedy, cured_pcs) = self.cure_for_line(limit, pcs);
        let diagnosis = Diagnosis {
            kind: FindingKind::Arithmetic,
            what: "arithmetic",
            cause: &cause,
            cure,
        };
        Some(Suspicion {
            finding: self.finding(diagnosis, pcs, MIN_SHARE_OF_ONE_LINE)?,
            pcs: cured_pcs,
            cure: Cure::Metered(remedy),
        })
    }

    /// Returns the cure's words, its remedy and the operations that it applies to.
    fn cure_for_line(&self, limit: Resource, pcs: &[usize]) -> (&'static str, Remedy, Vec<usize>) {
        let those = |is_one: fn(&Op) -> bool| -> Vec<usize> {
            pcs.iter()
                .copied()
                .filter(|&pc| is_one(self.op(pc)))
                .collect()
        };
        let dominate = |some: &[usize]| {
            self.share_on(limit, some) >= DOMINANT_SHARE * self.share_on(limit, pcs)
        };

        let on_doubles = those(is_on_doubles);
        if dominate(&on_doubles) && !those(|op| is_named(op, &["cvt.f64.f32"])).is_empty() {
            let cure = "floats are converted to doubles here; write literals with an `f`, and call the \
                        functions for floats";
            return (cure, Remedy::Floats, on_doubles);
        }
        for culprit in &CULPRITS {
            let guilty = those(culprit.is_one);
            if dominate(&guilty) {
                return (culprit.cure, culprit.remedy, guilty);
            }
        }

        // `expf` rounds its argument down with `fma.rm` before it takes a power of two, and `__expf` does not.
        let around_power = those(|op| is_named(op, &["fma.rm.f32"]));
        if !around_power.is_empty() && !those(|op| is_named(op, &["ex2."])).is_empty() {
            let range_reduction = self.range_reductions(pcs, &around_power);
            return (
                "use `__expf` if its accuracy suffices",
                Remedy::Free,
                range_reduction,
            );
        }
        (FEWER_OPERATIONS, Remedy::Free, pcs.to_vec())
    }

    /// The operations of `expf` that `__expf` lacks, which lie from each `fma.rm` to the next `ex2`.
    fn range_reductions(&self, line: &[usize], roundings: &[usize]) -> Vec<usize> {
        let mut pcs = Vec::new();
        for rounding in roundings {
            let from_rounding = line.iter().copied().filter(|pc| pc >= rounding);
            pcs.extend(from_rounding.take_while(|&pc| !is_named(self.op(pc), &["ex2."])));
        }
        pcs
    }
}
