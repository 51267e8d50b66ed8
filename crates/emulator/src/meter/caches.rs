//! Follows a coalesced request through L1, passes its misses on to L2, and times it.
//!
//! Blocks run one at a time here, so each gets the share of a cache that it would have among the
//! blocks that are resident with it.

use super::in_flight::{LoadsInFlight, extra_latency};
use super::l2_view::{Coverage, L2View};
use super::lru::LruCache;
use super::record::Counters;
use super::residents::Residents;
use super::rounds::{FetchId, Rounds};
use super::{Time, Traffic};
use crate::address_space::region_at;
use crate::ir::{Action, Memory};
use crate::machine::Request;
use crate::placement::Placement;
use crate::profile::{Hardware, Holds};
use crate::rules::{LINE_BYTES, LineRequest, SECTOR_BYTES};
use crate::schedule::LoadPlace;

#[derive(Clone, Copy, Default)]
struct L1Line {
    sectors: u8,
    /// A hit on a line that is still on its way waits until this time.
    arrives_at: Time,
    fetched_by: FetchId,
}

/// Names the sectors of a request whose lanes all lie alike within theirs.
#[derive(Clone, Copy, PartialEq)]
struct Sectors {
    pattern: u64,
    first: u64,
}

impl Sectors {
    #[inline(always)]
    fn of(request: &Request) -> Option<Self> {
        let lie_alike = request.access.memory == Memory::Global
            && request.pattern.offset_bits.is_multiple_of(SECTOR_BYTES);
        lie_alike.then_some(Self {
            pattern: request.pattern.id,
            first: request.first_address / SECTOR_BYTES,
        })
    }
}

pub struct Caches<'a> {
    hardware: &'a Hardware,
    placement: Placement,
    /// The place of the current load in the machine code, if that is known.
    pub load_place: Option<LoadPlace>,
    pub rounds: Rounds,
    /// What a store has written since the latest load.
    last_stored: Option<Sectors>,
    /// The current block's share of L1.
    block_l1: LruCache<L1Line>,
    l1_bytes: u64,
    /// The whole of L1, for the buffers that fit into it and that an SM's blocks therefore share.
    /// The executed blocks stand for a sequence of blocks on one SM.
    sm_l1: LruCache<L1Line>,
    /// A line has come into `sm_l1` since all its lines were last marked as arrived.
    sm_l1_has_new_lines: bool,
    /// For each region, whether it goes through `sm_l1`.
    is_shared_in_l1: Vec<bool>,
    executed_blocks: u64,
    l2: L2View<'a>,
    residents: Residents,
    /// For each region, whether the current block is sure to find it in L2.
    is_resident: Vec<bool>,
    /// This has an entry for each warp.
    in_flight: Vec<LoadsInFlight>,
}

impl<'a> Caches<'a> {
    pub fn new(hardware: &'a Hardware, placement: Placement, region_sizes: &[u64]) -> Self {
        let mut l1_bytes = u64::from(hardware.l1.bytes);
        if hardware.l1.is_unified {
            // By default the driver makes room for as many blocks as fit, however few the grid has.
            let bytes_per_block = match placement.cluster.shared_bytes {
                0 => 0,
                bytes => bytes + u64::from(hardware.limits.reserved_shared_bytes),
            };
            let by_default = bytes_per_block * placement.most_blocks_per_sm;
            let carve_out = placement.carve_out_bytes.map_or(by_default, u64::from);
            l1_bytes = l1_bytes.saturating_sub(carve_out);
        }
        let is_shared_in_l1: Vec<bool> = region_sizes
            .iter()
            .map(|&bytes| bytes <= l1_bytes && placement.total_blocks_per_sm > 1)
            .collect();
        Self {
            hardware,
            placement,
            load_place: None,
            rounds: Rounds::default(),
            last_stored: None,
            block_l1: LruCache::new(0),
            l1_bytes,
            sm_l1: LruCache::new(l1_bytes / LINE_BYTES),
            sm_l1_has_new_lines: false,
            is_shared_in_l1,
            executed_blocks: 0,
            l2: L2View::new(hardware),
            residents: Residents::new(hardware, &placement, region_sizes),
            is_resident: Vec::new(),
            in_flight: vec![LoadsInFlight::default(); placement.cluster.warps()],
        }
    }

    pub fn finish_block(&mut self, traffic_by_region: &[Traffic]) {
        self.residents.note_block(traffic_by_region);
    }

