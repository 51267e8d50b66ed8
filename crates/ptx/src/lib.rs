//! Parses PTX into a module whose registers, labels and symbols are resolved.
//!
//! The parser knows every instruction's name but not its meaning, so it accepts what a real GPU can run even where the
//! emulator cannot.

mod body;
mod declaration;
mod error;
mod expression;
mod instruction;
mod module;
mod operand;
mod scope;
mod tokens;
mod top_level;
mod types;
mod vocabulary;

pub use error::ParseError;
pub use instruction::{Guard, Instruction, Operand, SourceLine, Symbol};
pub use module::{Function, Module, Register, Relocation, Variable};
pub use types::{Space, Type};

pub const MAX_SOURCE_BYTES: usize = 32 << 20;
/// In all functions together.
pub const MAX_INSTRUCTIONS: usize = 1_000_000;
/// Of braces, and of brackets in an expression.
pub const MAX_NESTING: usize = 64;
/// In one instruction or one list. A tensor-core instruction has a few hundred.
pub const MAX_OPERANDS: usize = 1024;
/// Of one function.
pub const MAX_PARAMETERS: usize = 8192;

pub fn parse(source: &str) -> Result<Module, ParseError> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(ParseError::new(
            1,
            format!(
                "the PTX is larger than the limit of {} MiB",
                MAX_SOURCE_BYTES >> 20
            ),
        ));
    }
    top_level::module(source.trim_start_matches('\u{feff}').trim_end_matches('\0'))
}
