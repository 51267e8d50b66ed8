//! Tracks the loads that a warp has in flight together. Its registers limit how many there can be,
//! and the warp waits for the slowest of them.

use super::Time;
use crate::profile::Hardware;
use crate::rules::LINE_BYTES;

/// This many of a thread's registers are assumed to hold addresses and sums, and so cannot receive loaded
/// values.
const RESERVED_REGISTERS: u32 = 12;
/// The assembler takes at least this many registers if that puts more loads in flight.
const MIN_REGISTERS: u32 = 32;
/// Loads from one aligned chunk of this size take about equally long.
const CHUNK_BYTES: u64 = 512;

#[derive(Clone, Copy, Default)]
pub struct LoadsInFlight {
    all_done_at: Time,
    /// No load can start before this time. When a batch of loads fills the registers, the next load has to
    /// wait until that batch is done.
    registers_free_at: Time,
    used_registers: u32,
    /// How many chunks of DRAM the loads wait for.
    chunk_count: u32,
    last_chunk: u64,
    /// The latest load's round in the machine code.
    round: usize,
}

impl LoadsInFlight {
    /// Adds a load that fills `words` registers of each lane, and returns the time at which it can start.
    #[inline(always)]
    pub fn start_load(&mut self, earliest: Time, words: u32, registers_per_thread: u32) -> Time {
        let available = registers_per_thread.max(MIN_REGISTERS) - RESERVED_REGISTERS;
        if self.used_registers + words > available {
            self.registers_free_at = self.all_done_at;
        }

        let start = earliest.max(self.registers_free_at);
        let starts_new_batch = start.if_misses >= self.all_done_at.if_misses;
        if starts_new_batch {
            self.used_registers = 0;
            self.chunk_count = 0;
        }
        self.used_registers += words;
        start
    }

    /// The loads of different rounds are not in flight together.
    #[inline(always)]
    pub fn enter_round(&mut self, round: usize) {
        if round != self.round {
            self.round = round;
            self.chunk_count = 0;
        }
    }

    /// Notes that the current load has to fetch `line` from DRAM.
    #[inline(always)]
    pub fn add_miss(&mut self, line: u64) {
        let chunk = line * LINE_BYTES / CHUNK_BYTES;
        if chunk != self.last_chunk || self.chunk_count == 0 {
            self.chunk_count += 1;
        }
        self.last_chunk = chunk;
    }

    pub fn chunk_count(&self) -> u32 {
        self.chunk_count
    }

    #[inline(always)]
    pub fn finish_load(&mut self, done: Time) {
        self.all_done_at = self.all_done_at.max(done);
    }
}

/// The cycles by which the slowest of `count` reads from DRAM takes longer than a single one.
#[inline]
pub fn extra_latency(count: u32, hardware: &Hardware) -> f64 {
    hardware.dram.latency_spread * approximate_ln(count.max(1))
}

/// Read as an integer, a float's bits give its scaled binary logarithm, interpolated linearly between the
/// powers of two.
#[inline]
fn approximate_ln(number: u32) -> f64 {
    let bits_above_one = f64::from(number).to_bits() - 1f64.to_bits();
    let log2 = bits_above_one as i64 as f64 * f64::EPSILON;
    std::f64::consts::LN_2 * log2
}
