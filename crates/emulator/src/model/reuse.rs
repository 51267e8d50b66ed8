//! Splits what blocks touch for the first time into what L2 already has and what goes to DRAM.
//!
//! Blocks of one wave run nearly in step, so what neighbours share is fetched once however large the buffer is.
//! Beyond that, a byte that is touched again hits if the cache holds the window of the buffer that is in use at a time.

use super::Totals;
use super::residency::{Held, Residency, surviving};
use super::wave::Pattern;
use crate::machine::region_at;
use crate::meter::{Probe, Traffic};
use crate::profile::Hardware;
use crate::rules::LINE_BYTES;

#[derive(Clone, Debug, Default)]
pub struct DramTraffic {
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// For each region: both, and the dirty lines that its writes displace, which earlier calls or the flush left.
    pub moved_bytes: Vec<f64>,
    /// The dirty lines of the flush that reads displace.
    pub displaced_bytes: f64,
    /// The share of the loads with a first touch that wait for DRAM.
    pub miss_rate: f64,
}

/// One region's bytes, after what a wave shares.
struct Demand {
    region: usize,
    read: f64,
    written: f64,
    /// Distinct bytes, read or written.
    footprint: f64,
    /// The part of those between one touch of a byte and the next.
    window: f64,
    /// Touched at random, where a sweep would displace its own start.
    is_scattered: bool,
}

pub fn dram_traffic(
    totals: &Totals,
    patterns: &[Pattern],
    region_bytes: &[u64],
    residency: &mut Residency,
    hardware: &Hardware,
) -> DramTraffic {
    let mut traffic = DramTraffic {
        moved_bytes: vec![0.0; totals.regions.len()],
        ..DramTraffic::default()
    };
    let Some(l2) = &hardware.l2 else {
        for (region, moved) in totals.regions.iter().zip(&mut traffic.moved_bytes) {
            traffic.read_bytes += region.read_bytes;
            traffic.written_bytes += region.written_bytes;
            *moved = region.read_bytes + region.written_bytes;
        }
        return DramTraffic {
            miss_rate: 1.0,
            ..traffic
        };
    };
    let mut demands = demands(totals, patterns, region_bytes);
    // The most often touched data wins the cache.
    demands.sort_by(|a, b| {
        (b.read.max(b.written) / b.footprint).total_cmp(&(a.read.max(a.written) / a.footprint))
    });
    let (mut taken, mut dirty_room) = (0.0, l2.near_bytes as f64);
    let (mut waiting_requests, mut all_reads, mut touched) = (0.0, 0.0, Vec::new());
    for Demand {
        region,
        read: asked,
        written,
        footprint,
        window,
        is_scattered,
    } in demands
    {
        let seen = &totals.regions[region];
        // A line takes its whole room, however few of its sectors are there.
        let sparseness =
            (seen.lines * LINE_BYTES as f64 / seen.read_bytes.max(seen.written_bytes)).max(1.0);
        let room = |bytes: f64| (bytes * sparseness).min(seen.span.bytes()).max(bytes);
        let hit_rate = match is_scattered {
            true => ((l2.near_bytes as f64 - taken) / room(window)).clamp(0.0, 1.0),
            false => surviving(taken + room(window), hardware),
        };
        taken += room(window);
        let beyond_cache = |bytes: f64| match is_scattered {
            true => bytes.min(footprint).max(bytes * (1.0 - hit_rate)),
            false => bytes - (bytes - footprint).max(0.0) * hit_rate,
        };
        let (warm_share, earlier_dirty) = residency.share_of(region, seen.span, footprint);
        let first_reads = asked.min(footprint);
        let (read, written) = (
            beyond_cache(asked) - first_reads * warm_share,
            beyond_cache(written),
        );

        // What is still dirty at the end is written after the launch has been timed.
        let dirty_bytes = written.min(dirty_room).min(footprint);
        dirty_room -= dirty_bytes;
        // A sector that is only partly written is read before it goes back.
        let partial_share = (2.0 * (1.0 - seen.stored_bytes / written.max(1.0))).clamp(0.0, 1.0);
        let filled_share = partial_share * seen.unread_written_bytes / seen.written_bytes.max(1.0);
        traffic.moved_bytes[region] =
            read + (written - dirty_bytes * warm_share) * (1.0 + filled_share);
        let written = written - dirty_bytes + earlier_dirty * (1.0 - warm_share);
        traffic.written_bytes += written;
        traffic.read_bytes += read + written * filled_share;
        all_reads += read;

        // Blocks in step all wait for what one of them fetches. A load waits for its slowest line, but misses bunch
        // at the start, so more lines add only a logarithm.
        let lines = (seen.awaited_lines / seen.waiting_requests.max(1.0)).max(1.0);
        traffic.miss_rate +=
            seen.waiting_requests * (read / asked.max(1.0) * (1.0 + libm::log(lines))).min(1.0);
        waiting_requests += seen.waiting_requests;
        touched.push(Held {
            region,
            span: seen.span,
            footprint,
            room: room(footprint),
            share: 1.0,
            dirty_bytes,
        });
    }
    traffic.miss_rate /= f64::max(waiting_requests, 1.0);
    traffic.displaced_bytes =
        all_reads * residency.displace_flush(traffic.moved_bytes.iter().sum(), hardware);
    residency.update(touched, hardware);
    traffic
}

