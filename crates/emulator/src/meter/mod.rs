//! Applies a profile's rules to the accesses that a block makes, counts the events and tells how long each takes.

mod bank_memo;
mod cache;
mod clock;
mod flight;
mod global;
mod probe;
mod races;
mod record;
mod watch;

use std::ops::Range;

use warpfleet_ptx::Type;

pub use clock::{Clock, Pace, Time, machine_cost};
pub use probe::{FirstRequest, Probe};
pub use record::{BlockRecord, Event, L2_TICKS_PER_CYCLE, Span, TICKS_PER_CYCLE, Tally, Traffic};
pub use watch::{Example, Sightings, Watch};

use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of};
use crate::machine::address_of_region;
use crate::model::Placement;
use crate::profile::Hardware;
use crate::program::{Access, Action, Memory, Op, Program};
use crate::rules::{Banks, Passes, most_lanes_on_a_bank};
use bank_memo::BankMemo;
use global::Caches;

/// One warp's access, with checked addresses.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub access: &'a Access,
    pub warp: usize,
    /// Not empty.
    pub mask: Mask,
    pub addresses: &'a Row,
    pub start: Time,
    /// An asynchronous copy needs none.
    pub needs_registers: bool,
}

impl Request<'_> {
    /// As part of a wide load, in an earlier iteration.
    fn was_made_earlier(&self) -> bool {
        let address = || self.addresses[self.mask.trailing_zeros() as usize];
        self.access.spans_iterations && !address().is_multiple_of(self.access.machine_bytes.into())
    }
}

pub struct Meter<'a> {
    pub hardware: &'a Hardware,
    program: &'a Program,
    /// For each operation.
    pub paces: Vec<Pace>,
    /// For each site: in shared memory, and in L1.
    bank_memos: Vec<[BankMemo; 2]>,
    /// Absent for calls that are not timed.
    caches: Option<Caches>,
    placement: Placement,
    /// The number of regions, which is also the index that stands for local memory.
    local_region: usize,
    pub record: BlockRecord,
    pub watch: Option<Box<Watch<'a>>>,
    work: u64,
}

impl<'a> Meter<'a> {
    pub fn new(
        program: &'a Program,
        hardware: &'a Hardware,
        placement: Placement,
        region_bytes: &[u64],
        is_timed: bool,
    ) -> Self {
        Self {
            hardware,
            program,
            paces: program
                .ops
                .iter()
                .map(|op| Pace::of(op, hardware))
                .collect(),
            caches: is_timed.then(|| Caches::new(hardware, &placement, region_bytes)),
            placement,
            bank_memos: vec![Default::default(); program.sites.len()],
            local_region: region_bytes.len(),
            record: BlockRecord::default(),
            watch: None,
            work: 0,
        }
    }

    pub fn start_block(&mut self, index: u64) {
        let is_probed =
            self.caches.is_some() && self.placement.probed_blocks().contains(&Some(index));
        self.record = BlockRecord {
            executed: vec![0; self.program.ops.len()],
            sites: vec![Tally::default(); self.program.sites.len()],
            regions: vec![Traffic::default(); self.local_region + 1],
            probe: is_probed.then(Probe::default),
            ..BlockRecord::default()
        };
        self.watch.iter_mut().for_each(|watch| watch.start_block());
        if let Some(caches) = &mut self.caches {
            caches.start_block(&self.placement);
        }
    }

    pub fn finish_block(&mut self, end: Time, work: u64) -> BlockRecord {
        BlockRecord {
            end,
            work,
            ..std::mem::take(&mut self.record)
        }
    }

    #[inline]
    pub fn execute(&mut self, pc: usize, warp: usize, mask: Mask) -> Pace {
        if let Some(watch) = &mut self.watch {
            watch.execute(pc, warp, mask);
        }
        self.record.executed[pc] += 1;
        self.paces[pc]
    }

    #[inline]
    pub fn execute_all(&mut self, pcs: Range<usize>, warp: usize, mask: Mask) {
        if let Some(watch) = &mut self.watch {
            pcs.clone().for_each(|pc| watch.execute(pc, warp, mask));
        }
        self.record.executed[pcs]
            .iter_mut()
            .for_each(|count| *count += 1);
    }

    /// An access that no lane makes still passes through the load/store unit.
    pub fn skip(&mut self, op: &Op) {
        if let Some(access) = op.access().filter(|access| access.machine_bytes > 0) {
            self.record.sites[access.site][Event::LoadStoreTicks] +=
                (self.hardware.shared.idle_cycles * TICKS_PER_CYCLE) as u64;
        }
    }

    /// When the last of a block's warps gets to where they meet, if each alone would be there at `time`.
    /// They last met at `since`.
    pub fn last_arrival(&self, time: Time, since: Time) -> Time {
        let dram = &self.hardware.dram;
        let has_missed = (time.if_misses - time.if_hits) - (since.if_misses - since.if_hits) > 1.0;
        let spread = dram.latency_spread * flight::slowest_of(self.placement.warps as u32);
        Time {
            if_misses: time.if_misses + if has_missed { spread } else { 0.0 },
            ..time
        }
    }

