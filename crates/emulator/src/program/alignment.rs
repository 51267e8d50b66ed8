//! What the assembler knows of the low bits of values, which decides whether it can widen an access.

use super::{Algebra, Constant, Op, Value};

/// As many as the widest access needs.
const MOST_BITS: u32 = 4;

/// The lowest `count` bits of a value are those of `value`.
#[derive(Clone, Copy, PartialEq)]
pub struct LowBits {
    count: u32,
    value: u64,
}

impl LowBits {
    const UNKNOWN: Self = Self { count: 0, value: 0 };

    fn new(count: u32, value: u64) -> Self {
        let count = count.min(MOST_BITS);
        Self {
            count,
            value: value & ((1 << count) - 1),
        }
    }

    /// Whether the value plus `offset` is certainly a multiple of `bytes`, a power of two.
    pub fn aligns(self, offset: i64, bytes: u32) -> bool {
        1 << self.count >= bytes
            && self
                .value
                .wrapping_add_signed(offset)
                .is_multiple_of(bytes.into())
    }

    fn zeros(self) -> u32 {
        self.value.trailing_zeros().min(self.count)
    }

    fn with(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self::new(
            self.count.min(other.count),
            operation(self.value, other.value),
        )
    }

    fn times(self, other: Self) -> Self {
        Self::new(
            (self.count + other.zeros()).min(other.count + self.zeros()),
            self.value * other.value,
        )
    }

    fn and(self, other: Self) -> Self {
        Self::new(
            self.count
                .min(other.count)
                .max(self.zeros())
                .max(other.zeros()),
            self.value & other.value,
        )
    }

    /// Of a value that is one of the two.
    fn either(self, other: Self) -> Self {
        Self::new(
            self.count
                .min(other.count)
                .min((self.value ^ other.value).trailing_zeros()),
            self.value,
        )
    }
}

/// For each value, as `ops` alone would set it. `known` has the values that the assembler knows in full.
pub fn low_bits<'a>(
    ops: impl Iterator<Item = &'a Op> + Clone,
    values: &[Value],
    known: &[Option<u64>],
) -> Vec<LowBits> {
    let at_first = |(value, known): (&Value, &Option<u64>)| match (value, known) {
        (_, &Some(bits)) => Some(LowBits::new(MOST_BITS, bits)),
        (Value::Constant(Constant::DynamicSharedAddress), _) => Some(LowBits::new(MOST_BITS, 0)),
        (Value::Register { .. }, _) => None,
        _ => Some(LowBits::UNKNOWN),
    };
    let mut found: Vec<_> = values.iter().zip(known).map(at_first).collect();
    // Operations follow their inputs except around loops, so few passes are needed.
    for _ in 0..16 {
        let mut has_changed = false;
        for op in ops.clone() {
            let input = |index: usize| {
                op.inputs
                    .get(index)
                    .and_then(|&slot| found[slot as usize])
                    .unwrap_or(LowBits::UNKNOWN)
            };
            let result = match op.algebra {
                Algebra::Copy | Algebra::Extend => input(0),
                Algebra::Add { .. } => input(0).with(input(1), u64::wrapping_add),
                Algebra::Subtract => input(0).with(input(1), u64::wrapping_sub),
                Algebra::Multiply | Algebra::WideMultiply => input(0).times(input(1)),
                Algebra::MultiplyAdd => input(0).times(input(1)).with(input(2), u64::wrapping_add),
                Algebra::ShiftLeft => match known[op.inputs[1] as usize] {
                    Some(by) => {
                        input(0).times(LowBits::new(MOST_BITS, 1 << by.min(MOST_BITS.into())))
                    }
                    None => LowBits::new(input(0).zeros(), 0),
                },
                Algebra::And => input(0).and(input(1)),
                _ => LowBits::UNKNOWN,
            };
            for &slot in op
                .outputs
                .iter()
                .filter(|&&slot| known[slot as usize].is_none())
            {
                let before = found[slot as usize];
                found[slot as usize] = Some(before.map_or(result, |before| before.either(result)));
                has_changed |= found[slot as usize] != before;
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
