//! Launches the kernels in `kernels/support.cu` that fill and compare buffers.

use std::rc::Rc;

use warpfleet_model::{
    Blobs, Buffer, ElementType, Fill, POISON_BYTE, Reason, ReasonCode, Tolerance,
};

use crate::driver::{Allocation, LaunchConfig, Module, Result, Span, Stream};

const PTX: &str = include_str!("../kernels/support.ptx");
const THREADS_PER_BLOCK: u32 = 256;
const BLOCKS_PER_SM: u32 = 16;
const SCRATCH_BYTES: usize = 64 << 10;

pub struct Support {
    pub module: Rc<Module>,
    stream: Stream,
    max_blocks: u32,
    /// This memory holds a fill's table or a comparison's verdict. They can share it, because the stream
    /// finishes one use before it starts the next.
    scratch: Allocation,
}

/// The result of comparing a buffer with its expected contents.
pub struct Verdict {
    pub wrong_count: u64,
    pub first_wrong_index: u64,
    /// Whether any expected element differs from the `POISON_BYTE` pattern that output buffers start with.
    pub is_any_expected_written: bool,
}

impl Verdict {
    /// The size of the kernels' `Verdict`, which has three 64-bit fields.
    const BYTES: usize = 24;

    fn from_bytes(bytes: &[u8]) -> Self {
        let (fields, _) = bytes.as_chunks();
        let wrong_count = u64::from_le_bytes(fields[0]);
        // The kernel stores the index inverted, so that it can start from zero and use `atomicMax`.
        let inverted_first_wrong_index = u64::from_le_bytes(fields[1]);
        let is_any_expected_written = u64::from_le_bytes(fields[2]) != 0;

        Self {
            wrong_count,
            first_wrong_index: !inverted_first_wrong_index,
            is_any_expected_written,
        }
    }
}

impl Support {
    pub fn new(stream: Stream, sm_count: u32) -> Result<Self> {
        let module = Module::load(PTX.as_bytes())?;
        let scratch = Allocation::new(SCRATCH_BYTES)?;
        Ok(Self {
            module,
            stream,
            max_blocks: sm_count * BLOCKS_PER_SM,
            scratch,
        })
    }

    /// Queues the work that gives `span` the buffer's initial contents.
    pub fn fill(&self, buffer: &Buffer, span: Span, blobs: &Blobs) -> Result<()> {
        match buffer.fill {
            Fill::Poison => self.stream.set_bytes(span, POISON_BYTE),
            Fill::Constant(0) => self.stream.set_bytes(span, 0),
            Fill::Data(id) => self.stream.upload(buffer.data(id, blobs)?, span),
            Fill::Constant(bits) => self.fill_from_table("fill_cycle", buffer, span, &[bits]),
            Fill::Cycle(ref bits) => self.fill_from_table("fill_cycle", buffer, span, bits),
            Fill::Formula(ref formula) => {
                self.fill_from_table("fill_formula", buffer, span, formula.words())
            }
            Fill::Index => self.launch_fill("fill_index", buffer, span, &[]),
            Fill::RandomInteger {
                seed,
                low,
                span: range,
            } => self.launch_fill("fill_random_integer", buffer, span, &[seed, low, range]),
            Fill::RandomFloat { seed, low, high } => {
                let precision = buffer.element.precision().unwrap_or(f64::MANTISSA_DIGITS);
                let parameters = [seed, low.to_bits(), high.to_bits(), precision.into()];
                self.launch_fill("fill_random_float", buffer, span, &parameters)
            }
            Fill::Normal {
                seed,
                mean,
                deviation,
            } => {
                let parameters = [seed, mean.to_bits(), deviation.to_bits()];
                self.launch_fill("fill_normal", buffer, span, &parameters)
            }
        }
    }