    pub fn race_detector(&mut self) -> Option<&mut races::Detector<'a>> {
        self.watch.as_mut()?.detector()
    }

    /// What metering has cost the host since the last time, in operations.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// Returns when the loaded values are ready.
    pub fn access(&mut self, request: &Request) -> Time {
        if let Some(watch) = &mut self.watch {
            watch.access(request);
        }
        let Request { access, start, .. } = *request;
        let done = match access.memory {
            _ if self.caches.is_none() => return start,
            Memory::Shared if access.machine_bytes == 0 || request.was_made_earlier() => {
                return start + self.hardware.shared.latency;
            }
            _ if access.machine_bytes == 0 => return start,
            Memory::Shared => self.shared(request),
            Memory::Constant => self.constant(request),
            Memory::Local => self.local(request),
            Memory::Global | Memory::Generic => self.global(request, false),
        };
        let tally = &mut self.record.sites[access.site];
        tally[Event::Requests] += 1;
        if access.action != Action::Store {
            tally[Event::WaitIfHits] += (done.if_hits - start.if_hits) as u64;
            tally[Event::WaitIfMisses] += (done.if_misses - start.if_misses) as u64;
        }
        done
    }

    fn shared(&mut self, request: &Request) -> Time {
        let Request {
            access,
            mask,
            addresses,
            ..
        } = *request;
        let (shared, tally) = (&self.hardware.shared, &mut self.record.sites[access.site]);
        let passes = if let Action::Atomic(_) = access.action {
            let is_native = matches!(access.element, Type::U32 | Type::S32 | Type::B32);
            tally[Event::AtomicRequests] += 1;
            let banks = if shared.banks == Banks::Tesla { 16 } else { 32 };
            // From Ampere on, the lanes that increment one word are counted.
            if access.is_increment && self.hardware.device.compute_capability.major >= 8 {
                self.bank_memos[access.site][0]
                    .passes(shared.banks, request)
                    .total
            } else {
                let lanes = if is_native && access.has_uniform_address {
                    1
                } else {
                    most_lanes_on_a_bank(addresses, mask, banks)
                };
                lanes * shared.atomic_passes[usize::from(!is_native)]
            }
        } else {
            let mut passes = self.bank_memos[access.site][0].passes(shared.banks, request);
            if shared.has_no_conflicts {
                passes = Passes {
                    total: passes.total - passes.conflicts,
                    conflicts: 0,
                };
            }
            let (requests, wavefronts) = match access.action {
                Action::Store => (Event::SharedStoreRequests, Event::SharedStoreWavefronts),
                _ => (Event::SharedLoadRequests, Event::SharedLoadWavefronts),
            };
            // The hardware does not count an asynchronous copy among the stores.
            tally[requests] += u64::from(request.needs_registers);
            tally[wavefronts] += u64::from(request.needs_registers) * u64::from(passes.total);
            tally[Event::SharedBankConflicts] += u64::from(passes.conflicts);
            tally[Event::Replays] += u64::from(passes.conflicts);
            passes.total
        };
        tally[Event::Steps] += u64::from(passes);
        let cycles = (f64::from(passes) * shared.cycles_per_pass).max(shared.least_cycles);
        tally[Event::LoadStoreTicks] += (cycles * TICKS_PER_CYCLE) as u64;
        request.start + (shared.latency + cycles - shared.least_cycles)
    }

    /// The constant cache serves one address at a time.
    fn constant(&mut self, request: &Request) -> Time {
        let Request {
            access,
            mask,
            addresses,
            ..
        } = *request;
        let (mut left, mut distinct) = (mask, 0);
        while let Some(first) = lanes_of(left).next() {
            left = lanes_of(left)
                .filter(|&lane| addresses[lane] != addresses[first])
                .fold(0, |left, lane| left | 1 << lane);
            distinct += 1;
        }
        let tally = &mut self.record.sites[access.site];
        tally[Event::ConstantLoadRequests] += 1;
        tally[Event::Steps] += distinct;
        tally[Event::Replays] += distinct - 1;
        // An address that is known to be uniform is an operand of the instruction that uses it, or a load for the warp.
        tally[Event::ConstantAddresses] += if access.has_uniform_address {
            0
        } else {
            distinct
        };
        request.start
            + (self.hardware.shared.latency
                + (distinct - 1) as f64 * self.hardware.sm.constant_cycles_per_address)
    }

    /// Local memory is global memory in which a warp's frames are interleaved word by word.
    fn local(&mut self, request: &Request) -> Time {
        let event = if request.access.action == Action::Load {
            Event::LocalLoadRequests
        } else {
            Event::LocalStoreRequests
        };
        self.record.sites[request.access.site][event] += 1;
        let start = address_of_region(self.local_region)
            + (request.warp * WARP_SIZE) as u64 * self.program.frame_bytes;
        let access = Access {
            machine_bytes: 4,
            ..*request.access
        };
        (0..u64::from(request.access.bytes.div_ceil(4))).fold(request.start, |done, word| {
            let address = |lane: usize| {
                start + ((request.addresses[lane] / 4 + word) * WARP_SIZE as u64 + lane as u64) * 4
            };
            done.max(self.global(
                &Request {
                    access: &access,
                    addresses: &std::array::from_fn(address),
                    ..*request
                },
                true,
            ))
        })
    }
}
