//! Finds the basic blocks and the loops in a list of operations.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::ir::{Kind, Op};

/// The runs of operations that each end in a branch.
pub fn basic_blocks(ops: &[Op]) -> Vec<Range<usize>> {
    let mut blocks = Vec::new();
    let mut start = 0;
    for (pc, op) in ops.iter().enumerate() {
        if op.branch().is_some() {
            blocks.push(start..pc + 1);
            start = pc + 1;
        }
    }
    blocks
}

/// Cuts the operations at each barrier, and around each loop that lies in no other.
pub fn phases(ops: &[Op]) -> Vec<Range<usize>> {
    let mut cuts = vec![0, ops.len()];
    for outer in Loops::find(ops).outermost() {
        cuts.extend([outer.first, outer.last + 1]);
    }
    cuts.extend((0..ops.len()).filter(|&pc| matches!(ops[pc].kind, Kind::Barrier(_))));
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// The indices of a loop's first and last operation.
#[derive(Clone, Copy)]
pub struct Loop {
    pub first: usize,
    pub last: usize,
}

pub struct Loops {
    by_first: BTreeMap<usize, Loop>,
}

impl Loops {
    /// The basic blocks must have been ordered, which makes every backward edge close a loop.
    pub fn find(ops: &[Op]) -> Self {
        let mut by_first = BTreeMap::new();
        for (pc, op) in ops.iter().enumerate() {
            let Some(branch) = op.branch() else { continue };
            for edge in branch.edges() {
                if edge.pc <= pc {
                    by_first.insert(
                        edge.pc,
                        Loop {
                            first: edge.pc,
                            last: pc,
                        },
                    );
                }
            }
        }
        Self { by_first }
    }

    pub fn starting_at(&self, pc: usize) -> Option<Loop> {
        self.by_first.get(&pc).copied()
    }

    pub fn starting_in(&self, pcs: Range<usize>) -> impl DoubleEndedIterator<Item = Loop> {
        self.by_first.range(pcs).map(|(_, &found)| found)
    }

    pub fn innermost_around(&self, pc: usize) -> Option<Loop> {
        self.starting_in(0..pc + 1).rfind(|found| found.last >= pc)
    }

    /// The loops that lie in no other, in order. Loops that overlap count as one.
    pub fn outermost(&self) -> Vec<Loop> {
        let mut outermost: Vec<Loop> = Vec::new();
        for &next in self.by_first.values() {
            match outermost.last_mut() {
                Some(outer) if next.first <= outer.last => outer.last = outer.last.max(next.last),
                _ => outermost.push(next),
            }
        }
        outermost
    }
}
