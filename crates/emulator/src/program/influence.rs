//! Finds the values that decide branches and addresses, which are what a sample must get right.

use super::{Access, Action, Kind, Memory, Op, Slot};

pub struct Influence {
    pub polls: bool,
    pub blocks_interact: bool,
}

/// Marks the operations that steer.
pub fn trace(ops: &mut [Op], values: usize) -> Influence {
    let decides_branch = sources(ops, values, branch_conditions(ops));
    let steers = sources(ops, values, branch_conditions(ops).chain(addresses(ops)));
    let mut influence = Influence {
        polls: false,
        blocks_interact: false,
    };
    for (pc, op) in ops.iter_mut().enumerate() {
        op.steers = steers[pc];
        let Some(access) = op.access() else { continue };
        if decides_branch[pc] && (access.is_volatile || matches!(access.action, Action::Atomic(_)))
        {
            influence.polls = true;
            influence.blocks_interact |= matches!(access.memory, Memory::Global | Memory::Generic);
        }
    }
    influence
}

/// The guards of everything but arithmetic.
pub fn branch_conditions(ops: &[Op]) -> impl Iterator<Item = Slot> {
    ops.iter()
        .filter(|op| !matches!(op.kind, Kind::Compute(_)))
        .filter_map(|op| Some(op.guard?.slot))
}

/// Also the numbers of barriers and the masks of collectives, which address threads.
pub fn addresses(ops: &[Op]) -> impl Iterator<Item = Slot> {
    let count = |op: &Op| match &op.kind {
        Kind::Access(Access {
            action: Action::CopyToShared { .. },
            ..
        }) => 3,
        Kind::Barrier(_) => 2,
        Kind::Access(_) | Kind::Collective(_) => 1,
        _ => 0,
    };
    ops.iter()
        .flat_map(move |op| op.inputs.iter().copied().take(count(op)))
}

/// For each operation, whether its result can flow into one of `sinks`. Shared and local memory are one value each.
pub fn sources(ops: &[Op], values: usize, sinks: impl Iterator<Item = Slot>) -> Vec<bool> {
    let (shared, local) = (values, values + 1);
    let cells = |memory| match memory {
        Memory::Shared => shared..local,
        Memory::Local => local..local + 1,
        Memory::Generic => shared..local + 1,
        Memory::Global | Memory::Constant => 0..0,
    };
    let mut writers = vec![Vec::new(); values + 2];
    for (pc, op) in ops.iter().enumerate() {
        let stored = op.access().map_or(0..0, |access| match access.action {
            Action::Load => 0..0,
            Action::CopyToShared { .. } => cells(Memory::Shared),
            _ => cells(access.memory),
        });
        op.outputs
            .iter()
            .map(|&slot| slot as usize)
            .chain(stored)
            .for_each(|value| writers[value].push(pc));
    }
    let mut is_source = vec![false; ops.len()];
    let mut pending: Vec<_> = sinks.map(|slot| slot as usize).collect();
    while let Some(value) = pending.pop() {
        for pc in std::mem::take(&mut writers[value]) {
            is_source[pc] = true;
            pending.extend(ops[pc].reads().map(|slot| slot as usize));
            pending.extend(
                ops[pc]
                    .access()
                    .filter(|access| access.action != Action::Store)
                    .map_or(0..0, |a| cells(a.memory)),
            );
        }
    }
    is_source
}
