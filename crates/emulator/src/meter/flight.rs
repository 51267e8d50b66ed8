//! The loads that a warp has in flight together. Registers limit how many, and it waits for the slowest.

use super::Time;

/// Registers that hold addresses and sums rather than loaded values.
const OTHER_REGISTERS: u32 = 12;
/// The assembler takes at least this many if that puts more loads in flight.
const LEAST_REGISTERS: u32 = 32;

#[derive(Clone, Copy, Default)]
pub struct Flight {
    done: Time,
    /// When the latest flight that filled the registers was done.
    not_before: Time,
    words: u32,
    /// The places in DRAM that it waits for, and the latest of them.
    places: u32,
    latest_place: u64,
}

impl Flight {
    /// Returns when a load of so many words for each lane can start.
    pub fn join(&mut self, start: Time, words: u32, registers: u32) -> Time {
        if self.words + words > registers.max(LEAST_REGISTERS) - OTHER_REGISTERS {
            self.not_before = self.done;
        }
        let start = start.max(self.not_before);
        if start.if_misses >= self.done.if_misses {
            (self.words, self.places) = (0, 0);
        }
        self.words += words;
        start
    }

    pub fn add_place(&mut self, place: u64) {
        self.places += u32::from(
            std::mem::replace(&mut self.latest_place, place) != place || self.places == 0,
        );
    }

    pub fn places(&self) -> u32 {
        self.places
    }

    pub fn lands(&mut self, done: Time) {
        self.done = self.done.max(done);
    }
}

/// The slowest of so many latencies exceeds one by this many times their spread: about the natural logarithm.
pub fn slowest_of(count: u32) -> f64 {
    // A float's bits are its binary logarithm, with straight lines between the powers of two.
    let above_one = f64::from(count.max(1)).to_bits() - 1f64.to_bits();
    std::f64::consts::LN_2 * (above_one as i64 as f64 * f64::EPSILON)
}
