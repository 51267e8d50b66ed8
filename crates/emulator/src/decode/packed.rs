//! Decodes arithmetic on the two halves or the four bytes of a word, without selectors or masks.

use warpfleet_ptx::{Instruction, Type};

use super::emit::Formula;
use super::modifiers::{has_only, types};
use crate::ir::{Cost, Pipe};
use crate::lanes::{Lanewise, binary, ternary};

type Operation = fn(i32, i32) -> i32;

/// How a word divides into integers of equal width.
#[derive(Clone, Copy)]
struct Fields {
    bits: u32,
    is_signed: bool,
}

impl Fields {
    fn new(bits: u32, element: Type) -> Self {
        Self {
            bits,
            is_signed: element.is_signed(),
        }
    }

    /// Field 0 is in the lowest bits.
    #[inline]
    fn get(self, word: u32, index: u32) -> i32 {
        let at_top = word << (32 - self.bits * (index + 1));
        if self.is_signed {
            at_top as i32 >> (32 - self.bits)
        } else {
            (at_top >> (32 - self.bits)) as i32
        }
    }

    /// A word that has `value` in one field, and zeros in the others.
    #[inline]
    fn place(self, value: i32, index: u32) -> i32 {
        let mask = (1 << self.bits) - 1;
        (value & mask) << (self.bits * index)
    }

    #[inline]
    fn saturate(self, value: i32) -> i32 {
        let count = 1 << self.bits;
        let min = if self.is_signed { -count / 2 } else { 0 };
        value.clamp(min, min + count - 1)
    }
}

fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "avrg" => average_away_from_zero,
        "absdiff" => |a, b| (a - b).abs(),
        "min" => i32::min,
        "max" => i32::max,
        _ => return None,
    })
}

fn average_away_from_zero(a: i32, b: i32) -> i32 {
    let sum = a + b;
    if sum >= 0 { (sum + 1) >> 1 } else { sum >> 1 }
}

/// Decodes `add`, `min` and `max` on the types `u16x2` and `s16x2`.
pub fn halves_formula(instruction: &Instruction) -> Option<Formula> {
    if !has_only(instruction, &["u16x2", "s16x2", "relu"]) {
        return None;
    }
    let operation = operation(instruction.opcode())?;
    let halves = Fields {
        bits: 16,
        is_signed: instruction.has("s16x2"),
    };
    let floor = if instruction.has("relu") { 0 } else { i32::MIN };

    let function = binary(move |a: u32, b: u32| {
        let mut word = 0;
        for index in 0..2 {
            let result = operation(halves.get(a, index), halves.get(b, index));
            word |= halves.place(result.max(floor), index);
        }
        word
    });
    Some(Formula::new(function, Cost::of(Pipe::Integer, 1)))
}

/// Decodes the SIMD video instructions, such as `vadd4`.
pub fn video_formula(instruction: &Instruction) -> Option<Formula> {
    let opcode = instruction.opcode().strip_prefix('v')?;
    let name = opcode.strip_suffix(['2', '4'])?;
    let field_count = if opcode.ends_with('2') { 2 } else { 4 };
    let operation = operation(name)?;
    if !has_only(instruction, &["sat", "add"]) {
        return None;
    }

    let fields: Vec<_> = types(instruction)
        .map(|element| Fields::new(32 / field_count, element))
        .collect();
    let [result_fields, a_fields, b_fields] = fields[..] else {
        return None;
    };
    let saturates = instruction.has("sat");
    let accumulates = instruction.has("add");

    let function = ternary(move |a: u32, b: u32, c: i32| {
        let mut word = if accumulates { c } else { 0 };
        for index in 0..field_count {
            let mut result = operation(a_fields.get(a, index), b_fields.get(b, index));
            if saturates {
                result = result_fields.saturate(result);
            }
            if accumulates {
                word = word.wrapping_add(result);
            } else {
                word |= result_fields.place(result, index);
            }
        }
        word
    });
    Some(Formula::new(function, Cost::of(Pipe::Integer, 1)))
}

/// Decodes `dp4a` and `dp2a`. `dp2a` multiplies the two halves of its first operand by the low or the high
/// two bytes of its second.
pub fn dot_product(instruction: &Instruction) -> Option<Lanewise> {
    let term_count = if instruction.opcode() == "dp4a" { 4 } else { 2 };
    let first_byte = if term_count == 2 && instruction.has("hi") {
        2
    } else {
        0
    };
    let mut types = types(instruction);
    let a_fields = Fields::new(32 / term_count, types.next()?);
    let b_fields = Fields::new(8, types.next()?);

    Some(ternary(move |a: u32, b: u32, mut sum: i32| {
        for term in 0..term_count {
            let product = a_fields.get(a, term) * b_fields.get(b, first_byte + term);
            sum = sum.wrapping_add(product);
        }
        sum
    }))
}
