//! A parsed module: its variables and its functions.

use std::collections::BTreeMap;

use crate::{Instruction, Space, Type};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    /// The PTX ISA's major and minor version.
    pub version: (u32, u32),
    /// Such as `sm_52`.
    pub target: String,
    pub address_bits: u32,
    pub variables: Vec<Variable>,
    /// Kernels and device functions.
    pub functions: Vec<Function>,
    /// Source files by the number that `.file` gave them.
    pub files: BTreeMap<u32, String>,
}

impl Module {
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions
            .iter()
            .filter(|function| function.is_kernel && function.is_defined)
    }

    pub fn kernel(&self, name: &str) -> Option<&Function> {
        self.kernels().find(|kernel| kernel.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    pub line: usize,
    pub is_kernel: bool,
    /// False for a function that is only declared, such as `vprintf`.
    pub is_defined: bool,
    pub parameters: Vec<Variable>,
    pub results: Vec<Variable>,
    /// What the body declares, in any of its scopes, apart from registers.
    pub variables: Vec<Variable>,
    /// The registers that the body mentions.
    pub registers: Vec<Register>,
    pub instructions: Vec<Instruction>,
    /// For each [`Operand::Label`](crate::Operand::Label), the index of the instruction that follows the label.
    pub labels: Vec<usize>,
    /// The instructions that follow a `.pragma "nounroll"`, in order.
    pub stays_rolled: Vec<usize>,
    /// `.maxntid`
    pub max_block: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_block: Option<[u32; 3]>,
    /// `.maxnreg`
    pub max_registers: Option<u32>,
    /// `.minnctapersm`
    pub min_blocks_per_sm: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Register {
    pub name: String,
    pub element: Type,
    /// More than 1 for a vector register.
    pub width: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub line: usize,
    pub space: Space,
    pub element: Type,
    /// More than 1 for a vector.
    pub width: u32,
    /// An array's length, over all its dimensions; 0 where it is left open, as for dynamic shared memory.
    pub length: Option<u64>,
    pub alignment: u32,
    pub is_extern: bool,
    /// The first bytes; the rest are zero.
    pub initial_bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// A place in a variable's initial bytes that holds an address, or one byte of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    pub at_byte: usize,
    pub symbol: String,
    pub offset: i64,
    pub is_generic: bool,
    /// The bits of the address that are stored, moved down to bit 0.
    pub mask: u64,
}

impl Variable {
    pub fn bytes(&self) -> u64 {
        self.length
            .unwrap_or(1)
            .saturating_mul(u64::from(self.element.bytes() * self.width))
    }

    pub fn is_array(&self) -> bool {
        self.length.is_some()
    }

    pub fn is_float(&self) -> bool {
        self.element.is_float()
    }

    /// Declared as bits (`.b8` to `.b128`), which may stand for any type.
    pub fn is_untyped(&self) -> bool {
        self.element.is_untyped()
    }
}
