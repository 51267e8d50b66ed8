//! Arithmetic on the two halves or four bytes of a word, without selectors or masks.

use warpfleet_ptx::{Instruction, Type};

use super::{Formula, has_only, types};
use crate::lanes::{binary, ternary};
use crate::program::{Cost, Pipe};

/// `add`, `min` and `max` on the types `u16x2` and `s16x2`.
pub fn on_halves(instruction: &Instruction) -> Option<Formula> {
    let operation =
        operation(instruction.opcode()).filter(|_| has_only(instruction, "u16x2 s16x2 relu"))?;
    let (is_signed, least) = (
        instruction.has("s16x2"),
        if instruction.has("relu") { 0 } else { i32::MIN },
    );
    let function = binary(move |a: u32, b: u32| {
        let of = |part| {
            operation(field(a, part, 16, is_signed), field(b, part, 16, is_signed)).max(least)
        };
        of(0) & 0xffff | of(1) << 16
    });
    Some(Formula::new(function, Cost::of(Pipe::Integer, 1)))
}

fn operation(name: &str) -> Option<fn(i32, i32) -> i32> {
    Some(match name {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "avrg" => |a, b| (a + b + i32::from(a + b >= 0)) >> 1,
        "absdiff" => |a, b| (a - b).abs(),
        "min" => i32::min,
        "max" => i32::max,
        _ => return None,
    })
}

/// The SIMD video instructions, such as `vadd4`.
pub fn formula(instruction: &Instruction) -> Option<Formula> {
    let opcode = instruction.opcode();
    let (name, parts) = [('2', 2), ('4', 4)]
        .into_iter()
        .find_map(|(end, parts)| Some((opcode.strip_suffix(end)?, parts)))?;
    let operation = operation(name.strip_prefix('v')?)?;
    let signs: Vec<_> = types(instruction).map(Type::is_signed).collect();
    let (&[is_signed, a_is_signed, b_is_signed], true) =
        (&signs[..], has_only(instruction, "sat add"))
    else {
        return None;
    };
    let (bits, accumulates): (u32, _) = (32 / parts, instruction.has("add"));
    let (least, most) = match instruction.has("sat") {
        true if is_signed => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        true => (0, (1 << bits) - 1),
        false => (i32::MIN, i32::MAX),
    };
    let function = ternary(move |a: u32, b: u32, c: i32| {
        let of = |part| {
            operation(
                field(a, part, bits, a_is_signed),
                field(b, part, bits, b_is_signed),
            )
            .clamp(least, most)
        };
        match accumulates {
            true => (0..parts).map(of).fold(c, i32::wrapping_add),
            false => (0..parts).fold(0, |word, part| {
                word | (of(part) & ((1 << bits) - 1)) << (bits * part)
            }),
        }
    });
    Some(Formula::new(function, Cost::of(Pipe::Integer, 1)))
}

/// One of a word's fields of so many bits, counted from the lowest.
pub fn field(word: u32, index: u32, bits: u32, is_signed: bool) -> i32 {
    let top = word << (32 - bits * (index + 1));
    if is_signed {
        top as i32 >> (32 - bits)
    } else {
        (top >> (32 - bits)) as i32
    }
}
