//! The host's side of the fills and the comparison in `kernels/support.cu`.

use std::rc::Rc;

use warpfleet_model::{
    Blobs, Buffer, ElementType, Fill, POISON_BYTE, Reason, ReasonCode, Tolerance,
};

use crate::driver::{Allocation, Module, Result, Shape, Span, Stream};

const PTX: &str = include_str!("../kernels/support.ptx");
const THREADS: u32 = 256;
const BLOCKS_PER_SM: u32 = 16;
const SCRATCH_BYTES: usize = 64 << 10;

pub struct Support {
    pub module: Rc<Module>,
    stream: Stream,
    most_blocks: u32,
    /// For a fill's words and a comparison's verdict. The stream's order keeps its uses apart.
    scratch: Allocation,
}

pub struct Verdict {
    pub wrong: u64,
    pub first_wrong_index: u64,
    pub is_any_expected_written: bool,
}

pub fn word(value: u64) -> Vec<u8> {
    value.to_le_bytes().into()
}

/// The kernels' `Elements`.
fn elements(buffer: &Buffer) -> Vec<u8> {
    let class: u32 = match buffer.element {
        ElementType::F16 => 2,
        ElementType::Bf16 => 3,
        ElementType::F32 => 4,
        ElementType::F64 => 5,
        integer => integer.is_signed_integer().into(),
    };
    [
        word(buffer.length),
        word(buffer.element.bytes() as u64 | u64::from(class) << 32),
    ]
    .concat()
}

impl Support {
    pub fn new(stream: Stream, sm_count: u32) -> Result<Self> {
        let (module, scratch) = (
            Module::load(PTX.as_bytes())?,
            Allocation::new(SCRATCH_BYTES)?,
        );
        Ok(Self {
            module,
            stream,
            most_blocks: sm_count * BLOCKS_PER_SM,
            scratch,
        })
    }

    fn for_each_element(&self, kernel: &str, buffer: &Buffer, arguments: &[Vec<u8>]) -> Result<()> {
        let blocks = buffer
            .length
            .div_ceil(THREADS.into())
            .clamp(1, self.most_blocks.into()) as u32;
        self.stream.launch(
            &self.module.function(kernel)?,
            Shape::line(blocks, THREADS),
            arguments,
        )
    }

    pub fn fill(&self, buffer: &Buffer, span: Span, blobs: &Blobs) -> Result<()> {
        let (kernel, words) = match buffer.fill {
            Fill::Poison => return self.stream.set_bytes(span, POISON_BYTE),
            Fill::Constant(0) => return self.stream.set_bytes(span, 0),
            Fill::Data(id) => return self.stream.upload(buffer.data(id, blobs)?, span),
            Fill::Constant(bits) => ("fill_cycle", self.stage(&[bits])?),
            Fill::Cycle(ref bits) => ("fill_cycle", self.stage(bits)?),
            Fill::Formula(ref formula) => ("fill_formula", self.stage(formula.words())?),
            Fill::Index => ("fill_index", vec![]),
            Fill::RandomInteger { seed, low, span } => {
                ("fill_random_integer", vec![seed, low, span])
            }
            Fill::RandomFloat { seed, low, high } => {
                let precision = buffer.element.precision().unwrap_or(f64::MANTISSA_DIGITS);
                (
                    "fill_random_float",
                    vec![seed, low.to_bits(), high.to_bits(), precision.into()],
                )
            }
        };
        let arguments: Vec<_> = [word(span.address), elements(buffer)]
            .into_iter()
            .chain(words.into_iter().map(word))
            .collect();
        self.for_each_element(kernel, buffer, &arguments)
    }

    /// Puts the words on the device, and gives their address and count.
    fn stage(&self, words: &[u64]) -> Result<Vec<u64>> {
        if !(1..=SCRATCH_BYTES / 8).contains(&words.len()) {
            return Err(Reason::new(
                ReasonCode::BadLaunch,
                format!("a fill cannot list {} values", words.len()),
            ));
        }
        self.stream.upload(
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
            self.scratch.span(),
        )?;
        Ok(vec![self.scratch.span().address, words.len() as u64])
    }

    pub fn compare(
        &self,
        buffer: &Buffer,
        actual: Span,
        expected: Span,
        tolerance: Tolerance,
    ) -> Result<Verdict> {
        let verdict = self.scratch.span().part(0, 24);
        self.stream.set_bytes(verdict, 0)?;
        let [actual, expected, absolute, relative, out] = [
            actual.address,
            expected.address,
            tolerance.absolute.to_bits(),
            tolerance.relative.to_bits(),
            verdict.address,
        ]
        .map(word);
        self.for_each_element(
            "compare",
            buffer,
            &[actual, expected, elements(buffer), absolute, relative, out],
        )?;
        let bytes = self.stream.download(verdict)?;
        let field = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        Ok(Verdict {
            wrong: field(0),
            first_wrong_index: !field(1),
            is_any_expected_written: field(2) != 0,
        })
    }
}
