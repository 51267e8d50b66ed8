//! The operations that a warp executes. One PTX instruction becomes one or a few.

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use warpfleet_model::ComputeCapability;
use warpfleet_ptx::Type;

use super::{Cost, CountedLoop};
use crate::lanes::Lanewise;

/// Before allocation, an index into the values; after it, a row of the register file.
pub type Slot = u32;
/// The constant 0, before and after allocation.
pub const ZERO: Slot = 0;

pub struct Op {
    pub kind: Kind,
    pub guard: Option<Guard>,
    pub inputs: ArrayVec<Slot, 5>,
    pub outputs: ArrayVec<Slot, 4>,
    pub cost: Cost,
    pub algebra: Algebra,
    /// Its result can decide a branch or an address.
    pub steers: bool,
    /// Its operands are the same in every thread of a block.
    pub is_uniform: bool,
    pub origin: Arc<Origin>,
}

impl Op {
    /// The inputs and the guard.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.inputs
            .iter()
            .copied()
            .chain(self.guard.map(|guard| guard.slot))
    }

    pub fn access(&self) -> Option<&Access> {
        if let Kind::Access(access) = &self.kind {
            Some(access)
        } else {
            None
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        if let Kind::Access(access) = &mut self.kind {
            Some(access)
        } else {
            None
        }
    }

    pub fn branch(&self) -> Option<&Branch> {
        if let Kind::Branch(branch) = &self.kind {
            Some(branch)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy)]
pub struct Guard {
    pub slot: Slot,
    pub is_negated: bool,
}

pub enum Kind {
    /// Three inputs and one output.
    Compute(Lanewise),
    /// The first input is the address.
    Access(Access),
    /// The first input is the mask of the lanes that take part.
    Collective(Collective),
    /// Ends every basic block.
    Branch(Branch),
    /// The inputs are the barrier's number, its count of threads (0 for all) and a predicate to reduce.
    Barrier(Barrier),
    ActiveMask,
    ReadClock {
        in_nanoseconds: bool,
    },
    /// Waits for earlier stores to be visible.
    Fence,
    CommitCopies,
    /// Waits until at most this many groups of asynchronous copies are under way.
    AwaitCopies(usize),
    Nothing,
    Trap(&'static str),
    /// Completes "the emulator lacks".
    Unsupported(&'static str),
}

/// Where the assembler may merge an operation with its neighbour, what kind of operation it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algebra {
    Other,
    Copy,
    Add { bits: u32 },
    Subtract,
    Multiply,
    WideMultiply,
    MultiplyAdd,
    ShiftLeft,
    Extend,
    And,
    Logic,
    Compare { bits: u32, is_integer: bool },
    Divide { bits: u32 },
    FloatMultiply,
    FloatAdd,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub taken: Edge,
    pub otherwise: Edge,
    /// Set if the iterations of the loop that it closes can be extrapolated.
    pub counted_loop: Option<CountedLoop>,
    /// Set if the assembler unrolls that loop.
    pub unrolled: Option<CountedLoop>,
    /// Its basic block has a `.pragma "nounroll"`.
    pub stays_rolled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub pc: usize,
    /// Of a warp's diverged paths, the one with the lowest rank runs first.
    pub rank: u64,
}

impl Edge {
    pub const EXIT: Self = Self::to(usize::MAX);

    pub const fn to(pc: usize) -> Self {
        Self {
            pc,
            rank: (pc as u64) << 32,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    Wait,
    Arrive,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy)]
pub enum Collective {
    Shuffle {
        mode: ShuffleMode,
        has_two_register_operands: bool,
    },
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny(Type),
    MatchAll(Type),
    Reduce(Atomic, Type),
    Converge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Memory {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Load,
    Store,
    Atomic(Atomic),
    /// From global memory to the shared address in the second input; the third says how many bytes to read.
    CopyToShared {
        shared_offset: i64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Atomic {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Inc,
    Dec,
    Exch,
    Cas,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub action: Action,
    pub memory: Memory,
    pub offset: i64,
    pub element: Type,
    /// What each lane accesses.
    pub bytes: u32,
    /// What each lane accesses in machine code: more where neighbours were merged into this access, 0 in those.
    pub machine_bytes: u32,
    /// The machine's access serves several iterations of a loop, and is made in the first.
    pub spans_iterations: bool,
    pub is_volatile: bool,
    pub is_read_only: bool,
    pub skips_l1: bool,
    /// The assembler can tell that a warp's lanes share it.
    pub has_uniform_address: bool,
    /// An atomic that adds the constant 1.
    pub is_increment: bool,
    /// Its number among the program's accesses.
    pub site: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value {
    /// Takes this many 32-bit machine registers.
    Register {
        words: u32,
    },
    Constant(Constant),
    Special(Special),
}

/// The same in every thread of a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Constant {
    Bits(u64),
    Parameter { at_byte: u64, element: Type },
    ParametersAddress,
    VariableAddress(usize),
    DynamicSharedAddress,
    DynamicSharedBytes,
    BlockSize(usize),
    GridSize(usize),
    SmCount,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(usize),
    Block(usize),
    Lane,
    Warp,
    Sm,
    /// The lanes below, at and above the thread's own.
    LaneMask([bool; 3]),
}

/// The PTX instruction that an operation came from.
#[derive(Default)]
pub struct Origin {
    pub instruction: String,
    pub ptx_line: usize,
    /// The file and line of its `.loc`.
    pub source: Option<(Arc<str>, u32)>,
    pub needs: ComputeCapability,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at PTX line {}", self.instruction, self.ptx_line)?;
        self.source
            .iter()
            .try_for_each(|(file, line)| write!(f, " ({file}:{line})"))
    }
}
