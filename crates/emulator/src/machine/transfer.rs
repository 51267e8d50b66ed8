//! Moves data between registers and a memory, once the addresses have been checked.

use super::{GlobalMemory, Words, atomic};
use crate::ir::{Access, Action, Atomic};
use crate::lanes::{Mask, Row, extend, lanes_of};

pub trait Storage {
    fn get(&self, address: u64, bytes: u32) -> u64;
    fn set(&mut self, address: u64, bytes: u32, value: u64);
}

impl Storage for Words {
    #[inline]
    fn get(&self, address: u64, _: u32) -> u64 {
        self.read(address)
    }

    #[inline]
    fn set(&mut self, address: u64, bytes: u32, value: u64) {
        self.write(address, bytes, value);
    }
}

impl Storage for GlobalMemory<'_> {
    #[inline]
    fn get(&self, address: u64, bytes: u32) -> u64 {
        self.read(address, bytes)
    }

    #[inline]
    fn set(&mut self, address: u64, bytes: u32, value: u64) {
        self.write(address, bytes, value);
    }
}

/// Transfers one element of an access's vector, in every lane.
pub struct Transfer<'a> {
    pub access: &'a Access,
    pub mask: Mask,
    pub addresses: &'a Row,
    /// The element's offset within the vector, in bytes.
    pub offset: u64,
    /// What a store writes, or the operand of an atomic.
    pub values: &'a Row,
    /// What a compare-and-swap writes.
    pub swap_values: &'a Row,
}

impl Transfer<'_> {
    pub fn run(&self, storage: &mut impl Storage, loaded: &mut Row) {
        match self.access.action {
            Action::Store => self.store(storage),
            Action::Atomic(operation) => self.update(operation, storage, loaded),
            Action::Load | Action::CopyToShared { .. } => self.load(storage, loaded),
        }
    }

    #[inline]
    fn address(&self, lane: usize) -> u64 {
        self.addresses[lane] + self.offset
    }

    #[inline]
    fn store(&self, storage: &mut impl Storage) {
        let bytes = self.access.element.bytes();
        for lane in lanes_of(self.mask) {
            storage.set(self.address(lane), bytes, self.values[lane]);
        }
    }

    #[inline]
    fn update(&self, operation: Atomic, storage: &mut impl Storage, loaded: &mut Row) {
        let element = self.access.element;
        let bytes = element.bytes();
        for lane in lanes_of(self.mask) {
            let address = self.address(lane);
            let old = storage.get(address, bytes);
            let new = atomic::apply(
                operation,
                element,
                old,
                self.values[lane],
                self.swap_values[lane],
            );
            storage.set(address, bytes, new);
            loaded[lane] = old;
        }
    }

    #[inline]
    fn load(&self, storage: &impl Storage, loaded: &mut Row) {
        let element = self.access.element;
        let bytes = element.bytes();
        // A whole warp is the usual case, and a plain loop is faster than one over the mask.
        if self.mask == Mask::MAX {
            for (lane, value) in loaded.iter_mut().enumerate() {
                *value = storage.get(self.address(lane), bytes);
            }
        } else {
            for lane in lanes_of(self.mask) {
                loaded[lane] = storage.get(self.address(lane), bytes);
            }
        }

        // A load may target a register that is wider than its type.
        if element.is_signed() {
            for value in loaded {
                *value = extend(*value, element);
            }
        } else {
            let kept_bits = extend(u64::MAX, element);
            for value in loaded {
                *value &= kept_bits;
            }
        }
    }
}
