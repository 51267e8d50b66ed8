//! Meters a request to global or local memory: coalesces it, counts its events, and hands it to the
//! caches.

use arrayvec::ArrayVec;

use super::{Event, L2_TICKS_PER_CYCLE, Meter, Request, Time};
use crate::address_space::{address_of_region, region_at};
use crate::ir::{Access, Action, Atomic, Memory};
use crate::lanes::{WARP_SIZE, lanes_of};
use crate::profile::Holds;
use crate::rules::{Banks, LineRequests, SECTOR_BYTES};

impl Meter<'_> {
    /// Local memory is global memory in which the stack frames of a warp's lanes are interleaved
    /// word by word. So each word of an access is a request of its own.
    pub(super) fn local_access(&mut self, request: &Request) -> Time {
        let event = match request.access.action {
            Action::Load => Event::LocalLoadRequests,
            _ => Event::LocalStoreRequests,
        };
        self.record.sites[request.access.site][event] += 1;

        let first_thread = (request.warp * WARP_SIZE) as u64;
        let warp_start =
            address_of_region(self.local_region) + first_thread * self.program.frame_bytes;
        let one_word = Access {
            machine_bytes: 4,
            ..*request.access
        };

        let mut done = request.start;
        for word in 0..u64::from(request.access.bytes.div_ceil(4)) {
            let addresses = std::array::from_fn(|lane| {
                let word_in_frame = request.addresses[lane] / 4 + word;
                warp_start + 4 * (word_in_frame * WARP_SIZE as u64 + lane as u64)
            });
            let word_request = Request {
                access: &one_word,
                addresses: &addresses,
                ..*request
            };
            done = done.max(self.global_access(&word_request));
        }
        done
    }

    pub(super) fn global_access(&mut self, request: &Request) -> Time {
        let access = request.access;
        let hardware = self.hardware;
        let uses_l1 = self.uses_l1(access);
        let is_cached_load = uses_l1 && access.action == Action::Load;

        let mut lines = LineRequests::new();
        let transactions = hardware.l1.coalescing.coalesce(
            request.addresses,
            request.mask,
            access.machine_bytes,
            is_cached_load,
            &mut lines,
        );
        self.work += 2 * lines.len() as u64;
        if let Some(probe) = &mut self.record.probe {
            probe.note_request(request, &lines);
        }

        let cycles = self.load_store_cycles(request, &lines);
        let events = &mut self.record.sites[access.site];
        events.add_load_store_cycles(cycles);
        events[Event::Replays] += lines.len() as u64 - 1;
        events[Event::Steps] += transactions;
        events[Event::LaneBytes] += u64::from(request.lane_bytes());
        events[Event::Sectors] += lines.iter().map(|line| line.sector_count()).sum::<u64>();
        if access.memory != Memory::Local {
            self.count_global_request(request, transactions);
        }

        // The latencies already include the least time in the load/store unit.
        let start = request.start + (cycles - hardware.shared.least_cycles);
        let Some(caches) = &mut self.caches else {
            return start;
        };
        let request = Request { start, ..*request };
        let mut counters = self.record.counters_for(access.site);
        let mut done = start;
        if access.action != Action::Store {
            done = caches.load(&request, &lines, is_cached_load, &mut counters);
        }
        if access.action != Action::Load {
            let region = region_at(request.first_address());
            counters.regions[region].stored_bytes += f64::from(request.lane_bytes());
            caches.store(access, &lines, uses_l1, &mut counters);
        }
        done
    }

    #[inline]
    fn uses_l1(&self, access: &Access) -> bool {
        if access.skips_l1 {
            return false;
        }
        match self.hardware.l1.holds {
            Holds::Nothing => false,
            Holds::ReadOnly => access.is_read_only || access.memory == Memory::Local,
            Holds::Everything => true,
        }
    }

    #[inline]
    fn count_global_request(&mut self, request: &Request, transactions: u64) {
        let events = &mut self.record.sites[request.access.site];
        match request.access.action {
            Action::Load | Action::CopyToShared { .. } => {
                events[Event::GlobalLoadRequests] += 1;
                events[Event::GlobalLoadTransactions] += transactions;
            }
            Action::Store => {
                events[Event::GlobalStoreRequests] += 1;
                events[Event::GlobalStoreTransactions] += transactions;
            }
            Action::Atomic(_) => {
                let steps = atomic_steps(request);
                events[Event::AtomicRequests] += 1;
                events[Event::AtomicSteps] += steps;
                if let Some(l2) = &self.hardware.l2 {
                    let cycles = steps as f64 / l2.atomics_per_clock;
                    events[Event::L2Ticks] += (cycles * L2_TICKS_PER_CYCLE) as u64;
                }
            }
        }
    }

    /// How long the request holds the load/store unit. That unit looks up the lines and, where L1
    /// is unified with shared memory, passes over the same banks.
    fn load_store_cycles(&mut self, request: &Request, lines: &LineRequests) -> f64 {
        let l1 = &self.hardware.l1;
        let shared = &self.hardware.shared;
        let mut cycles = (lines.len() as f64 / l1.lines_per_clock).max(shared.least_cycles);
        if l1.is_unified && request.access.machine_bytes > 8 {
            // Each lane's registers have to be written, even if all lanes want the same bytes.
            let passes = request.mask.count_ones().div_ceil(8);
            cycles = cycles.max(f64::from(passes) * shared.cycles_per_pass);
        }
        if l1.is_unified && lines.len() > 1 {
            let passes = self.l1_bank_memos[request.access.site].passes(Banks::Volta, request);
            cycles = cycles.max(f64::from(passes.total) * shared.cycles_per_pass);
        }
        cycles
    }
}

/// In one step, a sector takes one atomic for each of its words. Lanes on the same word therefore
/// need a step each.
fn atomic_steps(request: &Request) -> u64 {
    // If the assembler can tell that all lanes use one address, it reduces their integers within the warp and
    // makes a single atomic.
    let access = request.access;
    let can_be_combined = !access.element.is_float()
        && !matches!(access.action, Action::Atomic(Atomic::Cas | Atomic::Exch));
    if access.has_uniform_address && can_be_combined {
        return 1;
    }

    let mut addresses: ArrayVec<u64, WARP_SIZE> = lanes_of(request.mask)
        .map(|lane| request.addresses[lane])
        .collect();
    addresses.sort_unstable();
    let mut steps = 0;
    for in_sector in addresses.chunk_by(|a, b| a / SECTOR_BYTES == b / SECTOR_BYTES) {
        let lanes_by_word = in_sector.chunk_by(|a, b| a == b).map(<[u64]>::len);
        steps += lanes_by_word.max().unwrap_or(0) as u64;
    }
    steps
}
