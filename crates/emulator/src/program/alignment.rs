//! Finds what the assembler knows about the low bits of each value, which decides whether it can
//! widen an access.

use crate::ir::{Constant, Op, OpClass, Value};

/// The widest access has 16 bytes, so no more bits than these matter.
const MAX_BITS: u32 = 4;
/// An operation comes after those that compute its inputs, except around loops, so the analysis converges in
/// few passes.
const MAX_PASSES: usize = 16;

/// The lowest `count` bits of a value are known to be those of `value`.
#[derive(Clone, Copy, PartialEq)]
pub struct LowBits {
    count: u32,
    value: u64,
}

impl LowBits {
    const UNKNOWN: Self = Self { count: 0, value: 0 };

    fn new(count: u32, value: u64) -> Self {
        let count = count.min(MAX_BITS);
        Self {
            count,
            value: value & ((1 << count) - 1),
        }
    }

    fn exactly(value: u64) -> Self {
        Self::new(MAX_BITS, value)
    }

    /// Whether the value plus `offset` is certainly a multiple of `bytes`, which is a power of two.
    pub fn is_aligned(self, offset: i64, bytes: u32) -> bool {
        let knows_enough = 1 << self.count >= bytes;
        knows_enough
            && self
                .value
                .wrapping_add_signed(offset)
                .is_multiple_of(bytes.into())
    }

    fn trailing_zeros(self) -> u32 {
        self.value.trailing_zeros().min(self.count)
    }

    fn plus(self, other: Self) -> Self {
        Self::new(self.count.min(other.count), self.value + other.value)
    }

    fn minus(self, other: Self) -> Self {
        Self::new(
            self.count.min(other.count),
            self.value.wrapping_sub(other.value),
        )
    }

    fn times(self, other: Self) -> Self {
        let count = u32::min(
            self.count + other.trailing_zeros(),
            other.count + self.trailing_zeros(),
        );
        Self::new(count, self.value * other.value)
    }

    fn and(self, other: Self) -> Self {
        let known_in_both = self.count.min(other.count);
        let zero_in_either = self.trailing_zeros().max(other.trailing_zeros());
        Self::new(known_in_both.max(zero_in_either), self.value & other.value)
    }

    /// What is known about a value that may be either of the two.
    fn merge(self, other: Self) -> Self {
        let agreeing = (self.value ^ other.value).trailing_zeros();
        Self::new(self.count.min(other.count).min(agreeing), self.value)
    }
}

/// The low bits of each value, if `ops` were the only operations to write it. `known` holds the
/// values that the assembler knows in full.
pub fn low_bits<'a>(
    ops: impl Iterator<Item = &'a Op> + Clone,
    values: &[Value],
    known: &[Option<u64>],
) -> Vec<LowBits> {
    // A register is `None` until an operation writes it.
    let mut found: Vec<Option<LowBits>> = values
        .iter()
        .zip(known)
        .map(|(&value, &known)| initial_bits(value, known))
        .collect();

    for _ in 0..MAX_PASSES {
        let mut has_changed = false;
        for op in ops.clone() {
            let result = result_bits(op, &found, known);
            for &slot in &op.outputs {
                let slot = slot as usize;
                if known[slot].is_some() {
                    continue;
                }
                let merged = found[slot].map_or(result, |before| before.merge(result));
                has_changed |= found[slot] != Some(merged);
                found[slot] = Some(merged);
            }
        }
        if !has_changed {
            return found
                .into_iter()
                .map(|bits| bits.unwrap_or(LowBits::UNKNOWN))
                .collect();
        }
    }
    vec![LowBits::UNKNOWN; values.len()]
}

fn initial_bits(value: Value, known: Option<u64>) -> Option<LowBits> {
    if let Some(bits) = known {
        return Some(LowBits::exactly(bits));
    }
    match value {
        Value::Constant(Constant::DynamicSharedAddress) => Some(LowBits::exactly(0)),
        Value::Register { .. } => None,
        _ => Some(LowBits::UNKNOWN),
    }
}

fn result_bits(op: &Op, found: &[Option<LowBits>], known: &[Option<u64>]) -> LowBits {
    let [a, b, c] = [0, 1, 2].map(|index| {
        let bits = op.inputs.get(index).and_then(|&slot| found[slot as usize]);
        bits.unwrap_or(LowBits::UNKNOWN)
    });
    match op.class {
        OpClass::Copy | OpClass::Extend => a,
        OpClass::Add { .. } => a.plus(b),
        OpClass::Subtract => a.minus(b),
        OpClass::Multiply | OpClass::WideMultiply => a.times(b),
        OpClass::MultiplyAdd => a.times(b).plus(c),
        OpClass::ShiftLeft => match known[op.inputs[1] as usize] {
            Some(shift) => a.times(LowBits::exactly(1 << shift.min(MAX_BITS.into()))),
            None => LowBits::new(a.trailing_zeros(), 0),
        },
        OpClass::And => a.and(b),
        _ => LowBits::UNKNOWN,
    }
}
