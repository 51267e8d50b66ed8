//! Follows a request to global memory through coalescing, L1, address translation and the block's view of L2.

use arrayvec::ArrayVec;

use super::cache::Cache;
use super::flight::{Flight, slowest_of};
use super::{Event, L2_TICKS_PER_CYCLE, Meter, Request, TICKS_PER_CYCLE, Time};
use crate::lanes::{WARP_SIZE, lanes_of};
use crate::machine::region_at;
use crate::model::Placement;
use crate::profile::{Hardware, Holds, L2};
use crate::program::{Access, Action, Atomic};
use crate::rules::{Banks, LINE_BYTES, Piece, Pieces, SECTOR_BYTES};

/// Reuse beyond this within one block is left to the model, which treats it like reuse across blocks.
const MAX_VIEW_BYTES: u64 = 1 << 20;
/// Loads from within so many bytes of each other take about equally long.
const PLACE_BYTES: u64 = 512;

#[derive(Clone, Copy, Default)]
struct L1Line {
    sectors: u8,
    /// A hit on a line that is still on its way waits for it.
    arrives: Time,
}

#[derive(Clone, Copy, Default)]
struct L2Line {
    sectors: u8,
    written: u8,
}

/// Blocks run one at a time, so each gets the share of a cache that it would have among those resident with it.
pub struct Caches {
    l1: Cache<L1Line>,
    /// A buffer that fits into L1 is shared by an SM's blocks, of which the executed ones stand for a sequence.
    common_l1: Cache<L1Line>,
    fits_l1: Vec<bool>,
    executed_blocks: u64,
    pages: Pages,
    l2_view: Cache<L2Line>,
    flights: [Flight; WARP_SIZE],
    /// By the number of sectors: for a load, and for a store.
    l2_ticks: [[u64; 5]; 2],
}

impl Caches {
    pub fn new(hardware: &Hardware, placement: &Placement, region_bytes: &[u64]) -> Self {
        let carved_out = if hardware.l1.is_unified {
            placement.shared_bytes * placement.blocks_on_an_sm
        } else {
            0
        };
        let l1_bytes = u64::from(hardware.l1.bytes).saturating_sub(carved_out);
        let view_bytes = hardware
            .l2
            .as_ref()
            .map_or(0, |l2| l2.near_bytes / placement.wave)
            .min(MAX_VIEW_BYTES);
        let ticks = |cycles: fn(&L2, u64) -> f64| {
            let ticks =
                |l2, sectors| (cycles(l2, sectors as u64) * L2_TICKS_PER_CYCLE).round() as u64;
            std::array::from_fn(|sectors| hardware.l2.as_ref().map_or(0, |l2| ticks(l2, sectors)))
        };
        Self {
            l1: Cache::new(l1_bytes / placement.blocks_on_an_sm / LINE_BYTES),
            common_l1: Cache::new(l1_bytes / LINE_BYTES),
            fits_l1: region_bytes
                .iter()
                .map(|&bytes| bytes <= l1_bytes && placement.blocks_for_an_sm > 1)
                .collect(),
            executed_blocks: 0,
            pages: Pages {
                held: Cache::new(
                    hardware
                        .translation
                        .as_ref()
                        .map_or(0, |translation| translation.entries.into()),
                ),
                latest: 0,
            },
            l2_view: Cache::new(view_bytes / LINE_BYTES),
            flights: Default::default(),
            l2_ticks: [ticks(L2::load_cycles), ticks(L2::store_cycles)],
        }
    }

    pub fn start_block(&mut self, placement: &Placement) {
        self.l1.clear();
        self.l2_view.clear();
        self.flights = Default::default();
        match self.executed_blocks % placement.blocks_for_an_sm {
            0 => self.common_l1.clear(),
            // The blocks of the first wave all wait for the same lines.
            place if place < placement.blocks_on_an_sm => {}
            _ if self.fits_l1.contains(&true) => self
                .common_l1
                .values_mut()
                .for_each(|line| line.arrives = Time::ZERO),
            _ => {}
        }
        self.executed_blocks += 1;
    }
}

