//! A cell made concrete for one device: buffers, and the kernel calls that use them, or else a program.

use std::collections::BTreeSet;
use std::time::Duration;

use strum::{Display, EnumString};

use crate::{BlobId, Buffer, Check, Fill, Program, Source};

/// Indices into `buffers` are in range: the wire format and the matrix see to that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub buffers: Vec<Buffer>,
    /// The modules' variables. A GPU keeps modules between launches, so it must reset these by name.
    pub variables: Vec<String>,
    /// The most that a timed kernel spills, where the assembler has said so.
    pub spilled_bytes: Option<u32>,
    /// Run once after the fills, untimed.
    pub setup: Vec<Call>,
    /// Indices of the buffers that are filled anew before each sample.
    pub refilled: Vec<usize>,
    /// Run one after another and timed as one.
    pub timed: Vec<Call>,
    pub check: Option<Check>,
    pub cache: Cache,
    pub timing: Timing,
    /// In place of all the rest but `timing.limit`, which is that of its command.
    pub program: Option<Box<Program>>,
}

/// How long a real GPU measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// Sampling stops once the 95% confidence interval reaches no further than this share of the time, each way.
    pub precision: f64,
    /// Sampling stops after this long, whatever the interval.
    pub budget: Duration,
    /// One run of the calls may take this long.
    pub limit: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            precision: 0.005,
            budget: Duration::from_secs(1),
            limit: Duration::from_secs(20),
        }
    }
}

/// The state of the L2 cache when the timed calls start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Cache {
    #[default]
    Cold,
    /// As the previous run of the same calls left it.
    Warm,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub module: BlobId,
    /// The entry's name in the module.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub arguments: Vec<Argument>,
    /// Registers per thread, for the emulator, which otherwise estimates them. A real GPU knows better.
    pub registers: Option<u32>,
    pub grouping: Grouping,
}

/// Which blocks are promised to run at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grouping {
    /// All of them, so that the grid can synchronise.
    pub cooperative: bool,
    /// Those of one cluster of this shape.
    pub cluster: Option<[u32; 3]>,
}

/// One kernel parameter: its bytes, and the places in them that get a buffer's address.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub bytes: Vec<u8>,
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pointer {
    /// Where the eight bytes of the address go; inside the argument's bytes.
    pub at_byte: usize,
    /// An index into the launch's buffers.
    pub buffer: usize,
}

impl Argument {
    pub fn scalar(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: bytes.into(),
            pointers: Vec::new(),
        }
    }

    pub fn buffer(buffer: usize) -> Self {
        Self {
            bytes: vec![0; 8],
            pointers: vec![Pointer { at_byte: 0, buffer }],
        }
    }

    /// The parameter's bytes, once each buffer has its address.
    pub fn resolve(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for pointer in &self.pointers {
            bytes[pointer.at_byte..][..8].copy_from_slice(&addresses[pointer.buffer].to_le_bytes());
        }
        bytes
    }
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
        .fold(1, |product, size| product.saturating_mul(size.into()))
}

impl Launch {
    /// The setup, timed and reference calls.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.setup
            .iter()
            .chain(&self.timed)
            .chain(self.check.iter().flat_map(|check| &check.reference))
    }

    /// Every blob that running this launch needs.
    pub fn blobs(&self) -> BTreeSet<BlobId> {
        let data = self.buffers.iter().filter_map(|buffer| match buffer.fill {
            Fill::Data(id) => Some(id),
            _ => None,
        });
        let expected = self
            .check
            .iter()
            .flat_map(|check| &check.expected)
            .map(|expected| expected.data);
        let archive = self
            .program
            .iter()
            .filter_map(|program| match program.source {
                Source::Archive(id) => Some(id),
                _ => None,
            });
        self.calls()
            .map(|call| call.module)
            .chain(data)
            .chain(expected)
            .chain(archive)
            .collect()
    }
}
