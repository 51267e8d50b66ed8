//! What memory sees when a wave of blocks executes one instruction together: pages, partitions and hot spots.
//!
//! The wave's addresses are the first block's, shifted for every other block as they are for its two neighbours.

use super::Totals;
use crate::lanes::lanes_of;
use crate::machine::region_at;
use crate::meter::{Event, FirstRequest, L2_TICKS_PER_CYCLE, Probe, Tally};
use crate::profile::Hardware;
use crate::program::{Action, Memory};
use crate::rules::{LINE_BYTES, SECTOR_BYTES};

/// As many as a memory system keeps in flight, and can reorder.
const MOST_SECTORS: usize = 8192;
/// Instructions with a smaller share of the traffic are taken to stream.
const LEAST_SHARE: f64 = 0.002;

/// One memory instruction's.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub region: Option<usize>,
    /// Its addresses move by the same step from block to block.
    pub is_regular: bool,
    /// Sectors that it touches first.
    pub touches: f64,
    /// Its part of the bytes that DRAM moves.
    pub bytes: f64,
    /// The busiest partition's bytes over the mean; 1 if all are equally busy.
    pub bus_load: f64,
    /// The same for the pages that it opens.
    pub page_load: f64,
    pub pages_per_byte: f64,
    /// What its writes take at the most contended word, or slice of L2.
    pub serial_cycles: f64,
}

pub fn patterns(totals: &Totals, hardware: &Hardware) -> Vec<Pattern> {
    let (all_sectors, page_bytes) = (
        totals.count(Event::L2Sectors).max(1.0),
        hardware.dram.page_bytes,
    );
    let busy_blocks = totals.placement.wave.min(totals.blocks_with_work());
    let openings = |pages: f64, lines: f64| pages + (lines - pages) * hardware.dram.open_page_cost;
    let pattern = |(site, tally): (usize, &Tally<f64>)| {
        let access = totals.program.site(site).1;
        let first = totals
            .probes
            .iter()
            .flatten()
            .find_map(|probe| requests(probe, site).next());
        let streaming = Pattern {
            region: first.map(|(_, request)| region_at(request.address)),
            is_regular: true,
            touches: tally[Event::FirstTouches],
            bytes: 0.0,
            bus_load: 1.0,
            page_load: 1.0,
            pages_per_byte: openings(1.0, (page_bytes / LINE_BYTES) as f64) / page_bytes as f64,
            serial_cycles: 0.0,
        };
        let matters =
            tally[Event::L2Sectors] + tally[Event::AtomicSteps] > LEAST_SHARE * all_sectors;
        if !matters || first.is_none() || access.memory == Memory::Local {
            return streaming;
        }
        let shifted = shifted_sectors(totals, site, busy_blocks);
        let (is_regular, mut sectors) = (
            shifted.is_some(),
            shifted.unwrap_or_else(|| probed_sectors(totals, site)),
        );
        sectors.sort_unstable();
        let (moved, bytes_each) = match &hardware.l2 {
            Some(l2) if access.action != Action::Store => (
                distinct(&sectors, l2.fetch_bytes.into()),
                l2.fetch_bytes.into(),
            ),
            Some(_) => (distinct(&sectors, SECTOR_BYTES), SECTOR_BYTES),
            None => (sectors.clone(), SECTOR_BYTES),
        };
        // A wave that comes back to the same few places has nothing else to interleave with them.
        let places = |bytes: u64| {
            let (distinct, is_one_spot) =
                (distinct(&sectors, bytes).len() as f64, is_spot(&sectors));
            let span = streaming
                .region
                .and_then(|region| totals.regions.get(region))
                .map(|seen| seen.span.bytes());
            if is_one_spot {
                distinct
            } else {
                (span.unwrap_or(0.0) / bytes as f64).ceil().max(distinct)
            }
        };
        let on_a_word = tally[Event::AtomicSteps]
            * hardware.dram.atomic_cycles[usize::from(access.element.is_float())];
        let on_a_slice = hardware
            .l2
            .as_ref()
            .filter(|_| access.action != Action::Load)
            .map_or(0.0, |l2| {
                let places = places(l2.slice_bytes);
                if places < l2.slices {
                    tally[Event::L2Ticks] / L2_TICKS_PER_CYCLE * l2.slices / places
                } else {
                    0.0
                }
            });
        let pages = distinct(&moved, page_bytes);
        Pattern {
            is_regular,
            bus_load: imbalance(&moved, hardware),
            page_load: imbalance(&pages, hardware),
            pages_per_byte: openings(
                pages.len() as f64,
                distinct(&moved, LINE_BYTES).len() as f64,
            ) / (moved.len() as u64 * bytes_each) as f64,
            serial_cycles: on_a_slice.max(on_a_word / places(SECTOR_BYTES)),
            ..streaming
        }
    };
    totals.sites.iter().enumerate().map(pattern).collect()
}

