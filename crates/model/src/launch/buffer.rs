//! Device buffers and what they hold before a launch.

use super::element::bits_from;
use super::random::{random_bits, scale_to_fraction, scale_to_span, standard_normal};
use crate::{BlobId, Blobs, ElementType, Formula, POISON_BYTE, Reason, ReasonCode, Relocations};

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub name: String,
    pub element: ElementType,
    /// The number of elements.
    pub length: u64,
    pub fill: Fill,
    /// Nothing is allocated. The contents go into the module's `__constant__` or `__device__` variable called `name`.
    pub is_symbol: bool,
    /// These are written over the fill.
    pub relocations: Relocations,
}

/// A generated fill is a pure function of the element's index, so that any part can be made on demand.
#[derive(Clone, Debug, PartialEq)]
pub enum Fill {
    /// Every byte is `POISON_BYTE`. Outputs get this, so that an element that no kernel wrote cannot pass a check.
    Poison,
    /// Every element has these bits.
    Constant(u64),
    /// Each element is its own index, which wraps in integer types.
    Index,
    /// Each element is `low` plus a random offset from 0 to `span`, inclusive, in wrapping arithmetic.
    RandomInteger {
        seed: u64,
        low: u64,
        span: u64,
    },
    /// The elements are uniformly distributed from `low` up to `high`.
    RandomFloat {
        seed: u64,
        low: f64,
        high: f64,
    },
    /// The elements are normally distributed. Only floating-point types have this fill.
    Normal {
        seed: u64,
        mean: f64,
        deviation: f64,
    },
    /// The elements repeat these bit patterns.
    Cycle(Vec<u64>),
    Formula(Formula),
    /// The blob holds exactly as many elements as the buffer does, in little-endian order.
    Data(BlobId),
}

impl Buffer {
    /// A buffer that is allocated, and holds no pointers.
    pub fn new(name: impl Into<String>, element: ElementType, length: u64, fill: Fill) -> Self {
        Self {
            name: name.into(),
            element,
            length,
            fill,
            is_symbol: false,
            relocations: Relocations::default(),
        }
    }

    /// Saturates, so that an absurd length is simply too large for every device.
    pub fn bytes(&self) -> u64 {
        self.length.saturating_mul(self.element.bytes() as u64)
    }

    pub fn contents<'a>(&'a self, blobs: &'a Blobs) -> Result<Contents<'a>, Reason> {
        let data = match self.fill {
            Fill::Data(id) => self.data(id, blobs)?,
            _ => &[],
        };
        Ok(Contents { buffer: self, data })
    }

    /// Looks up a blob, and fails unless it is as long as this buffer.
    pub fn data<'a>(&self, id: BlobId, blobs: &'a Blobs) -> Result<&'a [u8], Reason> {
        let data = blobs.get(id)?;
        if data.len() as u64 != self.bytes() {
            let text = format!(
                "`{}` holds {} bytes, but its data has {}",
                self.name,
                self.bytes(),
                data.len()
            );
            return Err(Reason::new(ReasonCode::BadLaunch, text));
        }
        Ok(data)
    }
}

/// A buffer's contents before the launch, made on demand.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    buffer: &'a Buffer,
    /// It is empty unless the fill is `Fill::Data`.
    data: &'a [u8],
}

