//! A kernel's arguments, and the addresses in arguments and buffers, which are known only once the buffers are allocated.

use crate::{Part, TensorMap};

/// One kernel parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub bytes: Vec<u8>,
    pub relocations: Relocations,
}

/// The places in an argument or a buffer that get an address or a tensor map. Each lies wholly inside its holder.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relocations {
    pub pointers: Vec<Pointer>,
    pub tensor_maps: Vec<TensorMap>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pointer {
    /// Where the address goes.
    pub at_byte: usize,
    /// An index into the launch's buffers.
    pub buffer: usize,
    /// The distance from the buffer's start, which is at most the buffer's size.
    pub offset_bytes: u64,
}

impl Pointer {
    pub const BYTES: usize = 8;
    /// The most pointers and tensor maps in all of a launch's buffers.
    pub const MAX_IN_BUFFERS: usize = 100_000;
}

/// Bytes that replace a part of an argument or a buffer.
pub struct Patch {
    pub at_byte: usize,
    pub bytes: Vec<u8>,
}

impl Patch {
    /// What of the patch falls into a part of its buffer, with its place counted from the part's start.
    pub fn within(&self, part: Part) -> Option<Self> {
        let part_start = part.at_byte as usize;
        let start = self.at_byte.max(part_start);
        let end = (self.at_byte + self.bytes.len()).min(part_start + part.bytes() as usize);
        (start < end).then(|| Self {
            at_byte: start - part_start,
            bytes: self.bytes[start - self.at_byte..end - self.at_byte].into(),
        })
    }

    pub fn apply_to(&self, bytes: &mut [u8]) {
        bytes[self.at_byte..][..self.bytes.len()].copy_from_slice(&self.bytes);
    }
}

impl Relocations {
    pub fn is_empty(&self) -> bool {
        self.pointers.is_empty() && self.tensor_maps.is_empty()
    }

    /// The indices of the buffers that the pointers and the maps lead to.
    pub fn buffers(&self) -> impl Iterator<Item = usize> {
        let pointed_to = self.pointers.iter().map(|pointer| pointer.buffer);
        pointed_to.chain(self.tensor_maps.iter().map(|map| map.buffer))
    }

    /// What goes into each place, given the buffers' `addresses`. Each back end has its own format of
    /// tensor maps, so it gives `encode`, which gets a map and the address of its tensor.
    pub fn patches<E>(
        &self,
        addresses: &[u64],
        encode: impl Fn(&TensorMap, u64) -> Result<[u8; TensorMap::BYTES], E>,
    ) -> Result<Vec<Patch>, E> {
        let mut patches: Vec<Patch> = Vec::new();
        for pointer in &self.pointers {
            let address = addresses[pointer.buffer].wrapping_add(pointer.offset_bytes);
            match patches.last_mut() {
                Some(last) if last.at_byte + last.bytes.len() == pointer.at_byte => {
                    last.bytes.extend(address.to_le_bytes());
                }
                _ => patches.push(Patch {
                    at_byte: pointer.at_byte,
                    bytes: address.to_le_bytes().into(),
                }),
            }
        }
        for map in &self.tensor_maps {
            let address = addresses[map.buffer].wrapping_add(map.offset_bytes);
            patches.push(Patch {
                at_byte: map.at_byte,
                bytes: encode(map, address)?.into(),
            });
        }
        Ok(patches)
    }
}

impl Argument {
    pub fn scalar(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: bytes.into(),
            relocations: Relocations::default(),
        }
    }

    pub fn buffer(buffer: usize) -> Self {
        Self::pointer(buffer, 0)
    }

    pub fn pointer(buffer: usize, offset_bytes: u64) -> Self {
        let mut argument = Self::scalar([0; Pointer::BYTES]);
        argument.relocations.pointers.push(Pointer {
            at_byte: 0,
            buffer,
            offset_bytes,
        });
        argument
    }

    pub fn tensor_map(map: TensorMap) -> Self {
        let mut argument = Self::scalar([0; TensorMap::BYTES]);
        argument.relocations.tensor_maps.push(map);
        argument
    }

    /// The parameter's bytes, with the patches of `Relocations::patches`.
    pub fn resolve<E>(
        &self,
        addresses: &[u64],
        encode: impl Fn(&TensorMap, u64) -> Result<[u8; TensorMap::BYTES], E>,
    ) -> Result<Vec<u8>, E> {
        let mut bytes = self.bytes.clone();
        for patch in self.relocations.patches(addresses, encode)? {
            patch.apply_to(&mut bytes);
        }
        Ok(bytes)
    }
}
