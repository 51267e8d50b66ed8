//! Allows for what the assembler does to PTX: it folds constants, fuses neighbours and widens shared accesses.
//!
//! Only costs change here. Every operation is still executed.

use std::collections::HashMap;
use std::ops::Range;

use super::alignment::{LowBits, low_bits};
use super::flow::{basic_blocks, loops};
use super::forwarding::forward;
use super::{
    Action, Algebra, Atomic, Collective, Constant, Cost, Kind, Memory, Op, Pipe, Saving, Slot,
    Value,
};

struct Facts {
    readers: Vec<u32>,
    /// The operation that writes a value, where only one does.
    writer: Vec<Option<usize>>,
    /// The value, where the assembler knows it.
    known: Vec<Option<u64>>,
}

/// Returns the values that the assembler knows.
pub fn fold(ops: &mut [Op], values: &[Value]) -> Vec<Option<u64>> {
    let facts = fold_constants(ops, values);
    forward(ops, &facts.known);
    share_reciprocals(ops, values.len());
    let low_bits = low_bits(ops.iter(), values, &facts.known);
    for block in basic_blocks(ops) {
        block.clone().for_each(|pc| fuse(ops, pc, &facts));
        merge_shared_accesses(ops, block, &low_bits);
    }
    facts.known
}

/// A division needs no reciprocal of its own if its divisor has one already, or does not change in its loop.
fn share_reciprocals(ops: &mut [Op], values: usize) {
    let (loops, mut has_one) = (loops(ops), vec![false; values]);
    let mut last_written = vec![0; values];
    for (pc, op) in ops.iter().enumerate() {
        op.outputs
            .iter()
            .for_each(|&slot| last_written[slot as usize] = pc);
    }
    for (pc, op) in ops.iter_mut().enumerate() {
        if let Algebra::Divide { bits: ..=32 } = op.algebra {
            let divisor = op.inputs[1] as usize;
            let innermost = loops.range(..=pc).rev().find(|&(_, &end)| end >= pc);
            let is_invariant = innermost.is_some_and(|(&start, _)| last_written[divisor] < start);
            if std::mem::replace(&mut has_one[divisor], true) || is_invariant {
                op.cost = Cost::of(Pipe::Multiply, 3)
                    .and(Pipe::Add, 4)
                    .and(Pipe::Integer, op.cost.on(Pipe::Integer) as u8 - 2);
            }
        }
        op.outputs
            .iter()
            .for_each(|&slot| has_one[slot as usize] = false);
    }
}

fn fold_constants(ops: &mut [Op], values: &[Value]) -> Facts {
    let (mut readers, mut writers) = (vec![0; values.len()], vec![0; values.len()]);
    for op in &*ops {
        op.reads().for_each(|slot| readers[slot as usize] += 1);
        op.outputs
            .iter()
            .for_each(|&slot| writers[slot as usize] += 1);
    }
    let literal = |value: &Value| {
        if let &Value::Constant(Constant::Bits(bits)) = value {
            Some(bits)
        } else {
            None
        }
    };
    let mut facts = Facts {
        readers,
        writer: vec![None; values.len()],
        known: values.iter().map(literal).collect(),
    };
    for (pc, op) in ops.iter_mut().enumerate() {
        let known = |index: usize| {
            op.inputs
                .get(index)
                .and_then(|&slot| facts.known[slot as usize])
        };
        if op.cost.on(Pipe::Double) == 1.0 {
            // An instruction has room for only the upper half of a double. Loading one takes two, but some stay in registers.
            op.cost.operand_loads = (0..3)
                .filter_map(known)
                .filter(|&bits| bits as u32 != 0)
                .count() as u8;
        }
        match &mut op.kind {
            Kind::Access(access) if access.action == Action::Atomic(Atomic::Add) => {
                access.is_increment = known(1) == Some(1)
                    && access.element.bytes() == 4
                    && !access.element.is_float();
            }
            Kind::Collective(Collective::Shuffle {
                has_two_register_operands,
                ..
            }) => {
                *has_two_register_operands = known(2).is_none() && known(3).is_none();
            }
            Kind::Access(access) if access.memory == Memory::Constant => {
                let base = op.inputs[0] as usize;
                if matches!(values[base], Value::Constant(_)) {
                    op.cost = Cost::FREE;
                }
            }
            Kind::Compute(function)
                if op.guard.is_none() && writers[op.outputs[0] as usize] == 1 =>
            {
                facts.writer[op.outputs[0] as usize] = Some(pc);
                if let (Some(a), Some(b), Some(c)) = (known(0), known(1), known(2)) {
                    let mut result = [0; _];
                    function(&[a; _], &[b; _], &[c; _], &mut result);
                    (facts.known[op.outputs[0] as usize], op.cost) = (Some(result[0]), Cost::FREE);
                }
            }
            // Where paths meet, a constant has to be in the register that the other path uses.
            Kind::Compute(_)
                if op.algebra == Algebra::Copy && op.cost == Cost::FREE && known(0).is_some() =>
            {
                op.cost = Cost::of(Pipe::Add, 1);
            }
            _ => {}
        }
    }
    facts
}