/// Whether sorted sectors repeat, on average, many times.
fn is_spot(sectors: &[u64]) -> bool {
    8 * distinct(sectors, SECTOR_BYTES).len() <= sectors.len()
}

/// The starts of the aligned units that sorted addresses fall into.
fn distinct(addresses: &[u64], unit_bytes: u64) -> Vec<u64> {
    let mut units: Vec<_> = addresses
        .iter()
        .map(|address| address & !(unit_bytes - 1))
        .collect();
    units.dedup();
    units
}

fn imbalance(addresses: &[u64], hardware: &Hardware) -> f64 {
    let Some(camping) = &hardware.dram.camping else {
        return 1.0;
    };
    let mut loads = vec![0.0; camping.partitions as usize];
    addresses.iter().for_each(|address| {
        loads[(address / camping.partition_bytes % camping.partitions) as usize] += 1.0
    });
    let in_step =
        loads.into_iter().fold(0.0, f64::max) * camping.partitions as f64 / addresses.len() as f64;
    1.0 + camping.lockstep * (in_step - 1.0)
}

fn requests(probe: &Probe, site: usize) -> impl Iterator<Item = (&(usize, usize), &FirstRequest)> {
    probe.requests.range((site, 0)..(site + 1, 0))
}

fn sectors_of(request: &FirstRequest, shift: u64) -> impl Iterator<Item = u64> {
    request.pieces.iter().flat_map(move |piece| {
        let start = (piece.line * LINE_BYTES).wrapping_add(shift);
        lanes_of(piece.sectors.into())
            .map(move |sector| start.wrapping_add(sector as u64 * SECTOR_BYTES))
    })
}

fn probed_sectors(totals: &Totals, site: usize) -> Vec<u64> {
    let requests = totals
        .probes
        .iter()
        .flatten()
        .flat_map(|probe| requests(probe, site));
    requests
        .flat_map(|(_, request)| sectors_of(request, 0))
        .collect()
}

/// Returns nothing unless most warps move by one step to each neighbour that executes the instruction.
fn shifted_sectors(totals: &Totals, site: usize, blocks: u64) -> Option<Vec<u64>> {
    let [Some(first), beside, below] = &totals.probes else {
        return None;
    };
    let step = |other: &Option<Probe>| {
        let step = |(key, request): (_, &FirstRequest)| {
            Some(
                other
                    .as_ref()?
                    .requests
                    .get(key)?
                    .address
                    .wrapping_sub(request.address),
            )
        };
        let mut steps = Vec::from_iter(requests(first, site).filter_map(step));
        steps.sort_unstable();
        let Some(&median) = steps.get(steps.len() / 2) else {
            return Some(None);
        };
        (2 * steps.iter().filter(|&&step| step == median).count() > steps.len())
            .then_some(Some(median))
    };
    let (along, across) = (step(beside)?, step(below)?);
    let (columns, mut sectors) = (u64::from(totals.placement.grid[0]), Vec::new());
    for block in 0..blocks {
        let shift = |steps: u64, step: Option<u64>| {
            if steps == 0 {
                Some(0)
            } else {
                Some(step?.wrapping_mul(steps))
            }
        };
        if let Some((along, across)) =
            shift(block % columns, along).zip(shift(block / columns, across))
        {
            sectors.extend(
                requests(first, site)
                    .flat_map(|(_, request)| sectors_of(request, along.wrapping_add(across))),
            );
        }
        if sectors.len() >= MOST_SECTORS || sectors.is_empty() {
            break;
        }
    }
    Some(sectors).filter(|sectors| !sectors.is_empty())
}

/// Divides each region's bytes among its instructions. Those of a region that no probe saw go to the unseen ones.
pub fn divide(patterns: &mut [Pattern], moved_bytes: &[f64]) {
    let unseen = moved_bytes.len();
    let index = |pattern: &Pattern| pattern.region.map_or(unseen, |region| region.min(unseen));
    let mut touches = vec![0.0; unseen + 1];
    patterns
        .iter()
        .for_each(|pattern| touches[index(pattern)] += pattern.touches);
    let left_over: f64 = moved_bytes
        .iter()
        .zip(&touches)
        .filter(|&(_, &sum)| sum == 0.0)
        .map(|(bytes, _)| bytes)
        .sum();
    let all_touches = touches.iter().sum::<f64>().max(1.0);
    for pattern in patterns {
        let own = moved_bytes
            .get(index(pattern))
            .map_or(0.0, |bytes| bytes / touches[index(pattern)].max(1.0));
        pattern.bytes = pattern.touches * (own + left_over / all_touches);
    }
}
