//! Meters the accesses that stay within the SM: those to shared memory and to the constant cache.

use warpfleet_ptx::Type;

use super::{Event, Meter, Request, Time};
use crate::ir::Action;
use crate::lanes::{lanes_of, lanes_where};
use crate::rules::{Passes, most_lanes_on_a_bank};

impl Meter<'_> {
    pub(super) fn shared_access(&mut self, request: &Request) -> Time {
        let passes = if request.access.action.is_atomic() {
            self.count_shared_atomic(request)
        } else {
            self.count_shared_load_or_store(request)
        };

        let shared = &self.hardware.shared;
        let cycles = (f64::from(passes) * shared.cycles_per_pass).max(shared.least_cycles);
        let events = &mut self.record.sites[request.access.site];
        events[Event::Steps] += u64::from(passes);
        events.add_load_store_cycles(cycles);
        request.start + (shared.latency + cycles - shared.least_cycles)
    }

    /// Returns the number of passes.
    #[inline]
    fn count_shared_atomic(&mut self, request: &Request) -> u32 {
        let access = request.access;
        let shared = &self.hardware.shared;
        self.record.sites[access.site][Event::AtomicRequests] += 1;

        // From Ampere on, the hardware counts the lanes that increment one word, in a single pass.
        if access.is_increment && self.hardware.device.compute_capability.major >= 8 {
            return self.shared_bank_memos[access.site]
                .passes(shared.banks, request)
                .total;
        }

        let is_32_bit_integer = matches!(access.element, Type::U32 | Type::S32 | Type::B32);
        let serial_lanes = if is_32_bit_integer && access.has_uniform_address {
            1
        } else {
            most_lanes_on_a_bank(request.addresses, request.mask, shared.banks.count())
        };
        serial_lanes * shared.passes_per_atomic(is_32_bit_integer)
    }

    /// Returns the number of passes.
    #[inline]
    fn count_shared_load_or_store(&mut self, request: &Request) -> u32 {
        let access = request.access;
        let shared = &self.hardware.shared;
        let mut passes = self.shared_bank_memos[access.site].passes(shared.banks, request);
        if shared.has_no_conflicts {
            passes = Passes {
                total: passes.total - passes.conflicts,
                conflicts: 0,
            };
        }

        let events = &mut self.record.sites[access.site];
        events[Event::SharedBankConflicts] += u64::from(passes.conflicts);
        events[Event::Replays] += u64::from(passes.conflicts);
        match access.action {
            // The hardware does not count an asynchronous copy among the stores.
            _ if request.is_async_copy => {}
            Action::Store => {
                events[Event::SharedStoreRequests] += 1;
                events[Event::SharedStoreWavefronts] += u64::from(passes.total);
            }
            _ => {
                events[Event::SharedLoadRequests] += 1;
                events[Event::SharedLoadWavefronts] += u64::from(passes.total);
            }
        }
        passes.total
    }

    /// The constant cache serves one address at a time.
    pub(super) fn constant_access(&mut self, request: &Request) -> Time {
        let addresses = distinct_addresses(request);
        let events = &mut self.record.sites[request.access.site];
        events[Event::ConstantLoadRequests] += 1;
        events[Event::Steps] += addresses;
        events[Event::Replays] += addresses - 1;
        // Where the address is known to be uniform, the value is an operand of the instruction that
        // uses it, or is loaded once for the warp.
        if !request.access.has_uniform_address {
            events[Event::ConstantAddresses] += addresses;
        }

        let replay_cycles = (addresses - 1) as f64 * self.hardware.sm.constant_cycles_per_address;
        request.start + (self.hardware.shared.latency + replay_cycles)
    }
}

fn distinct_addresses(request: &Request) -> u64 {
    let addresses = request.addresses;
    let mut unserved = request.mask;
    let mut count = 0;
    while let Some(first) = lanes_of(unserved).next() {
        unserved = lanes_where(unserved, |lane| addresses[lane] != addresses[first]);
        count += 1;
    }
    count
}
