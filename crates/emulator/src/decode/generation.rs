//! Finds the oldest compute capability that has an instruction, following the PTX ISA's target notes.
//!
//! For a new target, a compiler picks some instructions that it would replace by others on an old target:
//! funnel shifts, read-only loads, generic addresses and `fma`. These are allowed on every card, because the
//! kernel's author did not ask for them.

use warpfleet_model::ComputeCapability;
use warpfleet_ptx::{Instruction, Type};

use super::modifiers::{has_any, types};

pub fn required_capability(instruction: &Instruction) -> ComputeCapability {
    let is_half = uses_type(instruction, &[Type::F16, Type::F16x2]);
    let is_bfloat = uses_type(instruction, &[Type::Bf16, Type::Bf16x2]);
    match instruction.opcode() {
        "tcgen05" => since(10, 0),
        "wgmma" | "stmatrix" | "elect" | "mapa" | "multimem" | "griddepcontrol" | "setmaxnreg"
        | "tensormap" => since(9, 0),
        "cp" if instruction.has("bulk") => since(9, 0),
        "cp" | "redux" | "mbarrier" => since(8, 0),
        "atom" | "red" if is_bfloat => since(9, 0),
        _ if is_bfloat => since(8, 0),
        "tanh" | "ldmatrix" | "movmatrix" => since(7, 5),
        "match" | "nanosleep" | "mma" | "wmma" => since(7, 0),
        "dp4a" | "dp2a" => since(6, 1),
        "shfl" => since(3, 0),
        "vote" if instruction.has("ballot") => since(2, 0),
        "vote" => since(1, 2),
        "bar" | "barrier" if has_any(instruction, &["red", "arrive"]) => since(2, 0),
        "atom" | "red" => required_for_atomic(instruction),
        "min" | "max" if is_half => since(8, 0),
        "cvt" if uses_type(instruction, &[Type::F16x2]) => since(8, 0),
        "ld" | "ldu" | "st" | "mov" => since(0, 0),
        opcode if is_half && opcode != "cvt" => since(5, 3),
        _ if uses_type(instruction, &[Type::F64]) => since(1, 3),
        _ => since(0, 0),
    }
}

fn required_for_atomic(instruction: &Instruction) -> ComputeCapability {
    let is_shared = instruction
        .modifiers()
        .any(|modifier| modifier.starts_with("shared"));
    match types(instruction).next() {
        Some(Type::F16 | Type::B16) => since(7, 0),
        Some(Type::F64 | Type::F16x2) => since(6, 0),
        Some(Type::F32) => since(2, 0),
        Some(element) if element.bytes() == 8 => {
            if !has_any(instruction, &["add", "cas", "exch"]) {
                since(3, 2)
            } else if is_shared {
                since(2, 0)
            } else {
                since(1, 2)
            }
        }
        _ if is_shared => since(1, 2),
        _ => since(1, 1),
    }
}

fn since(major: u32, minor: u32) -> ComputeCapability {
    ComputeCapability::new(major, minor)
}

fn uses_type(instruction: &Instruction, wanted: &[Type]) -> bool {
    types(instruction).any(|element| wanted.contains(&element))
}
