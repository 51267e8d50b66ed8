//! Integer arithmetic, with and without carries.

use warpfleet_ptx::{Instruction, Type};

use super::packed::field;
use super::{CARRY, Decoded, Decoder, Formula, THIS_FORM, has_only, types};
use crate::lanes::{binary, extend, ternary, unary};
use crate::program::Pipe::{Add, Convert, Integer, Multiply, Special};
use crate::program::{Algebra, Cost, ZERO};

/// Evaluates `$body` with `$T` as the Rust type of `$element`.
macro_rules! for_integer {
    ($element:expr, $T:ident, $body:expr) => {
        for_integer!($element, $T, $body,
            U16 | B16 => u16, S16 => i16, U32 | B32 => u32, S32 => i32, U64 | B64 => u64, S64 => i64)
    };
    ($element:expr, $T:ident, $body:expr, $($($variant:ident)|+ => $integer:ty),*) => {
        match $element {
            $($(warpfleet_ptx::Type::$variant)|+ => {
                type $T = $integer;
                Some($body)
            })*
            _ => None,
        }
    };
}
pub(super) use for_integer;

/// Machine registers have 32 bits, so a 64-bit operation takes two instructions.
pub fn simple(element: Type) -> Cost {
    Cost::of(Integer, element.bytes().div_ceil(4) as u8)
}

fn high_half(a: i128, b: i128, bits: u32) -> i128 {
    a.wrapping_mul(b) >> bits
}

pub fn formula(instruction: &Instruction, element: Type) -> Option<Formula> {
    if !has_only(instruction, "lo hi wide sat relu") {
        return None;
    }
    let (bits, opcode) = (8 * element.bytes(), instruction.opcode());
    let plain = |function| Formula::new(function, simple(element));
    // Only the integer pipe can give a carry.
    let adding =
        |function| Formula::new(function, Cost::of(Add, 1).and(Integer, (bits == 64).into()));
    if instruction.has("sat") || instruction.has("relu") {
        return match (opcode, element) {
            ("min", Type::S32) => Some(plain(binary(|a: i32, b: i32| a.min(b).max(0)))),
            ("max", Type::S32) => Some(plain(binary(|a: i32, b: i32| a.max(b).max(0)))),
            ("add", Type::S32) => Some(plain(binary(i32::saturating_add))),
            ("sub", Type::S32) => Some(plain(binary(i32::saturating_sub))),
            _ => None,
        };
    }
    // No GPU divides integers: the assembler refines a reciprocal.
    let division = match bits {
        64 => Cost::of(Multiply, 24)
            .and(Integer, 30)
            .and(Convert, 2)
            .and(Special, 1),
        _ => {
            let signs = if element.is_signed() { 5 } else { 0 };
            Cost::of(Multiply, 5)
                .and(Integer, 4 + signs)
                .and(Add, 5)
                .and(Convert, 2)
                .and(Special, 1)
        }
    };
    for_integer!(element, T, {
        match opcode {
            "add" => adding(binary(T::wrapping_add)).being(Algebra::Add { bits }),
            "sub" => adding(binary(T::wrapping_sub)).being(Algebra::Subtract),
            "neg" => adding(unary(T::wrapping_neg)),
            "abs" => plain(unary(|a: T| a.abs_diff(0))),
            "min" => plain(binary(T::min)),
            "max" => plain(binary(T::max)),
            "sad" => plain(ternary(|a: T, b: T, c: T| {
                (a.abs_diff(b) as T).wrapping_add(c)
            })),
            "div" => Formula::new(
                binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_div(b) }),
                division,
            )
            .being(Algebra::Divide { bits }),
            "rem" => Formula::new(
                binary(|a: T, b: T| if b == 0 { !0 } else { a.wrapping_rem(b) }),
                division,
            )
            .being(Algebra::Divide { bits }),
            "mul" | "mad" if instruction.has("wide") && bits < 64 => {
                let function = ternary(|a: T, b: T, c: i64| {
                    (i128::from(a).wrapping_mul(b.into()) as i64).wrapping_add(c)
                });
                let algebra = if opcode == "mul" {
                    Algebra::WideMultiply
                } else {
                    Algebra::MultiplyAdd
                };
                Formula::new(function, Cost::of(Multiply, 1)).being(algebra)
            }
            "mul" | "mad" if instruction.has("hi") => Formula::new(
                ternary(|a: T, b: T, c: T| {
                    (high_half(a.into(), b.into(), T::BITS) as T).wrapping_add(c)
                }),
                if bits == 64 {
                    Cost::of(Multiply, 4).and(Integer, 3)
                } else {
                    Cost::of(Multiply, 1)
                },
            ),
            "mul" | "mad" => Formula::new(
                ternary(|a: T, b: T, c: T| a.wrapping_mul(b).wrapping_add(c)),
                Cost::of(Multiply, if bits == 64 { 4 } else { 1 }),
            )
            .being(if opcode == "mul" {
                Algebra::Multiply
            } else {
                Algebra::MultiplyAdd
            }),
            "mul24" | "mad24" => {
                let shift = if instruction.has("hi") { 16 } else { 0 };
                let low_24 = |value: T| i128::from(value.wrapping_shl(8).wrapping_shr(8));
                let function =
                    move |a, b, c: T| (high_half(low_24(a), low_24(b), shift) as T).wrapping_add(c);
                Formula::new(ternary(function), Cost::of(Multiply, 1))
            }
            "dp4a" | "dp2a" => dot_product(instruction)?,
            _ => return None,
        }
    })
}