    /// Uploads `table`, and launches a fill kernel that takes the table's address and length.
    fn fill_from_table(
        &self,
        kernel: &str,
        buffer: &Buffer,
        span: Span,
        table: &[u64],
    ) -> Result<()> {
        if table.is_empty() || size_of_val(table) > SCRATCH_BYTES {
            let text = format!("a fill cannot list {} values", table.len());
            return Err(Reason::new(ReasonCode::BadLaunch, text));
        }

        let bytes: Vec<u8> = table.iter().flat_map(|word| word.to_le_bytes()).collect();
        let scratch = self.scratch.span();
        self.stream.upload(&bytes, scratch)?;
        self.launch_fill(kernel, buffer, span, &[scratch.address, table.len() as u64])
    }

    /// Every fill kernel takes the buffer's address and its `Elements`, and then its own `parameters`.
    fn launch_fill(
        &self,
        kernel: &str,
        buffer: &Buffer,
        span: Span,
        parameters: &[u64],
    ) -> Result<()> {
        let mut arguments = vec![u64_argument(span.address), elements_argument(buffer)];
        for &parameter in parameters {
            arguments.push(u64_argument(parameter));
        }
        self.launch_over_elements(kernel, buffer, &arguments)
    }

    /// Compares two spans that have the layout of `buffer`, and waits for the result.
    pub fn compare(
        &self,
        buffer: &Buffer,
        actual: Span,
        expected: Span,
        tolerance: Tolerance,
    ) -> Result<Verdict> {
        let verdict = self.scratch.span().part(0, Verdict::BYTES);
        self.stream.set_bytes(verdict, 0)?;

        let arguments = [
            u64_argument(actual.address),
            u64_argument(expected.address),
            elements_argument(buffer),
            u64_argument(tolerance.absolute.to_bits()),
            u64_argument(tolerance.relative.to_bits()),
            u64_argument(verdict.address),
        ];
        self.launch_over_elements("compare", buffer, &arguments)?;

        let bytes = self.stream.download(verdict)?;
        Ok(Verdict::from_bytes(&bytes))
    }

    /// Launches a kernel that covers the buffer's elements with a grid-stride loop.
    fn launch_over_elements(
        &self,
        kernel: &str,
        buffer: &Buffer,
        arguments: &[Vec<u8>],
    ) -> Result<()> {
        let wanted_blocks = buffer.length.div_ceil(THREADS_PER_BLOCK.into());
        let blocks = wanted_blocks.clamp(1, self.max_blocks.into()) as u32;
        let config = LaunchConfig::linear(blocks, THREADS_PER_BLOCK);

        let function = self.module.function(kernel)?;
        self.stream.launch(&function, config, arguments)
    }
}

/// Encodes a kernel argument of 64 bits, such as a pointer.
pub fn u64_argument(value: u64) -> Vec<u8> {
    value.to_le_bytes().into()
}

/// Mirrors the kernels' `Class`.
enum ElementClass {
    Unsigned = 0,
    Signed = 1,
    F16 = 2,
    Bf16 = 3,
    F32 = 4,
    F64 = 5,
    E4m3 = 6,
    E5m2 = 7,
}

/// Encodes the kernels' `Elements`, which describes a buffer's length and type.
fn elements_argument(buffer: &Buffer) -> Vec<u8> {
    let class = match buffer.element {
        ElementType::F16 => ElementClass::F16,
        ElementType::Bf16 => ElementClass::Bf16,
        ElementType::F32 => ElementClass::F32,
        ElementType::F64 => ElementClass::F64,
        ElementType::E4m3 => ElementClass::E4m3,
        ElementType::E5m2 => ElementClass::E5m2,
        integer if integer.is_signed_integer() => ElementClass::Signed,
        _ => ElementClass::Unsigned,
    };

    let mut bytes = u64_argument(buffer.length);
    bytes.extend((buffer.element.bytes() as u32).to_le_bytes());
    bytes.extend((class as u32).to_le_bytes());
    bytes
}