/// The sectors that a miss on `sectors` brings in.
fn fetched(sectors: u8, fetch_bytes: u32) -> u8 {
    match fetch_bytes {
        _ if sectors == 0 => 0,
        32 => sectors,
        64 => sectors | (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1,
        _ => 0b1111,
    }
}

impl Meter<'_> {
    pub(super) fn global(&mut self, request: &Request, is_local: bool) -> Time {
        let (access, hardware) = (request.access, self.hardware);
        let uses_l1 = !access.skips_l1
            && match hardware.l1.holds {
                Holds::Nothing => false,
                Holds::ReadOnly => access.is_read_only || is_local,
                Holds::Everything => true,
            };
        let is_cached_load = uses_l1 && access.action == Action::Load;
        let mut pieces = Pieces::new();
        let transactions = hardware.l1.coalescing.split(
            request.addresses,
            request.mask,
            access.machine_bytes,
            is_cached_load,
            &mut pieces,
        );
        let cycles = self.load_store_cycles(request, &pieces);
        self.work += 2 * pieces.len() as u64;

        let first_address = request.addresses[request.mask.trailing_zeros() as usize];
        if let Some(probe) = &mut self.record.probe {
            probe.request(access.site, request.warp, first_address, &pieces);
        }
        let tally = &mut self.record.sites[access.site];
        tally[Event::LoadStoreTicks] += (cycles * TICKS_PER_CYCLE) as u64;
        tally[Event::Replays] += pieces.len() as u64 - 1;
        tally[Event::Steps] += transactions;
        tally[Event::LaneBytes] += u64::from(request.mask.count_ones() * access.machine_bytes);
        tally[Event::Sectors] += pieces.iter().map(|piece| piece.sector_count()).sum::<u64>();
        match access.action {
            _ if is_local => {}
            Action::Store => {
                tally[Event::GlobalStoreRequests] += 1;
                tally[Event::GlobalStoreTransactions] += transactions;
            }
            Action::Atomic(_) => {
                let steps = atomic_steps(request);
                tally[Event::AtomicRequests] += 1;
                tally[Event::AtomicSteps] += steps;
                let cycles = hardware
                    .l2
                    .as_ref()
                    .map_or(0.0, |l2| steps as f64 / l2.atomics_per_clock);
                tally[Event::L2Ticks] += (cycles * L2_TICKS_PER_CYCLE) as u64;
            }
            _ => {
                tally[Event::GlobalLoadRequests] += 1;
                tally[Event::GlobalLoadTransactions] += transactions;
            }
        }
        let request = Request {
            start: request.start + (cycles - hardware.shared.least_cycles),
            ..*request
        };
        let mut done = request.start;
        if access.action != Action::Store {
            done = self.load(&request, &pieces, is_cached_load, region_at(first_address));
        }
        if access.action != Action::Load {
            self.record.regions[region_at(first_address)].stored_bytes +=
                f64::from(request.mask.count_ones() * access.machine_bytes);
            self.store(&request, &pieces, uses_l1, is_local);
        }
        done
    }

    /// How long the request holds the load/store unit, which looks up lines and, where L1 is unified, has its banks.
    fn load_store_cycles(&mut self, request: &Request, pieces: &Pieces) -> f64 {
        let (l1, shared) = (&self.hardware.l1, &self.hardware.shared);
        let mut cycles = (pieces.len() as f64 / l1.lines_per_clock).max(shared.least_cycles);
        if l1.is_unified && request.access.machine_bytes > 8 {
            // Each lane's registers are written, even if all want the same bytes.
            cycles = cycles
                .max(f64::from(request.mask.count_ones().div_ceil(8)) * shared.cycles_per_pass);
        }
        if l1.is_unified && pieces.len() > 1 {
            let passes = self.bank_memos[request.access.site][1].passes(Banks::Volta, request);
            cycles = cycles.max(f64::from(passes.total) * shared.cycles_per_pass);
        }
        cycles
    }

    fn load(&mut self, request: &Request, pieces: &Pieces, uses_l1: bool, region: usize) -> Time {
        let (hardware, access) = (self.hardware, request.access);
        let Some(caches) = &mut self.caches else {
            return request.start;
        };
        let (tally, flight) = (
            &mut self.record.sites[access.site],
            &mut caches.flights[request.warp % WARP_SIZE],
        );
        let words = if request.needs_registers {
            access.machine_bytes.div_ceil(4)
        } else {
            0
        };
        let start = flight.join(request.start, words, self.placement.registers);
        let from_l1 = start + hardware.l1.latency;
        let from_l2 = match &hardware.l2 {
            Some(l2) => Time {
                on_chip: from_l1.on_chip,
                ..start + l2.latency
            },
            None => from_l1,
        };
        let l1 = if caches.fits_l1.get(region) == Some(&true) {
            &mut caches.common_l1
        } else {
            &mut caches.l1
        };
        let spread = hardware.dram.latency_spread * slowest_of(flight.places() + 1);
        let fetched_now = Time {
            if_misses: start.if_misses + hardware.dram.latency + spread,
            ..from_l2
        };
        let (mut done, mut requests, mut awaited_lines) = (from_l1, 0, 0);
        for &Piece { line, sectors } in pieces {
            let mut absent = L1Line::default();
            let in_l1 = if uses_l1 { l1.entry(line) } else { &mut absent };
            let missing = Piece {
                line,
                sectors: sectors & !in_l1.sectors,
            };
            if missing.sectors != 0 {
                requests += 1;
                if access.action == Action::Load {
                    tally[Event::SectorsIn] += missing.sector_count();
                    tally[Event::L2Sectors] += missing.sector_count();
                    tally[Event::L2Ticks] += caches.l2_ticks[0][missing.sector_count() as usize];
                    tally[Event::PacketsOut] += 1;
                    tally[Event::TranslationMisses] += caches.pages.translate(hardware, line);
                }
                let traffic = &mut self.record.regions[region_at(line * LINE_BYTES)];
                let new = hardware.l2.as_ref().map_or(missing, |l2| {
                    let in_l2 = caches.l2_view.entry(line);
                    traffic.lines += f64::from(in_l2.sectors == 0);
                    let sectors =
                        fetched(missing.sectors & !in_l2.sectors, l2.fetch_bytes) & !in_l2.sectors;
                    in_l2.sectors |= sectors;
                    Piece { line, sectors }
                });
                *in_l1 = L1Line {
                    sectors: in_l1.sectors | sectors,
                    arrives: from_l2,
                };
                if new.sectors != 0 {
                    flight.add_place(line * LINE_BYTES / PLACE_BYTES);
                    let spread = hardware.dram.latency_spread * slowest_of(flight.places());
                    in_l1.arrives.if_misses = start.if_misses + hardware.dram.latency + spread;
                    awaited_lines += 1;
                    tally[Event::FirstTouches] += new.sector_count();
                    traffic.read_bytes += (new.sector_count() * SECTOR_BYTES) as f64;
                    traffic.span.add(line);
                    self.record
                        .probe
                        .iter_mut()
                        .for_each(|probe| probe.touch(new, false));
                }
            }
            // Warps take turns here, but on a GPU this one would have fetched the line itself if it came first.
            done = done.max(if missing.sectors == 0 {
                in_l1.arrives.min(fetched_now)
            } else {
                in_l1.arrives
            });
        }
        let traffic = &mut self.record.regions[region];
        traffic.waiting_requests += f64::from(awaited_lines > 0);
        traffic.awaited_lines += f64::from(awaited_lines);
        let done = done
            + f64::from(u32::saturating_sub(requests, 1)) / hardware.link.packets_out_per_clock;
        flight.lands(done);
        done
    }

    fn store(&mut self, request: &Request, pieces: &Pieces, uses_l1: bool, is_local: bool) {
        let (hardware, is_plain) = (self.hardware, request.access.action == Action::Store);
        let Some(caches) = &mut self.caches else {
            return;
        };
        let tally = &mut self.record.sites[request.access.site];
        for &piece in pieces {
            let Piece { line, sectors } = piece;
            if uses_l1 && is_local {
                caches.l1.entry(line).sectors |= sectors;
            } else if hardware.l1.holds == Holds::Everything
                && !(hardware.l1.is_unified && is_plain)
            {
                caches.l1.forget(line);
                caches.common_l1.forget(line);
            }
            tally[Event::PacketsOut] += 1 + piece.sector_count();
            tally[Event::L2Sectors] += piece.sector_count();
            tally[Event::L2Ticks] += if is_plain {
                caches.l2_ticks[1][piece.sector_count() as usize]
            } else {
                0
            };
            tally[Event::TranslationMisses] += caches.pages.translate(hardware, line);
            let mut absent = L2Line::default();
            let in_l2 = if hardware.l2.is_some() {
                caches.l2_view.entry(line)
            } else {
                &mut absent
            };
            let [new, unread] = [in_l2.written, in_l2.sectors].map(|held| Piece {
                line,
                sectors: sectors & !held,
            });
            let traffic = &mut self.record.regions[region_at(line * LINE_BYTES)];
            traffic.lines += f64::from(in_l2.sectors == 0);
            *in_l2 = L2Line {
                sectors: in_l2.sectors | sectors,
                written: in_l2.written | sectors,
            };
            tally[Event::FirstTouches] += new.sector_count();
            traffic.written_bytes += (new.sector_count() * SECTOR_BYTES) as f64;
            traffic.unread_written_bytes += (unread.sector_count() * SECTOR_BYTES) as f64;
            traffic.span.add(line);
            self.record
                .probe
                .iter_mut()
                .for_each(|probe| probe.touch(new, true));
        }
    }
}

