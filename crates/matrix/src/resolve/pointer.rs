//! Resolves pointers: where an argument points, and which pointers and tensor maps a buffer holds.

use warpfleet_model::{Pointer, Relocations, TensorMap};

use super::Resolver;
use crate::benchmark::{ArgumentKind, ArgumentSpec, BufferSpec, FillSpec, SlotContents, SlotSpec};
use crate::error::Result;
use crate::expression::{Expression, Scope};

/// This limit also stops a pointer that names itself.
const MAX_POINTER_STEPS: usize = 8;
/// A place in a buffer has 32 bits on the wire.
const MAX_SLOT_BYTE: u32 = u32::MAX - TensorMap::BYTES as u32;

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub buffer: usize,
    pub offset_bytes: u64,
    /// An `offset` counts items of this size, as C's pointer arithmetic does.
    item_bytes: usize,
}

/// The slots of one buffer, as they are laid out.
#[derive(Default)]
struct Layout {
    relocations: Relocations,
    /// Where the next slot goes, unless it says otherwise.
    next_byte: usize,
    /// The end of the furthest slot.
    end_byte: usize,
}

impl<'a> Resolver<'a> {
    /// Where an argument points, once it is moved by `offset`. That is nowhere for a null pointer.
    pub(super) fn address(
        &mut self,
        named: &'a ArgumentSpec,
        offset: Option<&Expression>,
        scope: &Scope<'_>,
    ) -> Result<Option<Address>> {
        let mut offsets = Vec::from_iter(offset);
        let mut spec = named;
        for _ in 0..MAX_POINTER_STEPS {
            spec = self.description_of(spec)?;
            match &spec.kind {
                ArgumentKind::NullPointer if offsets.is_empty() => return Ok(None),
                ArgumentKind::Pointer { target, offset, .. } => {
                    offsets.extend(offset);
                    spec = target;
                }
                ArgumentKind::Buffer(buffer) => {
                    offsets.extend(&buffer.offset);
                    let mut address = Address {
                        buffer: self.add_buffer(spec, buffer)?,
                        offset_bytes: 0,
                        item_bytes: self.item_type(buffer)?.bytes(),
                    };
                    for offset in offsets.into_iter().rev() {
                        address = self.moved(address, offset, scope)?;
                    }
                    return Ok(Some(address));
                }
                _ => {
                    return Err(named.at.error(format!(
                        "a buffer is needed here, and `{}` is none",
                        spec.name
                    )));
                }
            }
        }
        Err(named.at.error(format!(
            "`{}` leads through more than {MAX_POINTER_STEPS} pointers",
            named.name
        )))
    }

    /// As `address`, in the present call, and where a null pointer will not do.
    pub(super) fn address_in_buffer(
        &mut self,
        named: &'a ArgumentSpec,
        offset: Option<&Expression>,
    ) -> Result<Address> {
        let scope = self.call_scope.clone();
        self.address(named, offset, &scope)?.ok_or_else(|| {
            named.at.error(format!(
                "a buffer is needed here, and `{}` is none",
                named.name
            ))
        })
    }

    /// As in C, a pointer may point just behind its buffer.
    fn moved(&self, address: Address, offset: &Expression, scope: &Scope<'_>) -> Result<Address> {
        let buffer = &self.launch.buffers[address.buffer];
        let item_bytes = address.item_bytes as i64;
        let items_before = address.offset_bytes as i64 / item_bytes;
        let items_behind = buffer.bytes() as i64 / item_bytes - items_before;
        let what = format!("an offset into `{}`", buffer.name);
        let items = offset.integer_in(scope, &what, -items_before..=items_behind)?;
        Ok(Address {
            offset_bytes: address.offset_bytes.wrapping_add_signed(items * item_bytes),
            ..address
        })
    }