/// Lets the operation at `pc` absorb one that feeds nothing else.
fn fuse(ops: &mut [Op], pc: usize, facts: &Facts) {
    use Algebra::{
        Add, And, Compare, Extend, FloatAdd, FloatMultiply, Logic, Multiply, ShiftLeft, Subtract,
        WideMultiply,
    };
    let feeder = |slot: Slot| {
        facts.writer[slot as usize].filter(|&at| at < pc && facts.readers[slot as usize] == 1)
    };
    // A wide multiply is made again in each addition that uses it, which is no dearer than the addition alone.
    let wide =
        |&slot: &Slot| facts.writer[slot as usize].filter(|&at| ops[at].algebra == WideMultiply);
    if let (Add { bits: 64 }, Some(at)) = (ops[pc].algebra, ops[pc].inputs.iter().find_map(wide))
        && ops[pc].cost != Cost::FREE
    {
        (ops[at].cost, ops[pc].cost) = (Cost::FREE, Cost::of(Pipe::Multiply, 1));
        ops[pc].cost.saving = Saving::NarrowAddress;
        return;
    }
    for at in ops[pc].inputs.clone().into_iter().filter_map(feeder) {
        if ops[at].cost == Cost::FREE || ops[pc].cost == Cost::FREE {
            continue;
        }
        let has_absorbed = |op: &Op| {
            op.inputs
                .iter()
                .filter_map(|&slot| feeder(slot))
                .any(|at| ops[at].cost.saving == Saving::ThreeInputs)
        };
        match (ops[at].algebra, ops[pc].algebra) {
            (Multiply, Add { .. }) => (ops[at].cost, ops[pc].cost) = (Cost::FREE, ops[at].cost),
            (FloatMultiply, FloatAdd) | (Extend, Multiply | ShiftLeft | Add { .. }) => {
                ops[at].cost = Cost::FREE
            }
            // A comparison can combine its result with another predicate.
            (Compare { .. }, And | Logic) => ops[pc].cost = Cost::FREE,
            (ShiftLeft | Add { .. } | Subtract, Add { .. } | Subtract)
            | (And | Logic, And | Logic)
                if !has_absorbed(&ops[at]) =>
            {
                ops[at].cost.saving = Saving::ThreeInputs;
            }
            _ => continue,
        }
        return;
    }
}

/// Neighbouring words that are loaded, or stored, from one aligned base become one wide access.
fn merge_shared_accesses(ops: &mut [Op], block: Range<usize>, low_bits: &[LowBits]) {
    // For each base, its accesses since the last operation that they cannot move across.
    let mut open: HashMap<Slot, Vec<usize>> = HashMap::new();
    let (mut groups, mut open_action) = (Vec::new(), Action::Load);
    for pc in block {
        let op = &ops[pc];
        let shared = op
            .access()
            .filter(|access| matches!(access.memory, Memory::Shared | Memory::Generic));
        let is_fence = matches!(
            op.kind,
            Kind::Barrier(_) | Kind::Fence | Kind::Branch(_) | Kind::AwaitCopies(_)
        );
        if is_fence || shared.is_some_and(|access| access.action != open_action) {
            groups.extend(std::mem::take(&mut open).into_values());
        }
        if let Some(access) = shared {
            open_action = access.action;
            let is_plain =
                matches!(access.action, Action::Load | Action::Store) && !access.is_volatile;
            if is_plain
                && access.memory == Memory::Shared
                && access.machine_bytes >= 4
                && op.guard.is_none()
            {
                open.entry(op.inputs[0]).or_default().push(pc);
            }
        }
        groups.extend(op.outputs.iter().filter_map(|slot| open.remove(slot)));
    }
    // Groups share no operation, so their order does not matter.
    for group in groups {
        let base = low_bits[ops[group[0]].inputs[0] as usize];
        [4, 8]
            .into_iter()
            .for_each(|bytes| merge_pairs(ops, &group, base, bytes));
    }
}

fn merge_pairs(ops: &mut [Op], group: &[usize], base: LowBits, bytes: u32) {
    let offset = |pc: usize| {
        ops[pc]
            .access()
            .filter(|access| access.machine_bytes == bytes)
            .map(|access| access.offset)
    };
    let by_offset: HashMap<i64, usize> = group
        .iter()
        .filter_map(|&pc| Some((offset(pc)?, pc)))
        .collect();
    for (&offset, &low) in by_offset
        .iter()
        .filter(|&(&offset, _)| base.aligns(offset, 2 * bytes))
    {
        let Some(&high) = by_offset.get(&(offset.wrapping_add(bytes.into()))) else {
            continue;
        };
        ops[high].cost = Cost::FREE;
        for (pc, machine_bytes) in [(low, 2 * bytes), (high, 0)] {
            if let Some(access) = ops[pc].access_mut() {
                access.machine_bytes = machine_bytes;
            }
        }
    }
}