/// An SM's cache of address translations.
struct Pages {
    held: Cache<bool>,
    latest: u64,
}

impl Pages {
    /// Returns 1 for a miss.
    #[inline]
    fn translate(&mut self, hardware: &Hardware, line: u64) -> u64 {
        let Some(translation) = &hardware.translation else {
            return 0;
        };
        let page = (line * LINE_BYTES) >> translation.page_bytes.trailing_zeros();
        u64::from(
            std::mem::replace(&mut self.latest, page) != page
                && !std::mem::replace(self.held.entry(page), true),
        )
    }
}

/// A sector takes one atomic for each of its words at once, so lanes on one word go one after another.
fn atomic_steps(request: &Request) -> u64 {
    // The assembler combines a warp's integers first, if it can tell that they go to one address.
    let Access {
        action,
        element,
        has_uniform_address,
        ..
    } = *request.access;
    if has_uniform_address
        && !element.is_float()
        && !matches!(action, Action::Atomic(Atomic::Cas | Atomic::Exch))
    {
        return 1;
    }
    let mut addresses: ArrayVec<u64, WARP_SIZE> = lanes_of(request.mask)
        .map(|lane| request.addresses[lane])
        .collect();
    addresses.sort_unstable();
    let sectors = addresses.chunk_by(|a, b| a / SECTOR_BYTES == b / SECTOR_BYTES);
    sectors
        .filter_map(|sector| {
            sector
                .chunk_by(|a, b| a == b)
                .map(|word| word.len() as u64)
                .max()
        })
        .sum()
}
