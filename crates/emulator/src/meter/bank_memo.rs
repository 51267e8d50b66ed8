//! Remembers each instruction's latest bank passes, since most repeat one pattern at different addresses.

use super::Request;
use crate::lanes::{Mask, Row};
use crate::program::Action;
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
        let Request {
            access,
            mask,
            addresses,
            ..
        } = *request;
        // A shift by whole words only rotates the banks. Kepler's also pair up words by their row.
        let period = if banks == Banks::Kepler { 256 } else { 4 };
        let shift = addresses[0].wrapping_sub(self.addresses[0]);
        let changes = addresses
            .iter()
            .zip(&self.addresses)
            .fold(0, |bits, (new, old)| {
                bits | (new.wrapping_sub(*old) ^ shift)
            });
        if changes != 0
            || shift & (period - 1) != 0
            || (mask, access.machine_bytes) != (self.mask, self.bytes)
        {
            let passes = banks.passes(
                addresses,
                mask,
                access.machine_bytes,
                access.action == Action::Store,
            );
            *self = Self {
                addresses: *addresses,
                mask,
                bytes: access.machine_bytes,
                passes,
            };
        }
        self.passes
    }
}
