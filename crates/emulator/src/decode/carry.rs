//! Decodes the extended-precision instructions, which read or write the carry flag.

use warpfleet_ptx::{Instruction, Type};

use super::emit::Formula;
use super::integer::{on_integer_pipe, shifted_product};
use super::modifiers::first_type;
use super::{CARRY, Decoded, Decoder, UNSUPPORTED_FORM};
use crate::ir::{Cost, Pipe, ZERO};
use crate::lanes::{binary, integer_value, ternary};

/// Adds or subtracts unsigned numbers of `bits` bits, with a carry or a borrow.
#[derive(Clone, Copy)]
struct Adder {
    bits: u32,
    subtracts: bool,
}

impl Adder {
    #[inline]
    fn exact(self, a: u64, b: u64, carry: bool) -> i128 {
        let mask = u64::MAX >> (64 - self.bits);
        let first = i128::from(a & mask);
        let second = i128::from(b & mask) + i128::from(carry);
        if self.subtracts {
            first - second
        } else {
            first + second
        }
    }

    #[inline]
    fn carries_out(self, a: u64, b: u64, carry: bool) -> bool {
        self.exact(a, b, carry) >> self.bits != 0
    }
}

impl Decoder<'_> {
    pub(super) fn decode_with_carry(&mut self, instruction: &Instruction) -> Decoded {
        let opcode = instruction.opcode();
        let element = first_type(instruction)?;
        if element.is_float() {
            return Err(UNSUPPORTED_FORM);
        }
        let (output, operands) = instruction.operands.split_first().ok_or(UNSUPPORTED_FORM)?;
        let output = self.output(output)?;
        let operands = self.inputs(operands, element)?;

        let bits = 8 * element.bytes().min(8);
        let carry_in = if opcode.ends_with('c') { CARRY } else { ZERO };
        let inputs = match (opcode, &operands[..]) {
            ("add" | "addc" | "sub" | "subc", &[a, b]) => [a, b, carry_in],
            ("mad" | "madc", &[a, b, addend]) => {
                let shift = if instruction.has("hi") { bits } else { 0 };
                let product = self.temporary(product(element, shift), &[a, b]);
                [product, addend, carry_in]
            }
            _ => return Err(UNSUPPORTED_FORM),
        };

        let adder = Adder {
            bits,
            subtracts: opcode.starts_with("sub"),
        };
        let cost = if opcode.starts_with("mad") {
            Cost::of(Pipe::Multiply, 1)
        } else {
            on_integer_pipe(element)
        };
        // The sum goes into a temporary first, because the output register may also be an input, whose old
        // value is still needed to compute the carry.
        let add = ternary(move |a, b, carry| adder.exact(a, b, carry) as u64);
        let sum = self.temporary(Formula::new(add, cost), &inputs);
        if instruction.has("cc") {
            let carry_out = ternary(move |a, b, carry| adder.carries_out(a, b, carry));
            self.compute(Formula::free(carry_out), CARRY, &inputs);
        }
        self.compute(Formula::copy(), output, &[sum]);
        Ok(())
    }
}

fn product(element: Type, shift: u32) -> Formula {
    Formula::free(binary(move |a, b| {
        shifted_product(integer_value(a, element), integer_value(b, element), shift) as u64
    }))
}
