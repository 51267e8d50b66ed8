//! Finds the pointers and tensor maps in arguments and data, so that a replay can put its buffers anywhere.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use warpfleet_model::{Buffer, ElementType, Fill, Pointer, Relocations, TensorMap};

use crate::record::words_of;
use crate::wire::EncodedMap;

/// CUTLASS and Triton clear this bit of a small tensor's map after the driver has encoded it.
const PATCHED_BIT: u8 = 1 << 5;
const PATCHED_BYTE: usize = 10;

/// Where the buffers lay in the program.
pub struct AddressSpace {
    /// Each buffer's index and end, by its start.
    by_start: BTreeMap<u64, Placed>,
    bounds: RangeInclusive<u64>,
    tensor_maps: Vec<EncodedMap>,
}

struct Placed {
    buffer: usize,
    end: u64,
}

impl AddressSpace {
    pub fn new(ranges: &[Range<u64>], tensor_maps: Vec<EncodedMap>) -> Self {
        let lowest = ranges
            .iter()
            .map(|range| range.start)
            .min()
            .unwrap_or(u64::MAX);
        let highest = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let placed = ranges.iter().enumerate().map(|(buffer, range)| {
            (
                range.start,
                Placed {
                    buffer,
                    end: range.end,
                },
            )
        });
        Self {
            by_start: placed.collect(),
            bounds: lowest..=highest,
            tensor_maps,
        }
    }

    /// Every aligned word of `bytes` that points into a buffer, or just behind it.
    pub fn pointers_in(&self, bytes: &[u8]) -> impl Iterator<Item = Pointer> {
        words_of(bytes)
            .filter(|word| self.bounds.contains(&word.value))
            .filter_map(|word| {
                let (start, placed) = self.by_start.range(..=word.value).next_back()?;
                (word.value <= placed.end).then_some(Pointer {
                    at_byte: word.at_byte,
                    buffer: placed.buffer,
                    offset_bytes: word.value - start,
                })
            })
    }

    /// A tensor map that files cannot describe stays as it is, except for the address at its start.
    ///
    /// `alignment` is the most that the holder of `bytes` can have.
    pub fn relocations_in(&self, bytes: &[u8], alignment: usize) -> Relocations {
        let mut relocations = Relocations::default();
        if alignment < Pointer::BYTES {
            return relocations;
        }
        let mut end_of_map = 0;
        for pointer in self.pointers_in(bytes) {
            if pointer.at_byte < end_of_map {
                continue;
            }
            match self
                .tensor_map_at(pointer, bytes)
                .filter(|_| alignment >= TensorMap::ALIGNMENT)
            {
                Some(map) => {
                    end_of_map = pointer.at_byte + TensorMap::BYTES;
                    relocations.tensor_maps.push(map);
                }
                None => relocations.pointers.push(pointer),
            }
        }
        relocations
    }

    fn tensor_map_at(&self, pointer: Pointer, bytes: &[u8]) -> Option<TensorMap> {
        let found = bytes[pointer.at_byte..]
            .get(..TensorMap::BYTES)
            .filter(|_| pointer.at_byte.is_multiple_of(TensorMap::ALIGNMENT))?;
        let encoded = self
            .tensor_maps
            .iter()
            .find(|map| is_same_map(&map.encoded.0, found))?;
        let map = decode(encoded, pointer)?;

        let (start, placed) = self.by_start.range(..=encoded.address).next_back()?;
        let whole = Buffer::new("", ElementType::U8, placed.end - start, Fill::Poison);
        map.validate(&whole).is_ok().then_some(map)
    }
}

fn is_same_map(encoded: &[u8], found: &[u8]) -> bool {
    let is_same_byte = |(at, (own, other)): (usize, (&u8, &u8))| {
        own == other || (at == PATCHED_BYTE && own ^ other == PATCHED_BIT)
    };
    encoded.len() == found.len() && encoded.iter().zip(found).enumerate().all(is_same_byte)
}

/// The lists are in the order of the driver's enums.
fn decode(map: &EncodedMap, pointer: Pointer) -> Option<TensorMap> {
    use ElementType::*;

    let elements = [U8, U16, U32, I32, U64, I64, F16, F32, F64, Bf16];
    let decoded = TensorMap {
        at_byte: pointer.at_byte,
        buffer: pointer.buffer,
        offset_bytes: pointer.offset_bytes,
        element: *elements.get(map.data_type as usize)?,
        shape: map.shape.clone(),
        strides: map.strides.clone(),
        box_shape: map.box_shape.clone(),
        element_strides: map.element_strides.clone(),
        swizzle_bytes: *[0, 32, 64, 128].get(map.swizzle as usize)?,
        fills_with_nan: map.out_of_bounds != 0,
        l2_promotion_bytes: *[0, 64, 128, 256].get(map.l2_promotion as usize)?,
    };
    (map.interleave == 0).then_some(decoded)
}

/// The bytes that the relocations replace.
pub fn places_of(relocations: &Relocations) -> impl Iterator<Item = Range<usize>> {
    let pointers = relocations
        .pointers
        .iter()
        .map(|pointer| pointer.at_byte..pointer.at_byte + Pointer::BYTES);
    pointers.chain(
        relocations
            .tensor_maps
            .iter()
            .map(|map| map.at_byte..map.at_byte + TensorMap::BYTES),
    )
}

/// The program's addresses mean nothing elsewhere, and would make equal data differ from one capture to the next.
pub fn clear_places(bytes: &mut [u8], relocations: &Relocations) {
    for place in places_of(relocations) {
        bytes[place].fill(0);
    }
}