impl Contents<'_> {
    /// The bits of several elements. This is quicker than asking for each.
    pub fn elements<const N: usize>(&self, indices: &[u64; N]) -> [u64; N] {
        match self.buffer.fill {
            Fill::Formula(ref formula) => formula
                .evaluate_all(indices)
                .map(|result| self.bits_of_formula_result(result)),
            _ => indices.map(|index| self.element(index)),
        }
    }

    #[inline]
    fn bits_of_formula_result(&self, result: u64) -> u64 {
        let element = self.buffer.element;
        if element.is_float() {
            element.bits_of_float(f64::from_bits(result))
        } else {
            element.truncate(result)
        }
    }

    /// The bits of the element at `index`.
    #[inline]
    pub fn element(&self, index: u64) -> u64 {
        let element = self.buffer.element;
        match self.buffer.fill {
            Fill::Poison => element.truncate(u64::from_le_bytes([POISON_BYTE; 8])),
            Fill::Constant(bits) => element.truncate(bits),
            Fill::Index => element.bits_of_integer(index.into()),
            Fill::RandomInteger { seed, low, span } => {
                let offset = scale_to_span(random_bits(seed, index), span);
                element.truncate(low.wrapping_add(offset))
            }
            Fill::RandomFloat { seed, low, high } => {
                let fraction = scale_to_fraction(random_bits(seed, index), element);
                element.bits_of_float(low + fraction * (high - low))
            }
            Fill::Normal {
                seed,
                mean,
                deviation,
            } => element.bits_of_float(mean + deviation * standard_normal(seed, index)),
            Fill::Cycle(ref patterns) => match index.checked_rem(patterns.len() as u64) {
                Some(position) => element.truncate(patterns[position as usize]),
                None => 0,
            },
            Fill::Formula(ref formula) => self.bits_of_formula_result(formula.evaluate(index)),
            Fill::Data(_) => {
                let mut elements = self.data.chunks_exact(element.bytes());
                elements.nth(index as usize).map_or(0, bits_from)
            }
        }
    }

    /// Writes the bytes from `byte_offset` on into `out`, which may start and end inside an element.
    pub fn read(&self, byte_offset: u64, mut out: &mut [u8]) {
        let element_bytes = self.buffer.element.bytes();
        let mut index = byte_offset / element_bytes as u64;
        let mut start = (byte_offset % element_bytes as u64) as usize;
        while !out.is_empty() {
            let length = (element_bytes - start).min(out.len());
            let (part, rest) = out.split_at_mut(length);
            part.copy_from_slice(&self.element(index).to_le_bytes()[start..start + length]);

            out = rest;
            index = index.wrapping_add(1);
            start = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn buffer(element: ElementType, fill: Fill, length: u64) -> Buffer {
        Buffer::new("data", element, length, fill)
    }

    fn elements(element: ElementType, fill: Fill, length: u64) -> Vec<u64> {
        let buffer = buffer(element, fill, length);
        let blobs = Blobs::default();
        let contents = buffer.contents(&blobs).unwrap();
        (0..length).map(|index| contents.element(index)).collect()
    }

    #[test]
    fn unbounded_random_integers_are_splitmix64() {
        let fill = Fill::RandomInteger {
            seed: 0,
            low: 0,
            span: u64::MAX,
        };
        assert_eq!(
            elements(ElementType::U64, fill, 2),
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }

    #[test]
    fn bounded_random_integers_reach_both_ends() {
        let fill = Fill::RandomInteger {
            seed: 1,
            low: -2i64 as u64,
            span: 4,
        };
        let values: BTreeSet<_> = elements(ElementType::I16, fill, 200)
            .into_iter()
            .map(|bits| ElementType::I16.to_integer(bits))
            .collect();
        assert_eq!(Vec::from_iter(values), [-2, -1, 0, 1, 2]);
    }

    #[test]
    fn random_floats_stay_below_one_in_every_type() {
        for element in [
            ElementType::E4m3,
            ElementType::E5m2,
            ElementType::F16,
            ElementType::Bf16,
            ElementType::F32,
            ElementType::F64,
        ] {
            let fill = Fill::RandomFloat {
                seed: 7,
                low: 0.0,
                high: 1.0,
            };
            let values: Vec<_> = elements(element, fill, 20_000)
                .into_iter()
                .map(|bits| element.to_float(bits))
                .collect();
            assert!(
                values.iter().all(|value| (0.0..1.0).contains(value)),
                "{element}"
            );

            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let half_a_step = 0.5f64.powi(element.precision().unwrap() as i32 + 1);
            assert!((mean + half_a_step - 0.5).abs() < 0.01, "{element}");
        }
    }

    #[test]
    fn a_read_may_start_and_end_inside_elements() {
        let buffer = buffer(ElementType::U32, Fill::Index, 300);
        let blobs = Blobs::default();
        let mut bytes = [9; 6];
        buffer
            .contents(&blobs)
            .unwrap()
            .read(4 * 257 + 1, &mut bytes);
        assert_eq!(bytes, [1, 0, 0, 2, 1, 0]);
    }
}
