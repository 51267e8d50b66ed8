//! Lets a proof go on past a guard that random data decides, where that can neither cause a fault nor take long.
//!
//! That is so for a branch around arithmetic, and for loads and stores that would be in bounds in every lane. The
//! proof takes everything that such a detour computes to be random.

use std::ops::Range;

use super::Likeness;
use super::variation::{Cause, Variation};
use crate::ir::{Kind, Op};
use crate::machine::{Lanes, Values};

const MAX_DETOUR_OPS: usize = 256;

impl Likeness<'_> {
    /// Returns whether the current operation begins a detour, which is then dealt with. `cause` is why the
    /// operation's guard varies.
    pub(super) fn pass_random_guard(&mut self, cause: Cause, lanes: Lanes, values: Values) -> bool {
        let ops = &self.planned.program.ops;
        let Some(detour) = arithmetic_after(ops, self.pc)
            .or_else(|| single_arm_after(ops, self.pc))
            .or_else(|| guarded_arm_from(ops, self.pc))
        else {
            return false;
        };

        let arm = &ops[detour.clone()];
        let before = self.cause_in_detour(arm, lanes) | cause;
        let has_access = arm.iter().any(|op| op.access().is_some());
        if has_access && !self.try_arm(arm, cause, lanes, values) {
            self.close(Cause::ANY_DATA);
        }
        self.close(cause);

        let result = Variation::unknown(self.cause_in_detour(arm, lanes) | before);
        for &slot in arm.iter().flat_map(|op| &op.outputs) {
            self.set(slot, lanes, result);
        }
        self.random_operations += detour.len() as u64;
        self.detours[lanes.warp].push((lanes.mask, detour.end));
        true
    }

    fn cause_in_detour(&self, detour: &[Op], lanes: Lanes) -> Cause {
        let slots = detour
            .iter()
            .flat_map(|op| op.reads().chain(op.outputs.iter().copied()));
        self.cause_in_any_lane(slots, lanes)
    }

    /// Goes through an arm as if all `lanes` took it, on a copy of the registers. Returns whether none could fault.
    fn try_arm(&mut self, arm: &[Op], cause: Cause, lanes: Lanes, values: Values) -> bool {
        let mut registers = self
            .trial_registers
            .take()
            .unwrap_or_else(|| values.registers.clone());
        for slot in arm.iter().flat_map(Op::reads) {
            registers.set(lanes.warp, slot, values.registers.read(lanes.warp, slot));
        }

        let mut is_safe = true;
        for op in arm
            .iter()
            .filter(|op| op.access().is_some() || (op.is_compute() && op.steers))
        {
            let mut rest = lanes;
            while rest.mask != 0 {
                let alike = self.lanes_like_the_first(op, rest);
                let trial = Values {
                    registers: &registers,
                    ..values
                };
                match op.access() {
                    Some(access) => {
                        is_safe &= self.inspect_random_access(op, access, cause, alike, trial)
                    }
                    None => self.inspect_arithmetic(op, alike, trial),
                }
                rest.mask &= !alike.mask;
            }
            if let Kind::Compute(function) = &op.kind {
                registers.compute(
                    function,
                    lanes,
                    [0, 1, 2].map(|index| op.inputs[index]),
                    op.outputs[0],
                );
            }
        }
        self.trial_registers = Some(registers);
        is_safe
    }

    /// Those of `lanes` that are within no detour, now that they have come to the current operation.
    pub(super) fn lanes_past_detours(&mut self, mut lanes: Lanes) -> Lanes {
        let arrived = lanes.mask;
        self.detours[lanes.warp].retain_mut(|(mask, end)| {
            if self.pc >= *end {
                *mask &= !arrived;
            }
            lanes.mask &= !*mask;
            *mask != 0
        });
        lanes
    }
}

/// The operations from `pc` on that have its guard, if they hold only arithmetic and accesses, and not only arithmetic.
fn guarded_arm_from(ops: &[Op], pc: usize) -> Option<Range<usize>> {
    let guard = ops[pc].guard?;
    let belongs = |op: &&Op| {
        op.guard == Some(guard)
            && !op.writes(guard.slot)
            && matches!(op.kind, Kind::Compute(_) | Kind::Access(_))
    };
    let arm = pc..pc
        + ops[pc..]
            .iter()
            .take(MAX_DETOUR_OPS)
            .take_while(belongs)
            .count();
    ops[arm.clone()]
        .iter()
        .any(|op| !op.is_compute())
        .then_some(arm)
}

/// The basic block that the branch at `pc` may skip, if it holds only arithmetic and accesses, without guards.
fn single_arm_after(ops: &[Op], pc: usize) -> Option<Range<usize>> {
    let fork = ops[pc].branch().filter(|fork| fork.leads_to(pc + 1))?;
    let join = fork.taken.pc.max(fork.not_taken.pc);
    let is_plain =
        |op: &&Op| op.guard.is_none() && matches!(op.kind, Kind::Compute(_) | Kind::Access(_));
    let last = pc
        + 1
        + ops[pc + 1..]
            .iter()
            .take(MAX_DETOUR_OPS)
            .take_while(is_plain)
            .count();
    let rejoins = ops[last].guard.is_none() && ops[last].branch()?.taken.pc == join;
    (rejoins && join > last).then_some(pc + 1..last + 1)
}

/// The operations between the branch at `pc` and the point where its arms meet, if they hold only arithmetic and
/// forward branches.
fn arithmetic_after(ops: &[Op], pc: usize) -> Option<Range<usize>> {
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
