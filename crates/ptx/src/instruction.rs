//! A parsed instruction and its operands.

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// With its modifiers, such as `ld.global.f32`.
    pub name: String,
    pub guard: Option<Guard>,
    pub operands: Vec<Operand>,
    /// In the PTX.
    pub line: usize,
    /// From the latest `.loc`.
    pub source: Option<SourceLine>,
    /// For inlined code, the innermost line on the way to it that is in the file of the outermost call.
    pub inlined_at: Option<SourceLine>,
}

impl Instruction {
    /// The name's first part, such as `ld`.
    pub fn opcode(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// The name's other parts, without their dots.
    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.name.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|other| other == modifier)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    /// An index into the function's registers.
    pub register: usize,
    pub is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// A key of the module's files.
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// An index into the function's registers.
    Register(usize),
    /// `!p`
    Negated(usize),
    /// A register with a selector, such as `v.x` or `r.b0`.
    Selected(usize, Box<str>),
    /// Such as `%tid.x`.
    Special(Box<str>),
    Integer(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
    /// A name's address, plus bytes.
    Symbol(Symbol, i64),
    /// An index into the function's labels.
    Label(usize),
    /// `[base + bytes]`
    Address(Box<Operand>, i64),
    /// `[texture, coordinates]`
    Coordinates(Vec<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`: a call's arguments or results, or the labels of a jump table.
    List(Vec<Operand>),
    /// `a|p`
    Pair(Box<[Operand; 2]>),
    /// `_`
    Sink,
}

/// Each holds an index into the list that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    ModuleVariable(usize),
    Function(usize),
    Parameter(usize),
    Result(usize),
    FunctionVariable(usize),
}
