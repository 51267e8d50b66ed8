//! Recognises the branches that random data may decide without any risk.
//!
//! A branch that only skips some arithmetic can neither fault nor take long. So a proof goes on past it, and takes
//! everything that its arms compute to be random.

use std::ops::Range;

use crate::ir::{Kind, Op};

const MAX_DETOUR_OPS: usize = 256;

/// The operations between the branch at `pc` and the point where its arms meet, if they hold only arithmetic and
/// forward branches.
pub fn detour_after(ops: &[Op], pc: usize) -> Option<Range<usize>> {
    let mut end = pc + 1;
    let mut next = pc;
    while next < end {
        match &ops[next].kind {
            Kind::Branch(branch) => {
                for edge in branch.edges() {
                    if edge.pc <= next || edge.pc - pc > MAX_DETOUR_OPS {
                        return None;
                    }
                    end = end.max(edge.pc);
                }
            }
            Kind::Compute(_) if next > pc => {}
            _ => return None,
        }
        next += 1;
    }
    Some(pc + 1..end)
}