    /// `running_blocks` run on the device beside this block, on average and with itself.
    pub fn start_block(&mut self, index: u64, running_blocks: u64) {
        self.is_resident = self.residents.for_block(index).collect();
        let blocks_on_sm = running_blocks.div_ceil(self.placement.sm_count);
        let sms = self.placement.cluster.blocks() as u64;
        self.block_l1
            .clear_and_resize(sms * self.l1_bytes / blocks_on_sm / LINE_BYTES);
        self.l2.start_block(running_blocks);
        self.rounds.clear();
        self.last_stored = None;
        self.in_flight.fill(LoadsInFlight::default());

        // The blocks of an SM's first wave start together, so all of them wait for the shared lines to
        // arrive. Later blocks find those lines already in L1.
        let position_on_sm = self.executed_blocks % self.placement.total_blocks_per_sm;
        let is_after_first_wave = position_on_sm >= self.placement.resident_blocks_per_sm;
        if position_on_sm == 0 {
            self.sm_l1.clear();
        } else if is_after_first_wave && std::mem::take(&mut self.sm_l1_has_new_lines) {
            for line in self.sm_l1.values_mut() {
                line.arrives_at = Time::ZERO;
            }
        }
        self.executed_blocks += 1;
    }

    /// Reads the lines for a load or an atomic, and returns the time at which the last of them arrives.
    #[inline(always)]
    pub fn load(
        &mut self,
        request: &Request,
        earliest_start: Time,
        lines: impl Iterator<Item = LineRequest>,
        uses_l1: bool,
        counters: &mut Counters,
    ) -> Time {
        self.last_stored = None;
        let region = region_at(request.first_address);
        let is_shared = self.is_shared_in_l1.get(region) == Some(&true);
        let l1 = if is_shared {
            &mut self.sm_l1
        } else {
            &mut self.block_l1
        };
        let in_flight = &mut self.in_flight[request.lanes.warp];
        let registers = if request.is_async_copy || self.load_place.is_some() {
            0
        } else {
            request.access.machine_bytes.div_ceil(4)
        };
        let start = in_flight.start_load(
            earliest_start,
            registers,
            self.placement.registers_per_thread,
        );
        if let Some(place) = self.load_place {
            in_flight.enter_round(place.round);
        }
        let arrival = Arrival::new(start, self.hardware);
        let if_fetched_now = arrival.via_dram(in_flight.chunk_count() + 1);

        if self
            .residents
            .has_been_gathered(region, &counters.regions[region], request)
        {
            self.is_resident[region] = true;
        }
        let may_miss_l2 = self.is_resident.get(region) != Some(&true);
        if let Some(probe) = &mut counters.probe {
            probe.now = start.if_misses;
        }

        // `start` knows nothing of the machine code's order, but the times in L1 are for all warps to see.
        let earlier_rounds = self
            .load_place
            .map_or(Time::ZERO, |place| self.rounds.wait_before(place));

        // Each block of a cluster has an L1 of its own, so its rank is part of each line's tag.
        let rank_tag = (self.placement.cluster.rank_of(request.lanes.warp) as u64) << 58;
        let mut done = arrival.via_l1;
        let mut waits_for_line = false;
        let mut l1_misses: u32 = 0;
        let mut first_touched_lines: u32 = 0;
        for wanted in lines {
            let mut uncached = L1Line::default();
            let in_l1 = if uses_l1 {
                l1.entry(wanted.line ^ rank_tag)
            } else {
                &mut uncached
            };
            let missing = wanted.without(in_l1.sectors);
            if missing.sectors == 0 {
                // The emulator runs warps in turns, so the warp that fetched this line may be far ahead in
                // time. On a GPU this warp would then have fetched the line itself, so it waits no longer
                // than a fetch takes.
                let arrives_at = (in_l1.arrives_at - earlier_rounds).min(if_fetched_now);
                if let Some(place) = self.load_place
                    && in_l1.arrives_at.if_misses > arrival.via_l1.if_misses
                {
                    if self.rounds.has(in_l1.fetched_by) {
                        self.rounds.note_hit(in_l1.fetched_by, place);
                    } else {
                        in_l1.fetched_by = self.rounds.next_id();
                        waits_for_line = true;
                    }
                }
                done = done.max(arrives_at);
                continue;
            }

            l1_misses += 1;
            if request.access.action == Action::Load {
                self.l2.count_load(missing, counters);
            }
            let mut arrives_at = arrival.via_l2;
            let is_first_touch = self.l2.read(missing, counters);
            if is_first_touch && may_miss_l2 {
                first_touched_lines += 1;
                in_flight.add_miss(wanted.line);
                arrives_at = arrival.via_dram(in_flight.chunk_count());
            }
            in_l1.sectors |= wanted.sectors;
            in_l1.arrives_at = arrives_at + earlier_rounds;
            in_l1.fetched_by = self.rounds.next_id();
            done = done.max(arrives_at);
        }

        self.sm_l1_has_new_lines |= is_shared && l1_misses > 0;
        if first_touched_lines > 0 {
            counters.regions[region].waiting_requests += 1.0;
            counters.regions[region].awaited_lines += f64::from(first_touched_lines);
        }
        // The misses leave the SM one after another.
        if l1_misses > 1 {
            done = done + f64::from(l1_misses - 1) / self.hardware.link.packets_out_per_clock;
        }
        in_flight.finish_load(done);

        let Some(place) = self.load_place else {
            return done;
        };
        if waits_for_line || l1_misses > 0 {
            let delay = Time {
                on_chip: 0.0,
                ..done - arrival.via_l1
            };
            self.rounds.add_fetch(place, delay);
        }
        // The instructions in the slack are counted in full, so the wait must not count their time again.
        arrival
            .via_l1
            .max(done + -place.slack_cycles.unwrap_or(0.0))
    }

