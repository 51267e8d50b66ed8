//! Packs virtual registers into few rows, and estimates how many registers the assembler would use.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::flow::{basic_blocks, loops};
use super::{Algebra, Constant, Kind, Op, Slot, Special, Value};

/// What compiled kernels hold beyond their live values: the stack pointer, and room to schedule in.
const SPARE_REGISTERS: u32 = 6;

pub struct Allocation {
    pub constants: Vec<Constant>,
    pub specials: Vec<Special>,
    pub warp_slots: usize,
    pub estimated_registers: u32,
}

/// From a value's first mention to its last.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
    /// It is set before it is read, and dies in the same basic block.
    is_brief: bool,
    /// It is only ever a copy of a constant, which machine instructions take as an operand.
    is_constant: bool,
}

pub fn allocate(ops: &mut [Op], values: &[Value]) -> Allocation {
    let lives = lives(ops, values);
    let (mut constants, mut specials, mut slots) = (Vec::new(), Vec::new(), vec![0; values.len()]);
    for (value, slot) in values.iter().zip(&mut slots) {
        if let &Value::Constant(constant) = value {
            *slot = constants.len();
            constants.push(constant);
        }
    }
    for (value, slot) in values.iter().zip(&mut slots) {
        if let &Value::Special(special) = value {
            *slot = constants.len() + specials.len();
            specials.push(special);
        }
    }
    let mut end = constants.len() + specials.len();
    let mut taken = BinaryHeap::new();
    for (first, last, value) in safe_spans(ops, &lives) {
        slots[value] = match taken.peek() {
            Some(&Reverse((until, slot))) if until < first => {
                taken.pop();
                slot
            }
            _ => {
                end += 1;
                end - 1
            }
        };
        taken.push(Reverse((last, slots[value])));
    }
    let estimated_registers = SPARE_REGISTERS + most_live_words(ops, values, &lives);
    for op in ops {
        let guard = op.guard.as_mut().map(|guard| &mut guard.slot);
        let branch = if let Kind::Branch(branch) = &mut op.kind {
            Some(branch)
        } else {
            None
        };
        let counted = branch
            .into_iter()
            .flat_map(|branch| branch.counted_loop.iter_mut().chain(&mut branch.unrolled));
        let counted = counted
            .flat_map(|counted| [&mut counted.counter, &mut counted.step, &mut counted.bound]);
        for slot in op
            .inputs
            .iter_mut()
            .chain(&mut op.outputs)
            .chain(guard)
            .chain(counted)
        {
            *slot = slots[*slot as usize] as Slot;
        }
    }
    Allocation {
        warp_slots: end - constants.len(),
        constants,
        specials,
        estimated_registers,
    }
}

fn lives(ops: &[Op], values: &[Value]) -> Vec<Option<Life>> {
    let mut lives: Vec<Option<Life>> = vec![None; values.len()];
    for block in basic_blocks(ops) {
        for pc in block.clone() {
            let op = &ops[pc];
            let is_constant = op.algebra == Algebra::Copy
                && op.reads().all(|slot| match lives[slot as usize] {
                    Some(life) => life.is_constant,
                    None => matches!(values[slot as usize], Value::Constant(_)),
                });
            for (slot, is_written) in op
                .reads()
                .map(|slot| (slot, false))
                .chain(op.outputs.iter().map(|&slot| (slot, true)))
            {
                match &mut lives[slot as usize] {
                    _ if !matches!(values[slot as usize], Value::Register { .. }) => {}
                    Some(life) => {
                        life.last = pc;
                        life.is_brief &= life.first >= block.start;
                        life.is_constant &= !is_written;
                    }
                    unseen => {
                        let is_brief = is_written && op.guard.is_none();
                        *unseen = Some(Life {
                            first: pc,
                            last: pc,
                            is_brief,
                            is_constant,
                        });
                    }
                }
            }
        }
    }
    lives
}

/// Each register's first and last operation, widened to whole loops unless it is brief, and its index; in order.
fn safe_spans(ops: &[Op], lives: &[Option<Life>]) -> Vec<(usize, usize, usize)> {
    let mut outermost: Vec<(usize, usize)> = Vec::new();
    for (start, end) in loops(ops) {
        match outermost.last_mut() {
            Some((_, last_end)) if start <= *last_end => *last_end = end.max(*last_end),
            _ => outermost.push((start, end)),
        }
    }
    let around = |pc: usize| {
        let next = outermost.get(outermost.partition_point(|&(_, end)| end < pc));
        next.copied()
            .filter(|&(start, _)| start <= pc)
            .unwrap_or((pc, pc))
    };
    let span = |life: Life| {
        if life.is_brief {
            (life.first, life.last)
        } else {
            (around(life.first).0, around(life.last).1)
        }
    };
    let mut spans: Vec<_> = lives
        .iter()
        .enumerate()
        .filter_map(|(value, life)| life.map(span).map(|(a, b)| (a, b, value)))
        .collect();
    spans.sort_unstable();
    spans
}

fn most_live_words(ops: &[Op], values: &[Value], lives: &[Option<Life>]) -> u32 {
    let loops = loops(ops);
    let mut changes = vec![0i64; ops.len() + 1];
    for (value, life) in values.iter().zip(lives) {
        let (
            &Value::Register { words },
            Some(
                life @ Life {
                    is_constant: false, ..
                },
            ),
        ) = (value, life)
        else {
            continue;
        };
        let entered_later = loops.range(life.first + 1..life.last.max(life.first) + 1);
        changes[life.first] += i64::from(words);
        changes[entered_later.fold(life.last, |last, (_, &end)| last.max(end))] -= i64::from(words);
    }
    let (_, most) = changes.into_iter().fold((0, 0), |(live, most), change| {
        (live + change, most.max(live + change))
    });
    most as u32
}
