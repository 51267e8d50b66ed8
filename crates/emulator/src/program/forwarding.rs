//! Finds the accesses that the assembler replaces by registers.

use super::flow::{basic_blocks, loops};
use super::{Action, Cost, Kind, Memory, Op, Pipe, Slot};

pub fn forward(ops: &mut [Op], known: &[Option<u64>]) {
    promote_local_arrays(ops, known);
    for block in basic_blocks(ops) {
        // The address and the size of the latest store to shared memory.
        let mut stored = None;
        for op in &mut ops[block] {
            let place = op
                .access()
                .map(|access| (op.inputs[0], access.offset, access.bytes));
            let is_plain = op.guard.is_none()
                && op
                    .access()
                    .is_some_and(|a| a.memory == Memory::Shared && !a.is_volatile);
            match op.access().map(|access| access.action) {
                Some(Action::Load) if is_plain && stored == place => drop_access(op, Cost::FREE),
                Some(Action::Load) => {}
                Some(Action::Store) if is_plain => stored = place,
                _ if !matches!(op.kind, Kind::Compute(_)) => stored = None,
                _ => {}
            }
            stored = stored.filter(|(base, ..)| !op.outputs.contains(base));
        }
    }
}

fn drop_access(op: &mut Op, cost: Cost) {
    op.cost = cost;
    if let Some(access) = op.access_mut() {
        access.machine_bytes = 0;
    }
}

/// If every local address is one of a few constants, the array lives in registers, and a test picks the one.
fn promote_local_arrays(ops: &mut [Op], known: &[Option<u64>]) {
    let mut choices = vec![Some(0u8); known.len()];
    let (loops, mut loop_end) = (loops(ops), 0);
    for (pc, op) in ops.iter().enumerate() {
        loop_end = loops
            .get(&pc)
            .map_or(loop_end, |&end| loop_end.max(end + 1));
        let of = |slot: &Slot| {
            known[*slot as usize]
                .map(|_| 1)
                .or(choices[*slot as usize].filter(|&count| count > 0))
        };
        let most = op
            .inputs
            .iter()
            .try_fold(1, |most: u8, slot| Some(most.max(of(slot)?)));
        let more = most.filter(|_| matches!(op.kind, Kind::Compute(_)) && pc >= loop_end);
        for &slot in &op.outputs {
            let count = &mut choices[slot as usize];
            *count = count
                .zip(more)
                .map(|(count, more)| count.saturating_add(more));
        }
    }
    let choices = |slot: Slot| {
        known[slot as usize]
            .map(|_| 0)
            .or(choices[slot as usize].filter(|&count| count > 0))
    };
    let is_in = |op: &Op, memory| {
        op.access()
            .is_some_and(|access| access.memory == memory && access.machine_bytes > 0)
    };
    if ops.iter().any(|op| {
        is_in(op, Memory::Generic) || (is_in(op, Memory::Local) && choices(op.inputs[0]).is_none())
    }) {
        return;
    }
    for op in ops.iter_mut().filter(|op| is_in(op, Memory::Local)) {
        let tests = choices(op.inputs[0]).unwrap_or(0);
        let moves = u8::from(
            op.access()
                .is_some_and(|access| access.action == Action::Store),
        );
        drop_access(
            op,
            Cost::of(Pipe::Integer, tests).and(Pipe::Add, tests.max(moves)),
        );
    }
}
