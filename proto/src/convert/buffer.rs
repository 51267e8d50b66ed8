//! Buffers and their fills on the wire.

use warpfleet_model::{Buffer, ElementType, Fill, Formula};

use super::relocations::relocations_in;
use super::{Malformed, blob_id, required};
use crate::v1;
use crate::v1::buffer::Fill as WireFill;

impl From<&Buffer> for v1::Buffer {
    fn from(buffer: &Buffer) -> Self {
        let fill = match buffer.fill {
            Fill::Poison => WireFill::Poison(true),
            Fill::Constant(bits) => WireFill::ConstantBits(bits),
            Fill::Index => WireFill::Index(true),
            Fill::RandomInteger { seed, low, span } => {
                WireFill::RandomInteger(v1::buffer::RandomInteger { seed, low, span })
            }
            Fill::RandomFloat { seed, low, high } => {
                WireFill::RandomFloat(v1::buffer::RandomFloat { seed, low, high })
            }
            Fill::Normal {
                seed,
                mean,
                deviation,
            } => WireFill::Normal(v1::buffer::Normal {
                seed,
                mean,
                deviation,
            }),
            Fill::Cycle(ref bits) => WireFill::Cycle(v1::buffer::Words {
                words: bits.clone(),
            }),
            Fill::Formula(ref formula) => WireFill::Formula(v1::buffer::Words {
                words: formula.words().into(),
            }),
            Fill::Data(id) => WireFill::DataBlob(id.0.into()),
        };
        let relocations = &buffer.relocations;
        Self {
            name: buffer.name.clone(),
            element: buffer.element.to_string(),
            length: buffer.length,
            is_symbol: buffer.is_symbol,
            fill: Some(fill),
            pointers: relocations.pointers.iter().map(Into::into).collect(),
            tensor_maps: relocations.tensor_maps.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<v1::Buffer> for Buffer {
    type Error = Malformed;

    fn try_from(wire: v1::Buffer) -> Result<Self, Malformed> {
        let fill = match required(wire.fill, "buffer's fill")? {
            WireFill::Poison(_) => Fill::Poison,
            WireFill::ConstantBits(bits) => Fill::Constant(bits),
            WireFill::Index(_) => Fill::Index,
            WireFill::RandomInteger(v1::buffer::RandomInteger { seed, low, span }) => {
                Fill::RandomInteger { seed, low, span }
            }
            WireFill::RandomFloat(v1::buffer::RandomFloat { seed, low, high }) => {
                Fill::RandomFloat { seed, low, high }
            }
            WireFill::Normal(v1::buffer::Normal {
                seed,
                mean,
                deviation,
            }) => Fill::Normal {
                seed,
                mean,
                deviation,
            },
            WireFill::Cycle(cycle) => Fill::Cycle(cycle.words),
            WireFill::Formula(formula) => match Formula::new(formula.words) {
                Some(formula) => Fill::Formula(formula),
                None => return Err(Malformed::new("a fill's formula is broken")),
            },
            WireFill::DataBlob(id) => Fill::Data(blob_id(&id)?),
        };
        let plain = Self::new(wire.name, element_type(&wire.element)?, wire.length, fill);
        Ok(Self {
            is_symbol: wire.is_symbol,
            relocations: relocations_in("buffer", plain.bytes(), wire.pointers, wire.tensor_maps)?,
            ..plain
        })
    }
}

pub(super) fn element_type(name: &str) -> Result<ElementType, Malformed> {
    name.parse()
        .map_err(|_| Malformed(format!("`{name}` is no type")))
}
