//! Reads an instruction's modifiers, such as `global` and `f32` in `ld.global.f32`.

use warpfleet_ptx::{Instruction, Space, Type};

use super::{Decoded, UNSUPPORTED_FORM};

pub fn types(instruction: &Instruction) -> impl Iterator<Item = Type> {
    instruction
        .modifiers()
        .filter_map(|modifier| modifier.parse().ok())
}

pub fn first_type(instruction: &Instruction) -> Decoded<Type> {
    types(instruction).next().ok_or(UNSUPPORTED_FORM)
}

/// The first type, if a value of that type fits into a lane's 64 bits.
pub fn first_lane_type(instruction: &Instruction) -> Decoded<Type> {
    let element = first_type(instruction)?;
    if element.bytes() > 8 {
        return Err(UNSUPPORTED_FORM);
    }
    Ok(element)
}

/// The state space, without a qualifier such as `::cta`.
pub fn space(instruction: &Instruction) -> Option<Space> {
    instruction
        .modifiers()
        .find_map(|modifier| modifier.split("::").next()?.parse().ok())
}

pub fn has_any(instruction: &Instruction, modifiers: &[&str]) -> bool {
    modifiers.iter().any(|modifier| instruction.has(modifier))
}

/// Whether every modifier is a type or one of `known`, so that none is silently ignored.
pub fn has_only(instruction: &Instruction, known: &[&str]) -> bool {
    instruction
        .modifiers()
        .all(|modifier| modifier.parse::<Type>().is_ok() || known.contains(&modifier))
}
