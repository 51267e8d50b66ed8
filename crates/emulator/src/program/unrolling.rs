//! Finds the loops that the assembler unrolls further, which puts more loads in flight and spreads the cost of counting.
//!
//! The sizes are those up to which NVRTC 13.0 was seen to do so.

use std::ops::Range;

use super::alignment::{LowBits, low_bits};
use super::flow::basic_blocks;
use super::{Access, Action, Algebra, CountedLoop, Kind, Memory, Op, Slot, Value};

/// Iterations that go together: as many as possible, then at most one pair, then the rest.
pub const UNROLLED: [u32; 3] = [4, 2, 1];
/// In machine instructions: without and with loads.
const MOST_UNROLLED: [f64; 2] = [20.0, 45.0];
const WIDEST: u32 = 16;

/// `known` has the values that the assembler knows.
pub fn find(ops: &mut [Op], values: &[Value], known: &[Option<u64>]) {
    let (mut loops, mut is_step) = (Vec::new(), vec![false; ops.len()]);
    for block in basic_blocks(ops) {
        let Some((counted, test)) = shape(ops, &block, known) else {
            continue;
        };
        for pc in block.clone() {
            let op = &mut ops[pc];
            let advances = matches!(op.algebra, Algebra::Add { .. })
                && op.outputs[0] == op.inputs[0]
                && known[op.inputs[1] as usize].is_some();
            is_step[pc] = advances;
            if advances || pc == test || pc + 1 == block.end {
                op.cost = op.cost.shared_by(UNROLLED[0]);
            }
        }
        if let Kind::Branch(branch) = &mut ops[block.end - 1].kind {
            branch.unrolled = Some(counted);
        }
        loops.push(block);
    }
    let others = ops
        .iter()
        .zip(&is_step)
        .filter(|&(_, is_step)| !is_step)
        .map(|(op, _)| op);
    let at_entry = low_bits(others, values, known);
    loops
        .into_iter()
        .for_each(|body| widen_shared_loads(&mut ops[body], &at_entry, known));
}

/// A load that walks through aligned shared memory becomes one wide load for the iterations that go together.
fn widen_shared_loads(body: &mut [Op], at_entry: &[LowBits], known: &[Option<u64>]) {
    if body
        .iter()
        .filter_map(Op::access)
        .any(|access| access.memory == Memory::Shared && access.action != Action::Load)
    {
        return;
    }
    for pc in 0..body.len() {
        let is_plain = |access: &&Access| {
            access.memory == Memory::Shared && !access.is_volatile && body[pc].guard.is_none()
        };
        let Some(&Access {
            machine_bytes: bytes @ (4 | 8),
            offset,
            ..
        }) = body[pc].access().filter(is_plain)
        else {
            continue;
        };
        let base = body[pc].inputs[0];
        let writers: Vec<_> = body
            .iter()
            .enumerate()
            .filter(|(_, op)| op.outputs.contains(&base))
            .collect();
        let [(at, step)] = writers[..] else { continue };
        let walks = matches!(step.algebra, Algebra::Add { .. })
            && step.inputs[0] == base
            && known[step.inputs[1] as usize] == Some(bytes.into());
        if walks
            && at_entry[base as usize].aligns(
                offset.wrapping_add(if at < pc { bytes.into() } else { 0 }),
                WIDEST,
            )
        {
            body[pc].cost = body[pc].cost.shared_by(WIDEST / bytes);
            body[pc].access_mut().into_iter().for_each(|access| {
                (access.machine_bytes, access.spans_iterations) = (WIDEST, true)
            });
        }
    }
}

/// Also returns where the loop's test is.
fn shape(ops: &[Op], block: &Range<usize>, known: &[Option<u64>]) -> Option<(CountedLoop, usize)> {
    let (last, body) = ops[block.clone()].split_last()?;
    let branch = last
        .branch()
        .filter(|branch| [branch.taken.pc, branch.otherwise.pc].contains(&block.start))?;
    let does = |action, memories: &[Memory]| {
        body.iter()
            .filter_map(Op::access)
            .any(|access| access.action == action && memories.contains(&access.memory))
    };
    let loads = does(
        Action::Load,
        &[
            Memory::Global,
            Memory::Shared,
            Memory::Local,
            Memory::Generic,
        ],
    );
    let is_short =
        body.iter().map(|op| op.cost.size()).sum::<f64>() <= MOST_UNROLLED[usize::from(loads)];
    let is_plain = |op: &Op| !op.cost.has_branch && !matches!(op.kind, Kind::Barrier(_));
    if branch.stays_rolled
        || !is_short
        || !body.iter().all(is_plain)
        || does(Action::Store, &[Memory::Global, Memory::Generic])
    {
        return None;
    }
    let writer = |slot: Slot| body.iter().position(|op| op.outputs.contains(&slot));
    let test = writer(last.guard?.slot)?;
    let Algebra::Compare {
        bits,
        is_integer: true,
    } = body[test].algebra
    else {
        return None;
    };
    let [left, right] = [0, 1].map(|input| body[test].inputs[input]);
    let counted = [(left, right), (right, left)]
        .into_iter()
        .find_map(|(compared, bound)| {
            // The compiler may keep the old and the new count in two registers.
            let source = |op: &Op| {
                if op.algebra == Algebra::Copy {
                    writer(op.inputs[0])
                } else {
                    writer(op.outputs[0])
                }
            };
            let add = &body[source(&body[writer(compared)?])?];
            let (&counter, &step) = (add.inputs.first()?, add.inputs.get(1)?);
            let counts = add.algebra == Algebra::Add { bits }
                && source(&body[writer(counter)?]) == writer(add.outputs[0]);
            (counts
                && known[step as usize].is_some()
                && writer(step).is_none()
                && writer(bound).is_none())
            .then_some(CountedLoop {
                counter,
                step,
                bound,
                bits,
            })
        })?;
    Some((counted, block.start + test))
}
