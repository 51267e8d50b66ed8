//! Allows for what the assembler does to branches: it turns short ones into predicates, and brackets the others.

use std::collections::HashSet;
use std::ops::Range;

use super::flow::{basic_blocks, remove};
use super::{Action, Algebra, Cost, Edge, Guard, Kind, Memory, Op, Pipe};

/// The most machine instructions that become predicated, as NVRTC 13.0 has it: without and with a global load.
const MOST_PREDICATED: [f64; 2] = [7.0, 20.0];

/// Gives the operations of short branches their branch's guard, and joins the basic blocks that are left.
pub fn predicate(ops: &mut Vec<Op>) {
    let blocks = basic_blocks(ops);
    let mut entries = vec![0u32; ops.len()];
    for branch in ops.iter().filter_map(Op::branch) {
        let targets = [branch.taken.pc, branch.otherwise.pc];
        for &pc in targets
            .iter()
            .take(1 + usize::from(targets[0] != targets[1]))
            .filter(|&&pc| pc != Edge::EXIT.pc)
        {
            entries[pc] += 1;
        }
    }
    let mut is_removed = vec![false; ops.len()];
    for (index, block) in blocks.iter().enumerate() {
        let last = block.end - 1;
        let Some(arms) =
            arms(ops, last, &blocks[index + 1..], &entries).filter(|_| !is_removed[last])
        else {
            continue;
        };
        let (Some(guard), Some(&branch)) = (ops[last].guard, ops[last].branch()) else {
            continue;
        };
        is_removed[last] = true;
        for arm in arms {
            let guard = Guard {
                is_negated: guard.is_negated != (arm.start != branch.taken.pc),
                ..guard
            };
            for op in &mut ops[arm.start..arm.end - 1] {
                op.guard = Some(guard);
                // A move that only some lanes make cannot be renamed away.
                if op.algebra == Algebra::Copy && op.cost == Cost::FREE {
                    op.cost = Cost::of(Pipe::Add, 1);
                }
            }
            is_removed[arm.end - 1] = true;
        }
        let end = arms[arms.len() - 1].end - 1;
        if let Kind::Branch(jump) = &ops[end].kind {
            entries[jump.taken.pc] -= 1;
        }
        is_removed[end] = false;
    }
    for (pc, op) in ops.iter().enumerate().filter(|(_, op)| op.guard.is_none()) {
        is_removed[pc] |= op
            .branch()
            .is_some_and(|jump| jump.taken.pc == pc + 1 && entries[pc + 1] == 1);
    }
    remove(ops, &is_removed);
}

/// The one or two short blocks that the branch at `pc` chooses between, if they then meet again.
fn arms<'a>(
    ops: &[Op],
    pc: usize,
    next: &'a [Range<usize>],
    entries: &[u32],
) -> Option<&'a [Range<usize>]> {
    let (guard, branch) = (ops[pc].guard?, ops[pc].branch()?);
    let leads_to = |target: usize| branch.taken.pc == target || branch.otherwise.pc == target;
    let join = |arm: &Range<usize>| {
        let (last, body) = ops[arm.clone()].split_last()?;
        let loads = |op: &Op| {
            op.access()
                .is_some_and(|a| a.action == Action::Load && a.memory == Memory::Global)
        };
        let size: f64 = body.iter().map(|op| op.cost.size()).sum();
        let is_short = size <= MOST_PREDICATED[usize::from(body.iter().any(loads))];
        let is_plain = body
            .iter()
            .all(|op| can_be_predicated(op) && !op.outputs.contains(&guard.slot));
        let is_arm = leads_to(arm.start) && entries[arm.start] == 1 && last.guard.is_none();
        Some(last.branch()?.taken.pc)
            .filter(|&join| is_arm && is_short && is_plain && join != Edge::EXIT.pc)
    };
    let first = join(next.first()?)?;
    match next.get(1).and_then(join) {
        _ if leads_to(first) && first != next[0].start => Some(&next[..1]),
        Some(second) if second == first => Some(&next[..2]),
        _ => None,
    }
}

fn can_be_predicated(op: &Op) -> bool {
    op.guard.is_none()
        && match &op.kind {
            Kind::Compute(_) => !op.cost.has_branch,
            Kind::Access(access) => !matches!(access.action, Action::Atomic(_)),
            _ => false,
        }
}

/// A forward branch that can diverge needs two more instructions, which bring the warp together again.
/// A jump to the next operation needs none, and neither does one that only gives a branch its other direction.
pub fn bracket(ops: &mut [Op]) {
    let mut joins = HashSet::new();
    for pc in 0..ops.len() {
        let Some(&branch) = ops[pc].branch() else {
            continue;
        };
        let further = branch.taken.pc.max(branch.otherwise.pc);
        let is_forward = branch.taken.pc.min(branch.otherwise.pc) > pc && further != Edge::EXIT.pc;
        let op = &ops[pc];
        if op.guard.is_some() && !op.is_uniform && is_forward && joins.insert(further) {
            ops[pc].cost = op.cost.and(Pipe::IssueOnly, 2);
        } else if op.guard.is_none()
            && (further == pc + 1 || ops[..pc].last().is_some_and(|op| op.branch().is_some()))
        {
            ops[pc].cost = Cost::FREE;
        }
    }
}