    /// Reads lines past L1, and returns the latency of the slowest.
    pub fn load_in_bulk(
        &mut self,
        lines: impl Iterator<Item = LineRequest>,
        counters: &mut Counters,
    ) -> Time {
        let mut missed_region = None;
        let mut missed_lines = 0;
        for line in lines {
            self.l2.count_load(line, counters);
            if self.l2.read(line, counters) && self.is_resident.get(line.region()) != Some(&true) {
                counters.regions[line.region()].awaited_lines += 1.0;
                missed_region = Some(line.region());
                missed_lines += 1;
            }
        }

        let arrival = Arrival::new(Time::ZERO, self.hardware);
        let Some(region) = missed_region else {
            return arrival.via_l2;
        };
        counters.regions[region].waiting_requests += 1.0;
        arrival.via_dram(missed_lines)
    }

    pub fn store_in_bulk(
        &mut self,
        lines: impl Iterator<Item = LineRequest>,
        counters: &mut Counters,
    ) {
        for line in lines {
            counters.regions[line.region()].stored_bytes += line.bytes() as f64;
            self.l2
                .count_store(line, Action::Store, Coverage::Whole, counters);
            self.l2.write(line, counters);
        }
    }

    /// Writes the lines for a store or an atomic. Every write goes through to L2.
    #[inline(always)]
    pub fn store(
        &mut self,
        request: &Request,
        lines: impl Iterator<Item = LineRequest>,
        uses_l1: bool,
        coverage: Coverage,
        counters: &mut Counters,
    ) {
        let fills_sectors = coverage != Coverage::AtMostHalf;
        let access = request.access;
        let sectors = Sectors::of(request).filter(|_| self.hardware.l2.is_some() && !fills_sectors);
        if std::mem::replace(&mut self.last_stored, sectors) == sectors && sectors.is_some() {
            // The next field of a struct changes nothing in the caches, which saves looking its lines up.
            return lines.for_each(|written| {
                self.l2
                    .count_store(written, access.action, coverage, counters)
            });
        }

        let l1 = &self.hardware.l1;
        let allocates_in_l1 = uses_l1 && access.memory == Memory::Local;
        let updates_l1 = l1.is_unified && access.action == Action::Store;
        let evicts_from_l1 = l1.holds == Holds::Everything && !updates_l1;

        for written in lines {
            if allocates_in_l1 {
                self.block_l1.entry(written.line).sectors |= written.sectors;
            } else if updates_l1 && uses_l1 {
                // The line takes its room, but a load finds only what was written.
                let line = self.block_l1.entry(written.line);
                line.sectors |= if fills_sectors { written.sectors } else { 0 };
            } else if evicts_from_l1 {
                self.block_l1.evict(written.line);
                self.sm_l1.evict(written.line);
            }
            self.l2
                .count_store(written, access.action, coverage, counters);
            self.l2.write(written, counters);
        }
    }
}

/// When a load's data arrives, by the level that supplies it.
struct Arrival<'a> {
    hardware: &'a Hardware,
    start: Time,
    via_l1: Time,
    via_l2: Time,
}

impl<'a> Arrival<'a> {
    #[inline(always)]
    fn new(start: Time, hardware: &'a Hardware) -> Self {
        let via_l1 = start + hardware.l1.latency;
        let via_l2 = match &hardware.l2 {
            Some(l2) => Time {
                on_chip: via_l1.on_chip,
                ..start + l2.latency
            },
            None => via_l1,
        };
        Self {
            hardware,
            start,
            via_l1,
            via_l2,
        }
    }

    /// When a sector that the block touches for the first time arrives, if the warp is waiting for
    /// `chunk_count` chunks of DRAM.
    #[inline(always)]
    fn via_dram(&self, chunk_count: u32) -> Time {
        let alone = self.start.if_misses + self.hardware.dram.latency;
        Time {
            if_misses: alone + extra_latency(chunk_count, self.hardware),
            ..self.via_l2
        }
    }
}
