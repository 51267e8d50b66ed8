//! Applies a profile's rules to the accesses that a block makes, counts the resulting events, and
//! tells how long each access takes.

mod bank_memo;
mod caches;
mod clock;
mod events;
mod global;
mod in_flight;
mod l2_view;
mod lru;
mod on_chip;
mod probe;
mod races;
mod record;
mod time;
mod trace;
mod traffic;

use std::ops::Range;

pub use clock::{Clock, OpTiming};
pub use events::{Event, EventCounts, L2_TICKS_PER_CYCLE, TICKS_PER_CYCLE};
pub use probe::{FirstRequest, Probe, Touch};
pub use races::{Race, SitePair};
pub use record::BlockRecord;
pub use time::Time;
pub use trace::{ExampleRequest, Trace, Tracer, VariableUse};
pub use traffic::{Span, Traffic};

use crate::ir::{Access, Action, Memory, Op};
use crate::lanes::{Mask, Row, first_lane};
use crate::placement::Placement;
use crate::profile::Hardware;
use crate::program::Program;
use bank_memo::BankMemo;
use caches::Caches;
use races::RaceDetector;

/// One warp's access, whose addresses have been checked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub access: &'a Access,
    pub warp: usize,
    /// At least one lane is active.
    pub mask: Mask,
    pub addresses: &'a Row,
    pub start: Time,
    /// The request is one half of an asynchronous copy, so its data passes through no register.
    pub is_async_copy: bool,
}

impl Request<'_> {
    #[inline]
    fn first_address(&self) -> u64 {
        self.addresses[first_lane(self.mask)]
    }

    /// The bytes that all active lanes together ask for.
    #[inline]
    fn lane_bytes(&self) -> u32 {
        self.mask.count_ones() * self.access.machine_bytes
    }

    /// Whether a wide load in an earlier iteration of an unrolled loop has fetched this data.
    fn was_loaded_earlier(&self) -> bool {
        self.access.spans_iterations
            && !self
                .first_address()
                .is_multiple_of(self.access.machine_bytes.into())
    }
}

pub struct Meter<'a> {
    pub hardware: &'a Hardware,
    program: &'a Program,
    placement: Placement,
    /// The timing of each operation.
    pub timings: Vec<OpTiming>,
    /// For each site, its latest passes over the banks of shared memory, and over those of L1.
    shared_bank_memos: Vec<BankMemo>,
    l1_bank_memos: Vec<BankMemo>,
    /// A call that is not timed has no caches, and its accesses are not counted.
    caches: Option<Caches<'a>>,
    /// Local memory counts as one more region, after those of global memory.
    local_region: usize,
    /// What has been counted for the current block.
    pub record: BlockRecord,
    pub tracer: Option<Box<Tracer<'a>>>,
    work: u64,
}

impl<'a> Meter<'a> {
    pub fn new(
        program: &'a Program,
        hardware: &'a Hardware,
        placement: Placement,
        region_sizes: &[u64],
        is_timed: bool,
    ) -> Self {
        Self {
            hardware,
            program,
            placement,
            timings: program
                .ops
                .iter()
                .map(|op| OpTiming::of(op, hardware))
                .collect(),
            shared_bank_memos: vec![BankMemo::default(); program.site_count()],
            l1_bank_memos: vec![BankMemo::default(); program.site_count()],
            caches: is_timed.then(|| Caches::new(hardware, placement, region_sizes)),
            local_region: region_sizes.len(),
            record: BlockRecord::default(),
            tracer: None,
            work: 0,
        }
    }

    pub fn start_block(&mut self, index: u64) {
        self.record = BlockRecord {
            executions: vec![0; self.program.ops.len()],
            sites: vec![EventCounts::default(); self.program.site_count()],
            regions: vec![Traffic::default(); self.local_region + 1],
            ..BlockRecord::default()
        };
        if let Some(tracer) = &mut self.tracer {
            tracer.start_block();
        }
        if let Some(caches) = &mut self.caches {
            caches.start_block();
            let mut probed_blocks = self.placement.probed_blocks().indices();
            if probed_blocks.any(|probed| probed == index) {
                self.record.probe = Some(Probe::default());
            }
        }
    }

    pub fn finish_block(&mut self, end: Time, work: u64) -> BlockRecord {
        BlockRecord {
            end,
            work,
            ..std::mem::take(&mut self.record)
        }
    }

    /// Counts one execution of the operation at `pc`, and returns its timing.
    #[inline]
    pub fn count_op(&mut self, pc: usize, warp: usize, mask: Mask) -> OpTiming {
        if let Some(tracer) = &mut self.tracer {
            tracer.note_op(pc, warp, mask);
        }
        self.record.executions[pc] += 1;
        self.timings[pc]
    }

    /// Counts one execution of each operation in `pcs`.
    #[inline]
    pub fn count_run(&mut self, pcs: Range<usize>, warp: usize, mask: Mask) {
        if let Some(tracer) = &mut self.tracer {
            for pc in pcs.clone() {
                tracer.note_op(pc, warp, mask);
            }
        }
        for count in &mut self.record.executions[pcs] {
            *count += 1;
        }
    }

    /// An access in which no lane is active still passes through the load/store unit.
    pub fn count_inactive_op(&mut self, op: &Op) {
        if let Some(access) = op.access()
            && access.machine_bytes > 0
        {
            self.record.sites[access.site].add_load_store_cycles(self.hardware.shared.idle_cycles);
        }
    }

    /// When the last of a block's warps reaches a barrier or the block's end, if each warp alone
    /// would be there at `time`. The warps last waited for each other at `last_barrier`.
    pub fn last_arrival(&self, mut time: Time, last_barrier: Time) -> Time {
        let has_waited_for_dram = time.miss_penalty() - last_barrier.miss_penalty() > 1.0;
        if has_waited_for_dram {
            let warps = self.placement.warps_per_block as u32;
            time.if_misses += in_flight::extra_latency(warps, self.hardware);
        }
        time
    }

    pub fn race_detector(&mut self) -> Option<&mut RaceDetector<'a>> {
        self.tracer.as_mut()?.race_detector()
    }

    /// The work that metering has cost the host since this was last called.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// Counts the request's events, and returns the time at which its loaded values are ready.
    pub fn access(&mut self, request: &Request) -> Time {
        if let Some(tracer) = &mut self.tracer {
            tracer.note_access(request);
        }
        let Request { access, start, .. } = *request;
        if self.caches.is_none() {
            return start;
        }

        let is_optimised_away = access.machine_bytes == 0;
        let done = match access.memory {
            Memory::Shared if is_optimised_away || request.was_loaded_earlier() => {
                return start + self.hardware.shared.latency;
            }
            _ if is_optimised_away => return start,
            Memory::Shared => self.shared_access(request),
            Memory::Constant => self.constant_access(request),
            Memory::Local => self.local_access(request),
            Memory::Global | Memory::Generic => self.global_access(request),
        };

        let events = &mut self.record.sites[access.site];
        events[Event::Requests] += 1;
        if access.action != Action::Store {
            events[Event::WaitIfHits] += (done.if_hits - start.if_hits) as u64;
            events[Event::WaitIfMisses] += (done.if_misses - start.if_misses) as u64;
        }
        done
    }
}