    /// How many bytes the slots of a buffer reach, which sizes a buffer that has no other length.
    pub(super) fn bytes_of_slots(&self, slots: &[SlotSpec]) -> Result<usize> {
        let mut layout = Layout::default();
        let mut total = 0;
        for slot in slots {
            for index in 0..self.repetitions(slot, &mut total)? {
                layout.place(slot, &self.scope.with_index(index))?;
            }
        }
        Ok(layout.end_byte)
    }

    /// Gives each new buffer the pointers and maps that it holds. Those may add further buffers, or lead
    /// back to their own.
    pub(super) fn link_buffers(&mut self) -> Result<()> {
        while let Some(&spec) = self.buffer_specs.get(self.linked_buffers) {
            if let ArgumentKind::Buffer(buffer) = &spec.kind {
                self.link_buffer(self.linked_buffers, buffer)?;
            }
            self.linked_buffers += 1;
        }
        Ok(())
    }

    fn link_buffer(&mut self, buffer: usize, spec: &'a BufferSpec) -> Result<()> {
        let capacity = self.launch.buffers[buffer].bytes();
        let mut layout = Layout::default();
        for slot in &spec.slots {
            let mut total = self.slot_count;
            let repetitions = self.repetitions(slot, &mut total)?;
            self.slot_count = total;

            for index in 0..repetitions {
                let scope = self.scope.with_index(index);
                let at_byte = layout.place(slot, &scope)?;
                if layout.next_byte as u64 > capacity {
                    let name = &self.launch.buffers[buffer].name;
                    return Err(slot.at.error(format!("`{name}` has {capacity} bytes, which leaves no room for an entry at byte {at_byte}")));
                }
                match &slot.contents {
                    SlotContents::Pointer { target, offset } => match self.address(target, offset.as_ref(), &scope)? {
                        Some(address) => layout.relocations.pointers.push(Pointer {
                            at_byte,
                            buffer: address.buffer,
                            offset_bytes: address.offset_bytes,
                        }),
                        None if matches!(spec.fill, FillSpec::Poison | FillSpec::Zero) => {}
                        None => return Err(slot.at.error("only a buffer without a fill can list a null pointer; put zeros into the fill")),
                    },
                    SlotContents::TensorMap(map) => {
                        let map = self.tensor_map(&map.buffer, map)?;
                        layout.relocations.tensor_maps.push(TensorMap { at_byte, ..map });
                    }
                }
            }
        }
        self.launch.buffers[buffer].relocations = layout.relocations;
        Ok(())
    }

    /// How often the slot is repeated. That is added to `total`, which has a limit.
    fn repetitions(&self, slot: &SlotSpec, total: &mut usize) -> Result<u64> {
        let limit = Pointer::MAX_IN_BUFFERS;
        let count = match &slot.count {
            Some(count) => count.integer_in(self.scope, "`count`", 1..=limit as u64)?,
            None => 1,
        };
        *total += count as usize;
        if *total > limit {
            return Err(slot.at.error(format!(
                "a launch's buffers may hold {limit} pointers at most"
            )));
        }
        Ok(count)
    }
}

impl Layout {
    /// Returns the byte at which the slot starts.
    fn place(&mut self, slot: &SlotSpec, scope: &Scope<'_>) -> Result<usize> {
        let (bytes, alignment) = match slot.contents {
            SlotContents::Pointer { .. } => (Pointer::BYTES, Pointer::BYTES),
            SlotContents::TensorMap(_) => (TensorMap::BYTES, TensorMap::ALIGNMENT),
        };
        let mut at_byte = self.next_byte.next_multiple_of(alignment);
        if let Some(stated) = &slot.at_byte {
            at_byte = stated.integer_in(scope, "`at`", 0..=MAX_SLOT_BYTE)? as usize;
            if !at_byte.is_multiple_of(alignment) {
                return Err(stated.at.error(format!(
                    "`at` must be a multiple of {alignment} bytes, not {at_byte}"
                )));
            }
        }
        self.next_byte = at_byte + bytes;
        self.end_byte = self.end_byte.max(self.next_byte);
        Ok(at_byte)
    }
}
