//! Moves data between registers and a memory, once the addresses have been checked.

use super::{GlobalMemory, Words, atomic};
use crate::lanes::{Mask, Row, extend, lanes_of};
use crate::program::{Access, Action};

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

/// One element of an access, in every lane.
pub struct Transfer<'a> {
    pub access: &'a Access,
    pub mask: Mask,
    pub addresses: &'a Row,
    pub offset: u64,
    pub operands: [&'a Row; 2],
}

impl Transfer<'_> {
    pub fn run(&self, storage: &mut impl Storage, loaded: &mut Row) {
        let (element, bytes) = (self.access.element, self.access.element.bytes());
        let places = lanes_of(self.mask).map(|lane| (lane, self.addresses[lane] + self.offset));
        let [first, second] = self.operands;
        match self.access.action {
            Action::Store => {
                places.for_each(|(lane, address)| storage.set(address, bytes, first[lane]))
            }
            Action::Atomic(operation) => places.for_each(|(lane, address)| {
                loaded[lane] = storage.get(address, bytes);
                storage.set(
                    address,
                    bytes,
                    atomic::apply(operation, element, loaded[lane], first[lane], second[lane]),
                );
            }),
            _ => {
                if self.mask == Mask::MAX {
                    loaded
                        .iter_mut()
                        .zip(self.addresses)
                        .for_each(|(bits, address)| {
                            *bits = storage.get(address + self.offset, bytes)
                        });
                } else {
                    places.for_each(|(lane, address)| loaded[lane] = storage.get(address, bytes));
                }
                // A load may target a register wider than its type.
                if element.is_signed() {
                    loaded
                        .iter_mut()
                        .for_each(|bits| *bits = extend(*bits, element));
                } else {
                    let kept = extend(u64::MAX, element);
                    loaded.iter_mut().for_each(|bits| *bits &= kept);
                }
            }
        }
    }
}
