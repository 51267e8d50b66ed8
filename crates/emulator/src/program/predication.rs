//! Treats branches as the assembler does: short ones become predicated instructions, and the others
//! pay for reconverging the warp.

use std::collections::HashSet;
use std::ops::Range;

use super::flow::basic_blocks;
use super::ordering::remove_ops;
use crate::ir::{Action, Branch, Cost, Edge, Guard, Kind, Memory, Op, OpClass, Pipe};

/// NVRTC 13.0 predicates an arm of up to this many machine instructions.
const MAX_ARM_SIZE: f64 = 7.0;
const MAX_ARM_SIZE_WITH_GLOBAL_LOAD: f64 = 20.0;

/// Gives the operations in the arms of a short branch that branch's guard, and joins the basic
/// blocks that are left. Compilers call this if-conversion.
pub fn predicate_short_branches(ops: &mut Vec<Op>) {
    let blocks = basic_blocks(ops);
    let mut predecessor_counts = predecessor_counts(ops);
    let mut is_removed = vec![false; ops.len()];

    for (index, block) in blocks.iter().enumerate() {
        let pc = block.end - 1;
        let Some(conditional) = Conditional::of(&ops[pc]) else {
            continue;
        };
        if is_removed[pc] {
            continue;
        }
        let arms = conditional.short_arms(ops, &blocks[index + 1..], &predecessor_counts);
        let Some((last_arm, earlier_arms)) = arms.split_last() else {
            continue;
        };

        for arm in arms {
            conditional.guard_arm(ops, arm);
        }
        // Only the last arm's jump stays, so one edge fewer leads to where the arms join.
        is_removed[pc] = true;
        for arm in earlier_arms {
            is_removed[arm.end - 1] = true;
        }
        if let Some(jump) = ops[last_arm.end - 1].branch() {
            predecessor_counts[jump.taken.pc] -= 1;
        }
    }

    // A basic block that only its predecessor falls into becomes part of that predecessor.
    for (pc, op) in ops.iter().enumerate() {
        let falls_through =
            op.guard.is_none() && op.branch().is_some_and(|jump| jump.taken.pc == pc + 1);
        if falls_through && predecessor_counts[pc + 1] == 1 {
            is_removed[pc] = true;
        }
    }
    remove_ops(ops, &is_removed);
}

/// For each operation, the number of branches that lead to it.
fn predecessor_counts(ops: &[Op]) -> Vec<u32> {
    let mut counts = vec![0; ops.len()];
    for branch in ops.iter().filter_map(Op::branch) {
        if branch.taken.pc != Edge::EXIT.pc {
            counts[branch.taken.pc] += 1;
        }
        if branch.not_taken.pc != Edge::EXIT.pc && branch.not_taken.pc != branch.taken.pc {
            counts[branch.not_taken.pc] += 1;
        }
    }
    counts
}

/// A branch that has a guard.
struct Conditional {
    branch: Branch,
    guard: Guard,
}

impl Conditional {
    fn of(op: &Op) -> Option<Self> {
        Some(Self {
            branch: *op.branch()?,
            guard: op.guard?,
        })
    }

    /// The arms to predicate among the basic blocks that follow the branch: one for an `if`, two
    /// for an `if` with an `else`, and none if the branch has to stay.
    fn short_arms<'a>(
        &self,
        ops: &[Op],
        following: &'a [Range<usize>],
        predecessor_counts: &[u32],
    ) -> &'a [Range<usize>] {
        let join_after = |arm: usize| self.join_after(ops, following.get(arm)?, predecessor_counts);
        let Some(join) = join_after(0) else {
            return &[];
        };
        if self.branch.leads_to(join) && join != following[0].start {
            &following[..1]
        } else if join_after(1) == Some(join) {
            &following[..2]
        } else {
            &[]
        }
    }

    /// If `block` is an arm of this branch that can be predicated, the operation that it jumps to.
    fn join_after(
        &self,
        ops: &[Op],
        block: &Range<usize>,
        predecessor_counts: &[u32],
    ) -> Option<usize> {
        let (jump, body) = ops[block.clone()].split_last()?;
        let join = jump.branch()?.taken.pc;
        let is_arm = self.branch.leads_to(block.start)
            && predecessor_counts[block.start] == 1
            && jump.guard.is_none()
            && join != Edge::EXIT.pc;
        let can_take_guard = body
            .iter()
            .all(|op| can_be_predicated(op) && !op.writes(self.guard.slot));
        (is_arm && can_take_guard && is_short(body)).then_some(join)
    }

    fn guard_arm(&self, ops: &mut [Op], arm: &Range<usize>) {
        let mut guard = self.guard;
        if arm.start != self.branch.taken.pc {
            guard.is_negated = !guard.is_negated;
        }
        for op in &mut ops[arm.start..arm.end - 1] {
            op.guard = Some(guard);
            // The assembler cannot remove a guarded move by renaming registers, so the move gets a cost.
            if op.class == OpClass::Copy && op.cost == Cost::FREE {
                op.cost = Cost::of(Pipe::Add, 1);
            }
        }
    }
}

fn is_short(body: &[Op]) -> bool {
    let has_global_load = body
        .iter()
        .filter_map(Op::access)
        .any(|access| access.action == Action::Load && access.memory == Memory::Global);
    let limit = if has_global_load {
        MAX_ARM_SIZE_WITH_GLOBAL_LOAD
    } else {
        MAX_ARM_SIZE
    };
    let size: f64 = body.iter().map(|op| op.cost.code_size()).sum();
    size <= limit
}

fn can_be_predicated(op: &Op) -> bool {
    if op.guard.is_some() {
        return false;
    }
    match &op.kind {
        Kind::Compute(_) => !op.cost.has_branch,
        Kind::Access(access) => !access.action.is_atomic(),
        _ => false,
    }
}

/// A forward branch that can diverge needs two more instructions, which reconverge the warp. A jump to the
/// next operation is free. So is a jump directly after another branch, because the assembler can negate that
/// branch's condition instead.
pub fn price_remaining_branches(ops: &mut [Op]) {
    let mut priced_joins = HashSet::new();
    for pc in 0..ops.len() {
        let Some(&branch) = ops[pc].branch() else {
            continue;
        };
        let nearer = branch.taken.pc.min(branch.not_taken.pc);
        let further = branch.taken.pc.max(branch.not_taken.pc);
        let follows_a_branch = pc > 0 && ops[pc - 1].branch().is_some();

        let op = &mut ops[pc];
        if op.guard.is_some() {
            let is_forward = nearer > pc && further != Edge::EXIT.pc;
            if is_forward && !op.is_uniform && priced_joins.insert(further) {
                op.cost = op.cost.plus(Pipe::IssueOnly, 2);
            }
        } else if further == pc + 1 || follows_a_branch {
            op.cost = Cost::FREE;
        }
    }
}
