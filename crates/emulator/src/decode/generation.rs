//! The oldest compute capability that has an instruction, after the PTX ISA's notes on targets.
//!
//! What a compiler picks for a newer target but could as well express for an older one (funnel shifts, read-only loads,
//! generic addresses, `fma`) needs nothing: the kernel's author did not ask for it.

use warpfleet_model::ComputeCapability;
use warpfleet_ptx::{Instruction, Type};

use super::types;

pub fn needed_for(instruction: &Instruction) -> ComputeCapability {
    let uses = |wanted: &[Type]| types(instruction).any(|element| wanted.contains(&element));
    let (is_half, is_bfloat) = (
        uses(&[Type::F16, Type::F16x2]),
        uses(&[Type::Bf16, Type::Bf16x2]),
    );
    let (major, minor) = match instruction.opcode() {
        "tcgen05" => (10, 0),
        "wgmma" | "stmatrix" | "elect" | "mapa" | "multimem" | "griddepcontrol" | "setmaxnreg"
        | "tensormap" => (9, 0),
        "cp" if instruction.has("bulk") => (9, 0),
        "cp" | "redux" | "mbarrier" => (8, 0),
        "atom" | "red" if is_bfloat => (9, 0),
        _ if is_bfloat => (8, 0),
        "tanh" | "ldmatrix" | "movmatrix" => (7, 5),
        "match" | "nanosleep" | "mma" | "wmma" => (7, 0),
        "dp4a" | "dp2a" => (6, 1),
        "shfl" => (3, 0),
        "vote" if instruction.has("ballot") => (2, 0),
        "vote" => (1, 2),
        "bar" | "barrier" if instruction.has("red") || instruction.has("arrive") => (2, 0),
        "atom" | "red" => atomic(instruction),
        "min" | "max" if is_half => (8, 0),
        "cvt" if uses(&[Type::F16x2]) => (8, 0),
        "ld" | "ldu" | "st" | "mov" => (0, 0),
        opcode if is_half && opcode != "cvt" => (5, 3),
        _ if uses(&[Type::F64]) => (1, 3),
        _ => (0, 0),
    };
    ComputeCapability::new(major, minor)
}

fn atomic(instruction: &Instruction) -> (u32, u32) {
    let is_shared = instruction
        .modifiers()
        .any(|modifier| modifier.starts_with("shared"));
    match types(instruction).next() {
        Some(Type::F16 | Type::B16) => (7, 0),
        Some(Type::F64 | Type::F16x2) => (6, 0),
        Some(Type::F32) => (2, 0),
        Some(element) if element.bytes() == 8 => {
            match ["add", "cas", "exch"].iter().any(|op| instruction.has(op)) {
                true if is_shared => (2, 0),
                true => (1, 2),
                false => (3, 2),
            }
        }
        _ if is_shared => (1, 2),
        _ => (1, 1),
    }
}
