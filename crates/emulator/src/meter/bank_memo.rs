//! Remembers an instruction's latest bank passes, because most instructions repeat one pattern of
//! addresses at different offsets.

use super::Request;
use crate::ir::Action;
use crate::lanes::{Mask, Row};
use crate::rules::{Banks, Passes};

#[derive(Clone, Default)]
pub struct BankMemo {
    addresses: Row,
    mask: Mask,
    bytes: u32,
    passes: Passes,
}

impl BankMemo {
    pub fn passes(&mut self, banks: Banks, request: &Request) -> Passes {
        if !self.has_same_pattern(banks, request) {
            let bytes = request.access.machine_bytes;
            let is_store = request.access.action == Action::Store;
            *self = Self {
                addresses: *request.addresses,
                mask: request.mask,
                bytes,
                passes: banks.passes(request.addresses, request.mask, bytes, is_store),
            };
        }
        self.passes
    }

    #[inline]
    fn has_same_pattern(&self, banks: Banks, request: &Request) -> bool {
        // A shift by whole words only rotates the banks. Kepler also pairs up words by their row,
        // so there the shift must be by whole rows.
        let period = if banks == Banks::Kepler { 256 } else { 4 };
        let shift = request.addresses[0].wrapping_sub(self.addresses[0]);

        // This loop has no early exit, so that it vectorises.
        let mut differing_bits = 0;
        for (new, old) in request.addresses.iter().zip(&self.addresses) {
            differing_bits |= new.wrapping_sub(*old) ^ shift;
        }
        differing_bits == 0
            && shift & (period - 1) == 0
            && request.mask == self.mask
            && request.access.machine_bytes == self.bytes
    }
}