fn demands(totals: &Totals, patterns: &[Pattern], region_bytes: &[u64]) -> Vec<Demand> {
    let [first, beside, below] = &totals.probes;
    let [along_row, across_rows] = [beside, below]
        .map(|other| overlaps(first.as_ref().zip(other.as_ref()), region_bytes.len()));
    let mut regularity = vec![0.0; region_bytes.len()];
    for pattern in patterns {
        if let Some(sum) = pattern.region.and_then(|region| regularity.get_mut(region)) {
            *sum += if pattern.is_regular {
                pattern.touches
            } else {
                -pattern.touches
            };
        }
    }
    let (wave, blocks) = (
        totals.placement.wave as f64,
        totals.blocks.iter().map(|run| run.count).sum::<f64>(),
    );
    let columns = wave.min(totals.placement.grid[0].into());
    let distinct_share =
        |blocks: f64, overlap: f64| (1.0 + (blocks - 1.0) * (1.0 - overlap)) / blocks;
    let demand = |(region, seen): (usize, &Traffic)| {
        let is_local = region + 1 == region_bytes.len();
        let size = region_bytes[region].next_multiple_of(LINE_BYTES) as f64;
        let span = if is_local { size } else { seen.span.bytes() };
        let block_span = if is_local {
            size
        } else {
            seen.block_spans / seen.blocks.max(1.0)
        };
        let is_scattered = regularity[region] < 0.0 && block_span > span / 2.0;
        let after_sharing = |kind: usize, bytes: f64| {
            let share = distinct_share(columns, along_row[region][kind])
                * distinct_share(wave / columns, across_rows[region][kind]);
            // What blocks at random places share is left to the hit rate. And blocks that move on cannot share all.
            if is_scattered {
                bytes
            } else {
                (bytes * share).max(bytes.min(span - block_span))
            }
        };
        let (read, written) = (
            after_sharing(0, seen.read_bytes),
            after_sharing(1, seen.written_bytes),
        );
        let footprint = match is_scattered {
            true => -span * libm::expm1(-read.max(written) / span),
            false => read.max(written).min(span),
        };
        let window = footprint.min(block_span + footprint * wave / blocks);
        (footprint > 0.0).then_some(Demand {
            region,
            read,
            written,
            footprint,
            window,
            is_scattered,
        })
    };
    totals
        .regions
        .iter()
        .enumerate()
        .filter_map(demand)
        .collect()
}

/// For each region, the shares of a neighbour's reads and writes that the first block has made too.
fn overlaps(probes: Option<(&Probe, &Probe)>, regions: usize) -> Vec<[f64; 2]> {
    let mut counts = vec![[(0.0, 0.0); 2]; regions];
    for (touch, is_shared) in probes
        .into_iter()
        .flat_map(|(first, other)| other.shared_with(first))
    {
        // Local memory, the last region, has the same addresses in every block without being shared.
        if let Some(counts) = counts[..regions - 1].get_mut(region_at(touch.line * LINE_BYTES)) {
            let (shared, all) = &mut counts[usize::from(touch.is_write)];
            (*shared, *all) = (*shared + f64::from(is_shared), *all + 1.0);
        }
    }
    counts
        .into_iter()
        .map(|counts| counts.map(|(shared, all)| shared / f64::max(all, 1.0)))
        .collect()
}