fn dot_product(instruction: &Instruction) -> Option<Formula> {
    let [a_is_signed, b_is_signed] =
        [types(instruction).next()?, types(instruction).nth(1)?].map(Type::is_signed);
    let (terms, first_byte) = match instruction.opcode() {
        "dp4a" => (4, 0),
        _ => (2, if instruction.has("hi") { 2 } else { 0 }),
    };
    let function = ternary(move |a: u32, b: u32, c: i32| {
        let product = |term| {
            field(a, term, 32 / terms, a_is_signed) * field(b, first_byte + term, 8, b_is_signed)
        };
        (0..terms).map(product).fold(c, i32::wrapping_add)
    });
    Some(Formula::new(function, Cost::of(Multiply, 1)))
}

impl Decoder<'_> {
    pub(super) fn with_carry(&mut self, instruction: &Instruction) -> Decoded {
        let element = types(instruction)
            .next()
            .filter(|element| !element.is_float())
            .ok_or(THIS_FORM)?;
        let (output, operands) = instruction.operands.split_first().ok_or(THIS_FORM)?;
        let (output, inputs) = (self.output(output)?, self.inputs(operands, element)?);
        let (opcode, bits) = (instruction.opcode(), 8 * element.bytes().min(8));
        let terms = match (opcode, &inputs[..]) {
            ("add" | "addc" | "sub" | "subc", &[a, b]) => [a, b],
            ("mad" | "madc", &[a, b, c]) => {
                let shift = if instruction.has("hi") { bits } else { 0 };
                let widen = move |value| match element.is_signed() {
                    true => i128::from(extend(value, element) as i64),
                    false => i128::from(extend(value, element)),
                };
                let product =
                    binary(move |a: u64, b: u64| high_half(widen(a), widen(b), shift) as u64);
                [self.temporary(Formula::free(product), &[a, b]), c]
            }
            _ => return Err(THIS_FORM),
        };
        let inputs = [
            terms[0],
            terms[1],
            if opcode.ends_with('c') { CARRY } else { ZERO },
        ];
        let (sign, mask) = (
            if opcode.starts_with("sub") { -1 } else { 1 },
            u64::MAX >> (64 - bits),
        );
        let sum = move |a: u64, b: u64, carry: bool| {
            i128::from(a & mask) + sign * (i128::from(b & mask) + i128::from(carry))
        };
        let cost = if opcode.starts_with("mad") {
            Cost::of(Multiply, 1)
        } else {
            simple(element)
        };
        let result = self.temporary(
            Formula::new(ternary(move |a, b, carry| sum(a, b, carry) as u64), cost),
            &inputs,
        );
        if instruction.has("cc") {
            self.compute(
                Formula::free(ternary(move |a, b, carry| sum(a, b, carry) >> bits != 0)),
                CARRY,
                &inputs,
            );
        }
        self.compute(Formula::copy(), output, &[result]);
        Ok(())
    }
}
