//! Lists a cubin's machine code for the emulator, with the PTX instructions that it comes from.
//!
//! The instructions are decoded here and not by `nvdisasm`, so that an emulated time does not depend on
//! whether that tool is installed. NVIDIA does not document the encoding, so a test holds the decoder
//! against the tool on each architecture.

mod flow;
mod instruction;
mod lines;
mod register_banks;

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use warpfleet_ptx::{Function, MachineCode, MachineKind, MachineLoop, MachineStep, Module};

pub use instruction::{Flow, MachineInstruction};

/// The architectures whose encoding was checked.
pub const DECODED_ARCHITECTURES: RangeInclusive<u32> = 75..=90;
/// A larger kernel keeps the emulator's estimates.
const MAX_INSTRUCTIONS: usize = 100_000;

type ElfFile<'a> = ElfFile64<'a, LittleEndian>;

/// Describes each kernel of `timed` whose machine code can be traced to its instructions.
///
/// `cubin` must have line information, and `listed` is the PTX that it was assembled from.
pub fn describe(
    cubin: &[u8],
    listed: &Module,
    timed: &Module,
    architecture: u32,
) -> Vec<MachineCode> {
    let Ok(file) = ElfFile::parse(cubin) else {
        return Vec::new();
    };
    let line_tables = lines::by_function(&file).unwrap_or_default();
    let mut descriptions = Vec::new();
    for kernel in listed.kernels() {
        // Asking for line numbers can make the compiler emit other instructions.
        let is_the_same = timed
            .kernel(&kernel.name)
            .is_some_and(|twin| names(twin).eq(names(kernel)));
        if is_the_same
            && let Some(lines) = line_tables.get(kernel.name.as_str())
            && let Some(instructions) = decode_kernel(cubin, &kernel.name, architecture)
        {
            descriptions.extend(describe_kernel(kernel, &instructions, lines, architecture));
        }
    }
    descriptions
}

fn names(function: &Function) -> impl Iterator<Item = &str> {
    function
        .instructions
        .iter()
        .map(|instruction| instruction.name.as_str())
}

/// Returns `None` if the cubin has no such kernel, or if that is too large.
pub fn decode_kernel(
    cubin: &[u8],
    kernel: &str,
    architecture: u32,
) -> Option<Vec<MachineInstruction>> {
    let file = ElfFile::parse(cubin).ok()?;
    let section = file.section_by_name(&format!(".text.{kernel}"))?;
    let (words, _) = section.data().ok()?.as_chunks();
    let instructions = words.iter().enumerate().map(|(index, &word)| {
        MachineInstruction::decode(u128::from_le_bytes(word), index, architecture)
    });
    (words.len() <= MAX_INSTRUCTIONS).then(|| instructions.collect())
}

fn describe_kernel(
    kernel: &Function,
    instructions: &[MachineInstruction],
    lines: &lines::LineTable,
    architecture: u32,
) -> Option<MachineCode> {
    let mut position_by_line = HashMap::new();
    for (position, instruction) in (0u32..).zip(&kernel.instructions) {
        position_by_line.entry(instruction.line).or_insert(position);
    }
    let source_of = |index: usize| position_by_line.get(&lines.line_of(index)?).copied();

    let regions = flow::regions(instructions)?;
    let block_starts = block_starts(instructions);
    let register_conflicts = register_banks::conflicts(instructions);
    let step_at = |index: usize| {
        let instruction = &instructions[index];
        MachineStep {
            from: source_of(index),
            kind: match instruction.flow {
                Flow::Call => MachineKind::Call,
                _ => instruction.kind,
            },
            control: instruction.control,
            starts_block: block_starts.contains(&index),
            register_conflicts: register_conflicts[index],
        }
    };
    let steps = |indices: &[usize]| indices.iter().copied().map(step_at).collect();
    let loops = regions.loops.iter().map(|found| MachineLoop {
        branch: source_of(found.branch),
        body: steps(&found.body),
    });
    Some(MachineCode {
        kernel: kernel.name.clone(),
        architecture,
        straight: steps(&regions.straight),
        loops: loops.collect(),
    })
}

fn block_starts(instructions: &[MachineInstruction]) -> HashSet<usize> {
    let mut starts = HashSet::new();
    for (index, instruction) in instructions.iter().enumerate() {
        if let Flow::Jump(target) | Flow::JumpOrNext(target) = instruction.flow {
            starts.extend([target, index + 1]);
        }
    }
    starts
}
