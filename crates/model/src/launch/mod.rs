//! A launch is a cell made concrete for one device. It holds buffers and the kernel calls that use
//! them, or else a program.

mod argument;
mod arithmetic;
mod blob;
mod buffer;
mod check;
mod element;
mod float8;
mod formula;
mod interface;
mod program;
mod random;
mod tensor_map;
mod triton;

use std::collections::BTreeSet;
use std::time::Duration;

use strum::{Display, EnumString};

pub use self::argument::{Argument, Patch, Pointer, Relocations};
pub use self::arithmetic::Arithmetic;
pub use self::blob::{BlobId, Blobs, MAX_BLOB_BYTES};
pub use self::buffer::{Buffer, Contents, Fill};
pub use self::check::{Check, Expected, POISON_BYTE, Part, Tolerance};
pub use self::element::{ElementType, bits_from};
pub use self::float8::Float8;
pub use self::formula::{Formula, Operation};
pub use self::interface::{
    Assembled, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol,
};
pub use self::program::{MAX_ROWS, Program, Source, is_commit};
pub use self::tensor_map::TensorMap;
pub use self::triton::{TritonLaunch, TritonParameter};

/// Every index into `buffers` is in range. The matrix and the conversion from gRPC both ensure that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub buffers: Vec<Buffer>,
    /// The names of the modules' `__constant__` and `__device__` variables. A GPU's worker keeps modules
    /// loaded between launches, so it must reset these variables, which it finds by name.
    pub variables: Vec<String>,
    /// The most bytes that any timed kernel spills, if the assembler has reported that.
    pub spilled_bytes: Option<u32>,
    /// These calls run once after the buffers are filled, and are not timed.
    pub setup: Vec<Call>,
    /// The indices of the buffers that are filled anew before each sample.
    pub refilled: Vec<usize>,
    /// These calls run one after another, and are timed as one.
    pub timed: Vec<Call>,
    pub check: Option<Check>,
    pub cache: Cache,
    pub timing: Timing,
    /// A launch with a program uses no other field but `timing.limit`, which limits the program's command.
    pub program: Option<Box<Program>>,
}

/// How long a real GPU measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// Sampling stops once half the width of the 95% confidence interval is at most this share of the time.
    pub precision: f64,
    /// Sampling stops after this long, whatever the interval.
    pub budget: Duration,
    /// One run of the calls may take this long.
    pub limit: Duration,
    /// The calls first run without a pause for this long, and are then timed under that load. Without
    /// this they are timed in a burst, on a GPU that has rested.
    pub sustain: Option<Duration>,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            precision: 0.005,
            budget: Duration::from_secs(1),
            limit: Duration::from_secs(20),
            sustain: None,
        }
    }
}

/// The state of the L2 cache when the timed calls start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Cache {
    #[default]
    Cold,
    /// The cache is as the previous run of the same calls left it.
    Warm,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub module: BlobId,
    /// The kernel's name in the module, which may be mangled.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub arguments: Vec<Argument>,
    /// The registers per thread. Without this the emulator estimates them. A real GPU ignores it.
    pub registers: Option<u32>,
    pub grouping: Grouping,
    /// The percentage of an SM's most shared memory that is set aside, while L1 gets the rest. Without
    /// this the driver chooses.
    pub carve_out: Option<u32>,
}

/// Which blocks are promised to run at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grouping {
    /// All blocks run at the same time, so that the grid can synchronise.
    pub cooperative: bool,
    /// The blocks of each cluster of this shape run at the same time.
    pub cluster: Option<[u32; 3]>,
}

impl Call {
    pub fn blocks(&self) -> u64 {
        product(self.grid)
    }

    pub fn threads_per_block(&self) -> u64 {
        product(self.block)
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul)
}

impl Launch {
    /// The setup, timed and reference calls.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let reference = self.check.iter().flat_map(|check| &check.reference);
        self.setup.iter().chain(&self.timed).chain(reference)
    }

    /// The relocations of all arguments and all buffers.
    pub fn relocations(&self) -> impl Iterator<Item = &Relocations> {
        let arguments = self.calls().flat_map(|call| &call.arguments);
        let in_buffers = self.buffers.iter().map(|buffer| &buffer.relocations);
        arguments
            .map(|argument| &argument.relocations)
            .chain(in_buffers)
    }

    pub fn tensor_maps(&self) -> impl Iterator<Item = &TensorMap> {
        self.relocations()
            .flat_map(|relocations| &relocations.tensor_maps)
    }

    /// The indices of the buffers that the calls can reach: the modules' variables, what the arguments point
    /// to, and whatever those buffers point to.
    pub fn buffers_reached_by(&self, calls: &[Call]) -> BTreeSet<usize> {
        let variables = (0..self.buffers.len()).filter(|&index| self.buffers[index].is_symbol);
        let mut unvisited = Vec::from_iter(variables);
        for argument in calls.iter().flat_map(|call| &call.arguments) {
            unvisited.extend(argument.relocations.buffers());
        }

        let mut reached = BTreeSet::new();
        while let Some(index) = unvisited.pop() {
            if reached.insert(index) {
                unvisited.extend(self.buffers[index].relocations.buffers());
            }
        }
        reached
    }

    /// Every blob that running this launch needs.
    pub fn blobs(&self) -> BTreeSet<BlobId> {
        let mut blobs: BTreeSet<_> = self.calls().map(|call| call.module).collect();
        for buffer in &self.buffers {
            if let Fill::Data(id) = buffer.fill {
                blobs.insert(id);
            }
        }
        if let Some(check) = &self.check {
            blobs.extend(check.expected.iter().map(|expected| expected.data));
        }
        if let Some(program) = &self.program
            && let Source::Archive(id) = program.source
        {
            blobs.insert(id);
        }
        blobs
    }
}
