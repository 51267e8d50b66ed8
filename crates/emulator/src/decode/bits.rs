//! Logic, shifts and bit fields.

use warpfleet_ptx::{Instruction, Operand, Type};

use super::integer::{for_integer, simple};
use super::{Decoded, Decoder, Formula, THIS_FORM, has_only, types};
use crate::lanes::{binary, ternary, unary};
use crate::program::{Algebra, Cost, Pipe};

/// The lowest `count` bits.
fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

pub fn formula(instruction: &Instruction, element: Type) -> Option<Formula> {
    if !has_only(instruction, "l r wrap clamp shiftamt") {
        return None;
    }
    let plain = |function| Formula::new(function, simple(element));
    let counting = |function| {
        Formula::new(
            function,
            Cost::of(Pipe::Special, element.bytes().div_ceil(4) as u8),
        )
    };
    let wraps = instruction.has("wrap");
    let amount = move |bits: u32| if wraps { bits % 32 } else { bits.min(32) };
    Some(match instruction.opcode() {
        "and" => plain(binary(|a: u64, b: u64| a & b)).being(Algebra::And),
        "or" => plain(binary(|a: u64, b: u64| a | b)).being(Algebra::Logic),
        "xor" => plain(binary(|a: u64, b: u64| a ^ b)).being(Algebra::Logic),
        "not" if element == Type::Pred => Formula::free(unary(|a: bool| !a)),
        "not" => plain(unary(|a: u64| !a)).being(Algebra::Logic),
        "shl" if element.bytes() <= 4 => {
            Formula::new(binary(u64::unbounded_shl), Cost::of(Pipe::Add, 1))
                .being(Algebra::ShiftLeft)
        }
        "shl" => plain(binary(u64::unbounded_shl)).being(Algebra::ShiftLeft),
        "shf" if instruction.has("l") => plain(ternary(move |low: u32, high: u64, by| {
            (high << 32 | u64::from(low)) << amount(by) >> 32
        })),
        "shf" => plain(ternary(move |low: u32, high: u64, by| {
            (high << 32 | u64::from(low)) >> amount(by)
        })),
        "bmsk" => plain(binary(move |at, count| ones(amount(count)) << amount(at))),
        "prmt" => plain(ternary(permute)),
        opcode => for_integer!(element, T, {
            match opcode {
                "shr" => plain(binary(T::unbounded_shr)),
                "cnot" => plain(unary(|a: T| a == 0)),
                "popc" => counting(unary(T::count_ones)),
                "clz" => counting(unary(T::leading_zeros)),
                "brev" => counting(unary(T::reverse_bits)),
                "bfind" => {
                    let gives_shift = instruction.has("shiftamt");
                    counting(unary(move |a: T| {
                        match (if i128::from(a) < 0 { !a } else { a }).leading_zeros() {
                            T::BITS => u32::MAX,
                            zeros if gives_shift => zeros,
                            zeros => T::BITS - 1 - zeros,
                        }
                    }))
                }
                "bfe" => plain(ternary(|a: T, at: u32, count: u32| {
                    let unused = T::BITS.saturating_sub(count & 0xff);
                    a.unbounded_shr(at & 0xff)
                        .unbounded_shl(unused)
                        .unbounded_shr(unused)
                })),
                "szext" => plain(binary(move |a: T, n| {
                    a.unbounded_shl(32 - amount(n))
                        .unbounded_shr(32 - amount(n))
                })),
                _ => return None,
            }
        })?,
    })
}

/// Each nibble of `selectors` picks one of eight bytes, or with its top bit that byte's sign.
fn permute(low: u32, high: u64, selectors: u32) -> u32 {
    let bytes = (high << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes(std::array::from_fn(|index| {
        let selector = selectors as usize >> (4 * index);
        if selector & 8 == 0 {
            bytes[selector & 7]
        } else {
            (bytes[selector & 7] as i8 >> 7) as u8
        }
    }))
}

impl Decoder<'_> {
    /// `bfi` and `lop3`, which have one input more than an operation can take.
    pub(super) fn four_inputs(&mut self, instruction: &Instruction) -> Decoded {
        let element = types(instruction).next().ok_or(THIS_FORM)?;
        let [output, a, b, c, last] = &instruction.operands[..] else {
            return Err(THIS_FORM);
        };
        let (a, b, mut c) = (
            self.input(a, element)?,
            self.input(b, element)?,
            self.input(c, element)?,
        );
        let function = match (instruction.opcode(), last) {
            ("lop3", &Operand::Integer(table)) => ternary(move |a: u32, b: u32, c: u32| {
                let pick =
                    |value: u32, row: u32, bit: u32| if row & bit == 0 { !value } else { value };
                let rows = (0..8).filter(|row| table >> row & 1 == 1);
                rows.fold(0, |result, row| {
                    result | pick(a, row, 4) & pick(b, row, 2) & pick(c, row, 1)
                })
            }),
            ("bfi", count) => {
                let inputs = [c, self.input(count, element)?];
                c = self.temporary(
                    Formula::free(binary(|at: u32, n: u32| at & 0xff | (n & 0xff) << 8)),
                    &inputs,
                );
                ternary(|field: u64, base: u64, place: u32| {
                    let mask = ones(place >> 8).unbounded_shl(place & 0xff);
                    base & !mask | field.unbounded_shl(place & 0xff) & mask
                })
            }
            _ => return Err(THIS_FORM),
        };
        let output = self.output(output)?;
        self.compute(Formula::new(function, simple(element)), output, &[a, b, c]);
        Ok(())
    }
}
