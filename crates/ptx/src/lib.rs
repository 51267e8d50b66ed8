//! Parses PTX into a module whose registers, labels and symbols are resolved.
//!
//! The parser knows every instruction's name but not its meaning, so it accepts what a real GPU
//! can run even where the emulator cannot.
//!
//! It is a recursive descent parser. `lexer` and `tokens` supply the tokens, `top_level` is the
//! entry point of the grammar, and `module`, `instruction` and `types` define the result.

mod body;
mod declaration;
mod demangle;
mod error;
mod expression;
mod initializer;
mod instruction;
mod keywords;
mod lexer;
mod location;
mod machine_code;
mod module;
mod operand;
mod scope;
mod signature;
mod tokens;
mod top_level;
mod types;

pub use demangle::cpp_name;
pub use error::ParseError;
pub use instruction::{Guard, Instruction, Operand, SourceLine, Symbol};
pub use machine_code::{Control, MachineCode, MachineKind, MachineLoop, MachineStep};
pub use module::{Function, Module, Register, Relocation, Variable};
pub use types::{Space, Type};

pub const MAX_SOURCE_BYTES: usize = 32 << 20;
/// The limit on the instructions of all functions together.
pub const MAX_INSTRUCTIONS: usize = 1_000_000;
/// The limit on the depth of braces, and of brackets in an expression.
pub const MAX_NESTING: usize = 64;
/// The limit on the operands of one instruction or list. A tensor-core instruction has a few hundred.
pub const MAX_OPERANDS: usize = 1024;
/// The limit on the parameters of one function.
pub const MAX_PARAMETERS: usize = 8192;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Parses a whole PTX file. A leading byte order mark and trailing NULs are ignored.
pub fn parse(source: &str) -> Result<Module, ParseError> {
    if source.len() > MAX_SOURCE_BYTES {
        let limit_mib = MAX_SOURCE_BYTES >> 20;
        let message = format!("the PTX is larger than the limit of {limit_mib} MiB");
        return Err(ParseError::new(1, message));
    }

    let source = source
        .trim_start_matches(BYTE_ORDER_MARK)
        .trim_end_matches('\0');
    top_level::parse_module(source)
}
