//! Defines a parsed instruction and its operands.

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub name: String,
    pub guard: Option<Guard>,
    pub operands: Vec<Operand>,
    /// The instruction's line in the PTX.
    pub line: usize,
    /// The line of source code that the latest `.loc` directive names.
    pub source: Option<SourceLine>,
    /// This is set for inlined code only. It is the innermost line in the chain of inlined calls that
    /// lies in the same file as the outermost call. For code from a header, that is the user's line that
    /// calls it.
    pub inlined_at: Option<SourceLine>,
}

impl Instruction {
    /// Returns the name's first part, such as `ld`.
    pub fn opcode(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// Returns the name's other parts, without their dots.
    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.name.split('.').skip(1)
    }

    /// Tells whether the name has this modifier, which is given without its dot.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|other| other == modifier)
    }
}

/// The `@p` or `@!p` that makes an instruction conditional.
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
    /// A negated predicate register, `!p`.
    Negated(usize),
    /// A register with a selector, such as `v.x` or `r.b0`.
    Selected(usize, Box<str>),
    /// A special register, such as `%tid.x`.
    Special(Box<str>),
    Integer(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
    /// The address of a symbol, and an offset in bytes.
    Symbol(Symbol, i64),
    /// An index into the function's labels.
    Label(usize),
    /// A memory address, `[base + offset]`, with the offset in bytes.
    Address(Box<Operand>, i64),
    /// An access by coordinates, `[texture, coordinates]`.
    Coordinates(Vec<Operand>),
    /// A vector, `{a, b}`.
    Vector(Vec<Operand>),
    /// A call's arguments or results, `(a, b)`, or the labels of a jump table.
    List(Vec<Operand>),
    /// Two destinations, `a|p`.
    Pair(Box<[Operand; 2]>),
    /// The destination `_`, which discards a result.
    Sink,
}

/// A name that has an address. Each variant holds an index into the list that it is named after,
/// such as `Module::variables` or `Function::parameters`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    ModuleVariable(usize),
    Function(usize),
    Parameter(usize),
    Result(usize),
    FunctionVariable(usize),
}
