//! Finds a call's demand on L2 for each region, counting only once the bytes that the blocks of a wave share.
//!
//! The blocks of one wave run nearly in step, so what neighbours share is fetched only once,
//! however large the buffer is.

use super::Totals;
use super::wave::AccessPattern;
use crate::address_space::region_at;
use crate::meter::{Probe, Touch};
use crate::rules::LINE_BYTES;

pub struct Demand {
    pub region: usize,
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// The distinct bytes that are read or written.
    pub footprint: f64,
    /// The part of the footprint that is touched between one touch of a byte and the next.
    pub reuse_distance: f64,
    /// The region is touched at random, and not in a sweep that would displace its own start.
    pub is_scattered: bool,
}

impl Demand {
    pub fn touches_per_byte(&self) -> f64 {
        self.read_bytes.max(self.written_bytes) / self.footprint
    }
}

/// The shares of a neighbouring block's reads and writes that the first block has made too.
#[derive(Clone, Copy)]
struct Sharing {
    reads: f64,
    writes: f64,
}

/// The demand on each region that the call touches. The last of `region_sizes` is local memory's.
pub fn demands(totals: &Totals, patterns: &[AccessPattern], region_sizes: &[u64]) -> Vec<Demand> {
    let region_count = region_sizes.len();
    let probes = &totals.probes;
    let call = CallDemand {
        totals,
        region_sizes,
        blocks: totals.block_count(),
        along_row: sharing(
            probes.first.as_ref(),
            probes.next_column.as_ref(),
            region_count,
        ),
        across_rows: sharing(
            probes.first.as_ref(),
            probes.next_row.as_ref(),
            region_count,
        ),
        regularity: regularity(patterns, region_count),
    };
    (0..totals.regions.len())
        .map(|region| call.on_region(region))
        .filter(|demand| demand.footprint > 0.0)
        .collect()
}

/// What is known about a call's use of memory. The lists are indexed by region.
struct CallDemand<'a> {
    totals: &'a Totals<'a>,
    region_sizes: &'a [u64],
    blocks: f64,
    along_row: Vec<Sharing>,
    across_rows: Vec<Sharing>,
    regularity: Vec<f64>,
}

impl CallDemand<'_> {
    fn on_region(&self, region: usize) -> Demand {
        let traffic = &self.totals.regions[region];
        let mut span = traffic.span.bytes();
        let mut block_span = traffic.block_span_bytes / traffic.blocks.max(1.0);
        let is_local_memory = region + 1 == self.region_sizes.len();
        if is_local_memory {
            span = self.region_sizes[region].next_multiple_of(LINE_BYTES) as f64;
            block_span = span;
        }
        let is_scattered = self.regularity[region] < 0.0 && block_span > span / 2.0;

        let mut read_bytes = traffic.read_bytes;
        let mut written_bytes = traffic.written_bytes;
        let footprint;
        if is_scattered {
            // Bytes that blocks share by chance are not subtracted here, because the hit rate accounts for
            // them. The footprint is the expected number of distinct bytes among uniformly random touches.
            footprint = -span * libm::expm1(-read_bytes.max(written_bytes) / span);
        } else {
            // The call's span exceeds one block's span by `advance`. The blocks have to touch at least that
            // many bytes, however much they share.
            let advance = span - block_span;
            let along = self.along_row[region];
            let across = self.across_rows[region];
            read_bytes = self.after_sharing(read_bytes, along.reads, across.reads, advance);
            written_bytes = self.after_sharing(written_bytes, along.writes, across.writes, advance);
            footprint = read_bytes.max(written_bytes).min(span);
        }

        let wave_footprint = footprint * self.totals.placement.blocks_per_wave as f64 / self.blocks;
        Demand {
            region,
            read_bytes,
            written_bytes,
            footprint,
            reuse_distance: footprint.min(block_span + wave_footprint),
            is_scattered,
        }
    }

    /// Reduces `bytes` by what each block shares with its neighbours, but not below `floor`.
    fn after_sharing(&self, bytes: f64, along_row: f64, across_rows: f64, floor: f64) -> f64 {
        let placement = &self.totals.placement;
        let wave = placement.blocks_per_wave as f64;
        let columns = wave.min(placement.grid[0].into());
        let rows = wave / columns;
        let share = distinct_share(columns, along_row) * distinct_share(rows, across_rows);
        (bytes * share).max(bytes.min(floor))
    }
}

/// The share of the bytes of a line of blocks that are distinct, if each block after the first has
/// `overlap` of its bytes in common with the block before.
fn distinct_share(blocks: f64, overlap: f64) -> f64 {
    (1.0 + (blocks - 1.0) * (1.0 - overlap)) / blocks
}

/// For each region, the first touches by regular accesses minus those by irregular ones. An access is regular
/// if its addresses move by the same step from block to block.
fn regularity(patterns: &[AccessPattern], region_count: usize) -> Vec<f64> {
    let mut balances = vec![0.0; region_count];
    for pattern in patterns {
        let Some(balance) = pattern.region.and_then(|region| balances.get_mut(region)) else {
            continue;
        };
        if pattern.is_regular {
            *balance += pattern.first_touches;
        } else {
            *balance -= pattern.first_touches;
        }
    }
    balances
}

#[derive(Clone, Copy, Default)]
struct TouchCounts {
    reads: f64,
    writes: f64,
}

/// For each region, what a neighbour shares with the first block.
fn sharing(first: Option<&Probe>, neighbour: Option<&Probe>, region_count: usize) -> Vec<Sharing> {
    let mut common = vec![TouchCounts::default(); region_count];
    let mut all = common.clone();
    if let Some(first) = first
        && let Some(neighbour) = neighbour
    {
        let overlap = neighbour.overlap_with(first);
        count_touches(&overlap.common, &mut common);
        count_touches(&overlap.common, &mut all);
        count_touches(&overlap.own, &mut all);
    }
    common
        .iter()
        .zip(&all)
        .map(|(common, all)| Sharing {
            reads: common.reads / all.reads.max(1.0),
            writes: common.writes / all.writes.max(1.0),
        })
        .collect()
}

fn count_touches(touches: &[Touch], by_region: &mut [TouchCounts]) {
    // Local memory has the same addresses in every block without being shared, so it is left out.
    let Some((_local, global)) = by_region.split_last_mut() else {
        return;
    };
    for touch in touches {
        let Some(counts) = global.get_mut(region_at(touch.line * LINE_BYTES)) else {
            continue;
        };
        if touch.is_write {
            counts.writes += 1.0;
        } else {
            counts.reads += 1.0;
        }
    }
}
