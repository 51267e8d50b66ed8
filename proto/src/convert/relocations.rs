//! The pointers and tensor maps of arguments and buffers on the wire.

use warpfleet_model::{Pointer, Relocations, TensorMap};

use super::buffer::element_type;
use super::{Malformed, convert_all};
use crate::v1;

/// Makes sure that each place lies inside its `holder`. The launch checks what they point to.
pub(super) fn relocations_in(
    holder: &str,
    holder_bytes: u64,
    pointers: Vec<v1::argument::Pointer>,
    tensor_maps: Vec<v1::argument::TensorMap>,
) -> Result<Relocations, Malformed> {
    let relocations = Relocations {
        pointers: pointers.into_iter().map(Into::into).collect(),
        tensor_maps: convert_all(tensor_maps)?,
    };
    for pointer in &relocations.pointers {
        if (pointer.at_byte + Pointer::BYTES) as u64 > holder_bytes {
            return Err(Malformed(format!("a pointer lies outside its {holder}")));
        }
    }
    for map in &relocations.tensor_maps {
        if (map.at_byte + TensorMap::BYTES) as u64 > holder_bytes {
            return Err(Malformed(format!("a tensor map lies outside its {holder}")));
        }
        if !map.at_byte.is_multiple_of(TensorMap::ALIGNMENT) {
            return Err(Malformed(format!(
                "a tensor map is misaligned in its {holder}"
            )));
        }
    }
    Ok(relocations)
}

impl From<&Pointer> for v1::argument::Pointer {
    fn from(pointer: &Pointer) -> Self {
        Self {
            at_byte: pointer.at_byte as u32,
            buffer: pointer.buffer as u32,
            offset_bytes: pointer.offset_bytes,
        }
    }
}

impl From<v1::argument::Pointer> for Pointer {
    fn from(wire: v1::argument::Pointer) -> Self {
        Self {
            at_byte: wire.at_byte as usize,
            buffer: wire.buffer as usize,
            offset_bytes: wire.offset_bytes,
        }
    }
}

impl From<&TensorMap> for v1::argument::TensorMap {
    fn from(map: &TensorMap) -> Self {
        Self {
            at_byte: map.at_byte as u32,
            buffer: map.buffer as u32,
            offset_bytes: map.offset_bytes,
            element: map.element.to_string(),
            shape: map.shape.clone(),
            stride_bytes: map.strides.clone(),
            box_shape: map.box_shape.clone(),
            element_strides: map.element_strides.clone(),
            swizzle_bytes: map.swizzle_bytes,
            fills_with_nan: map.fills_with_nan,
            l2_promotion_bytes: map.l2_promotion_bytes,
        }
    }
}

/// The launch validates the map, since that takes its buffer.
impl TryFrom<v1::argument::TensorMap> for TensorMap {
    type Error = Malformed;

    fn try_from(wire: v1::argument::TensorMap) -> Result<Self, Malformed> {
        Ok(Self {
            at_byte: wire.at_byte as usize,
            buffer: wire.buffer as usize,
            offset_bytes: wire.offset_bytes,
            element: element_type(&wire.element)?,
            shape: wire.shape,
            strides: wire.stride_bytes,
            box_shape: wire.box_shape,
            element_strides: wire.element_strides,
            swizzle_bytes: wire.swizzle_bytes,
            fills_with_nan: wire.fills_with_nan,
            l2_promotion_bytes: wire.l2_promotion_bytes,
        })
    }
}
