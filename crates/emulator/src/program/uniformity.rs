//! Finds the operations whose operands are the same in every thread of a block.
//!
//! Only the flow of data is followed, so a value that diverged branches set to different constants passes too.

use super::{Action, Collective, Kind, Memory, Op, Special, Value};

pub fn mark(ops: &mut [Op], values: &[Value]) {
    let mut readers = vec![Vec::new(); values.len()];
    for (pc, op) in ops.iter().enumerate() {
        op.reads().for_each(|slot| readers[slot as usize].push(pc));
    }
    let varies = |value: &Value| matches!(value, Value::Special(special) if !matches!(special, Special::Block(_) | Special::Sm));
    let mut pending: Vec<_> = (0..ops.len())
        .filter(|&pc| varies_by_itself(&ops[pc]))
        .collect();
    for (_, readers) in values
        .iter()
        .zip(&mut readers)
        .filter(|(value, _)| varies(value))
    {
        pending.append(readers);
    }
    let mut is_varying: Vec<_> = values.iter().map(varies).collect();
    ops.iter_mut().for_each(|op| op.is_uniform = true);
    while let Some(pc) = pending.pop() {
        ops[pc].is_uniform = false;
        for &slot in &ops[pc].outputs {
            is_varying[slot as usize] = true;
            pending.append(&mut readers[slot as usize]);
        }
    }
    for op in ops {
        if let Kind::Access(access) = &mut op.kind {
            access.has_uniform_address = !is_varying[op.inputs[0] as usize];
        }
    }
}

fn varies_by_itself(op: &Op) -> bool {
    match &op.kind {
        Kind::Access(access) => {
            matches!(access.action, Action::Atomic(_)) || access.memory == Memory::Local
        }
        Kind::Collective(collective) => !matches!(collective, Collective::Converge),
        Kind::ActiveMask | Kind::ReadClock { .. } => true,
        _ => false,
    }
}
