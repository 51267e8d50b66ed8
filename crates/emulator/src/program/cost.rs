//! What an operation becomes in machine code.

use strum::{EnumCount, VariantArray};
use warpfleet_model::ComputeCapability;

/// The units that execute a machine instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum Pipe {
    Float,
    Double,
    Integer,
    /// Additions, moves and left shifts. From Volta on, the multiplier takes those that the integer pipe has no time for.
    Add,
    Multiply,
    /// Reciprocals, roots, sines, and counting bits.
    Special,
    Convert,
    /// Branches and memory instructions, whose cost beyond issue is counted elsewhere.
    IssueOnly,
}

/// A saving that only some generations have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Saving {
    #[default]
    None,
    /// Three-input adds and logic absorb the operation into its consumer.
    ThreeInputs,
    /// Addresses have 32 bits on the first generation, so a shift and an addition make one.
    NarrowAddress,
    /// The integer pipe makes this conversion, from that compute capability on.
    QuickConversion(ComputeCapability),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cost {
    /// Fractions stand for what an unrolled loop executes once in several iterations.
    instructions: [f32; Pipe::COUNT],
    pub saving: Saving,
    /// Parameters and wide literals, which Hopper loads where older cards take them as operands.
    pub operand_loads: u8,
    /// It branches around a rare case, and nothing moves across that.
    pub has_branch: bool,
}

impl Cost {
    pub const FREE: Self = Self {
        instructions: [0.0; Pipe::COUNT],
        saving: Saving::None,
        operand_loads: 0,
        has_branch: false,
    };

    pub const fn of(pipe: Pipe, instructions: u8) -> Self {
        Self::FREE.and(pipe, instructions)
    }

    pub const fn and(mut self, pipe: Pipe, instructions: u8) -> Self {
        self.instructions[pipe as usize] += instructions as f32;
        self
    }

    /// With the branch, and the two instructions that bring the warp together after it.
    pub const fn with_branch(self) -> Self {
        Self {
            has_branch: true,
            ..self.and(Pipe::IssueOnly, 3)
        }
    }

    pub fn shared_by(self, iterations: u32) -> Self {
        Self {
            instructions: self.instructions.map(|count| count / iterations as f32),
            ..self
        }
    }

    /// What it becomes on a card of this generation.
    pub fn at(self, capability: ComputeCapability) -> Self {
        let cost = match self.saving {
            Saving::ThreeInputs if capability.major >= 5 => Self::FREE,
            Saving::QuickConversion(first) if capability >= first => Self::of(Pipe::Integer, 1),
            Saving::NarrowAddress if capability.major == 1 => Self::of(Pipe::Integer, 2),
            _ => self,
        };
        cost.and(
            Pipe::IssueOnly,
            if capability.major >= 9 {
                self.operand_loads
            } else {
                0
            },
        )
    }

    pub fn on(self, pipe: Pipe) -> f64 {
        self.instructions[pipe as usize].into()
    }

    pub fn instructions(self) -> f64 {
        self.instructions.into_iter().map(f64::from).sum()
    }

    /// As the assembler weighs it, which does not know the card's savings apart.
    pub fn size(self) -> f64 {
        if self.saving == Saving::ThreeInputs {
            0.0
        } else {
            self.instructions()
        }
    }
}
