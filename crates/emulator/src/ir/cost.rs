//! Counts the machine instructions that an operation becomes.

use strum::{EnumCount, VariantArray};

/// The units of an SM that execute machine instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Pipe {
    Float,
    Double,
    Half,
    /// This is the pipe for halves, at the rate that it has for `bfloat16`.
    Bfloat,
    Integer,
    /// Executes additions, moves and left shifts. This is the integer pipe, but on some cards the
    /// multiplier takes over those that the integer pipe has no time for.
    Add,
    Multiply,
    /// This is the multiplier, at the rate that it has for the high word of a product. Only machine code is
    /// priced with it.
    WideMultiply,
    /// Computes reciprocals, roots and sines, and counts bits.
    Special,
    Convert,
    /// This is the pipe for conversions, at the rate that it has to and from 64 bits.
    Convert64Bits,
    /// Stands for branches and memory instructions, whose cost beyond issue is counted elsewhere.
    IssueOnly,
}

/// A cheaper form of an operation that only some generations have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Saving {
    #[default]
    None,
    /// An instruction with three inputs absorbs the operation.
    ThreeInputs,
    /// The operation computes an address, which may have only 32 bits.
    NarrowAddress,
    ConversionToHalf,
    ConversionFromInteger,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cost {
    /// A fraction stands for an instruction that an unrolled loop executes once in several
    /// iterations.
    instructions: [f32; Pipe::COUNT],
    pub saving: Saving,
    /// How many parameters and wide literals the operation needs. On some cards each costs a load.
    pub operand_loads: u8,
    /// The machine code branches around a rare case, and no instruction moves across that branch.
    pub has_branch: bool,
    /// The cycles for which operands wait for their banks of the register file.
    pub register_conflicts: f32,
    /// How long the machine code holds up a warp that runs alone, if all its loads hit in L1.
    pub scheduled_cycles: Option<f32>,
}

impl Cost {
    pub const FREE: Self = Self {
        instructions: [0.0; Pipe::COUNT],
        saving: Saving::None,
        operand_loads: 0,
        has_branch: false,
        register_conflicts: 0.0,
        scheduled_cycles: None,
    };

    /// One instruction that occupies no arithmetic pipe.
    pub const ISSUE: Self = Self::of(Pipe::IssueOnly, 1);

    pub const fn of(pipe: Pipe, instructions: u8) -> Self {
        Self::FREE.plus(pipe, instructions)
    }

    pub const fn plus(mut self, pipe: Pipe, instructions: u8) -> Self {
        self.instructions[pipe as usize] += instructions as f32;
        self
    }

    /// Adds instructions that are executed only now and then.
    pub fn plus_share(mut self, pipe: Pipe, instructions: f32) -> Self {
        self.instructions[pipe as usize] += instructions;
        self
    }

    /// Adds a branch, and the two instructions that reconverge the warp after it.
    pub const fn with_branch(self) -> Self {
        Self {
            has_branch: true,
            ..self.plus(Pipe::IssueOnly, 3)
        }
    }

    pub fn amortised_over(self, iterations: u32) -> Self {
        self.scaled((iterations as f32).recip())
    }

    pub fn scaled(self, factor: f32) -> Self {
        Self {
            instructions: self.instructions.map(|count| count * factor),
            register_conflicts: self.register_conflicts * factor,
            scheduled_cycles: self.scheduled_cycles.map(|cycles| cycles * factor),
            ..self
        }
    }

    /// Moves the instructions of one pipe to another, or drops them.
    pub fn moved(mut self, from: Pipe, to: Option<Pipe>) -> Self {
        let count = std::mem::take(&mut self.instructions[from as usize]);
        if let Some(to) = to {
            self.instructions[to as usize] += count;
        }
        if count > 0.0 {
            self.scheduled_cycles = None;
        }
        self
    }

    /// The number of instructions on one pipe.
    pub fn on(self, pipe: Pipe) -> f64 {
        self.instructions[pipe as usize].into()
    }

    pub fn instructions(self) -> f64 {
        self.instructions.into_iter().map(f64::from).sum()
    }

    /// The size by which the assembler decides whether to predicate or unroll. A program is built
    /// once for all cards, so this assumes three-input instructions and ignores other savings.
    pub fn code_size(self) -> f64 {
        if self.saving == Saving::ThreeInputs {
            0.0
        } else {
            self.instructions()
        }
    }
}

/// The words of each lane that are spilled and reloaded around an operation, for each of its executions.
#[derive(Clone, Copy, Default)]
pub struct Spills {
    pub stores: f32,
    pub loads: f32,
}

impl Spills {
    pub fn add_stores(&mut self, instructions: f32, bytes: u8) {
        self.stores += instructions * f32::from(bytes.div_ceil(4));
    }

    pub fn add_loads(&mut self, instructions: f32, bytes: u8) {
        self.loads += instructions * f32::from(bytes.div_ceil(4));
    }
}
