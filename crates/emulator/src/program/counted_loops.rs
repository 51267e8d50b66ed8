//! Finds the loops whose iterations can be skipped and extrapolated.
//!
//! Such a loop is one basic block that stays on the SM and counts to a bound. Its addresses do not follow the
//! counter, and nothing else that it computes decides a branch or an address after it.

use std::ops::Range;

use super::flow::basic_blocks;
use super::influence::{addresses, branch_conditions, sources};
use super::{Algebra, Kind, Memory, Op, Slot};

/// Each takes a pass over the whole program to verify.
const MAX_CANDIDATES: usize = 32;

#[derive(Clone, Copy)]
pub struct CountedLoop {
    pub counter: Slot,
    pub step: Slot,
    pub bound: Slot,
    pub bits: u32,
}

pub fn find(ops: &mut [Op], values: usize) {
    let blocks = basic_blocks(ops).into_iter();
    let candidates: Vec<_> = blocks
        .filter_map(|block| Some((shape(ops, &block)?, block)))
        .take(MAX_CANDIDATES)
        .collect();
    for (counted, block) in candidates {
        let (before, after) = (&ops[..block.start], &ops[block.end..]);
        let sinks = [before, after]
            .into_iter()
            .flat_map(|ops| branch_conditions(ops).chain(addresses(ops)));
        let steers = sources(ops, values, sinks);
        let steers_inside = sources(ops, values, addresses(&ops[block.clone()]));
        let is_harmless = |pc: usize| {
            if ops[pc].outputs[..] == [counted.counter] {
                !steers_inside[pc]
            } else {
                !steers[pc]
            }
        };
        if block.clone().all(is_harmless)
            && let Kind::Branch(branch) = &mut ops[block.end - 1].kind
        {
            branch.counted_loop = Some(counted);
        }
    }
}

fn shape(ops: &[Op], block: &Range<usize>) -> Option<CountedLoop> {
    let (last, body) = ops[block.clone()].split_last()?;
    let branch = last.branch()?;
    let stays_on_sm = |op: &Op| match &op.kind {
        Kind::Compute(_) => true,
        Kind::Collective(_) => op.guard.is_none(),
        Kind::Access(access) => {
            matches!(access.memory, Memory::Shared | Memory::Constant) && op.guard.is_none()
        }
        _ => false,
    };
    if ![branch.taken.pc, branch.otherwise.pc].contains(&block.start)
        || !body.iter().all(stays_on_sm)
    {
        return None;
    }
    let writers = |slot: Slot| body.iter().filter(move |op| op.outputs.contains(&slot));
    let only_writer = |slot| {
        writers(slot)
            .next()
            .filter(|op| op.guard.is_none() && writers(slot).count() == 1)
    };
    let test = only_writer(last.guard?.slot)?;
    let Algebra::Compare {
        bits,
        is_integer: true,
    } = test.algebra
    else {
        return None;
    };
    [
        (test.inputs[0], test.inputs[1]),
        (test.inputs[1], test.inputs[0]),
    ]
    .into_iter()
    .find_map(|(counter, bound)| {
        let add = only_writer(counter)
            .filter(|op| op.algebra == Algebra::Add { bits } && op.inputs[0] == counter)?;
        let step = add.inputs[1];
        (writers(step).chain(writers(bound)).count() == 0).then_some(CountedLoop {
            counter,
            step,
            bound,
            bits,
        })
    })
}
