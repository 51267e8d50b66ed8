//! Finds the regions that stay in L2 because all blocks keep reading them, such as a table.
//!
//! The model gives one rate of misses to all of a call's loads. That would be wrong for a load from such a table
//! whose address comes from a stream, so the meter times the table's loads as hits.

use super::Traffic;
use crate::machine::Request;
use crate::placement::Placement;
use crate::profile::Hardware;

/// A resident takes at most this share of L2, and the earlier waves have read it this many times over.
const MAX_SHARE_OF_L2: f64 = 0.25;
const MIN_EARLIER_READS: f64 = 4.0;

pub struct Residents {
    regions: Vec<RegionUse>,
    seen_blocks: f64,
    max_bytes: f64,
    blocks_per_wave: u64,
}

#[derive(Clone, Copy)]
struct RegionUse {
    bytes: f64,
    /// What the blocks that ranged over most of the region have read of it.
    read_bytes: f64,
}

impl Residents {
    pub fn new(hardware: &Hardware, placement: &Placement, region_sizes: &[u64]) -> Self {
        let regions = region_sizes.iter().map(|&bytes| RegionUse {
            bytes: bytes as f64,
            read_bytes: 0.0,
        });
        Self {
            regions: regions.collect(),
            seen_blocks: 0.0,
            max_bytes: MAX_SHARE_OF_L2 * hardware.l2.as_ref().map_or(0, |l2| l2.near_bytes) as f64,
            blocks_per_wave: placement.blocks_per_wave,
        }
    }

    pub fn note_block(&mut self, traffic_by_region: &[Traffic]) {
        self.seen_blocks += 1.0;
        for (region, traffic) in self.regions.iter_mut().zip(traffic_by_region) {
            if traffic.span.bytes() > region.bytes / 2.0 {
                region.read_bytes += traffic.read_bytes;
            }
        }
    }

    /// Whether the wave has gathered all of a table by the time that one of its blocks has had this traffic.
    #[inline(always)]
    pub fn has_been_gathered(&self, region: usize, traffic: &Traffic, request: &Request) -> bool {
        self.regions.get(region).is_some_and(|region| {
            request.access.has_loaded_address
                && request.pattern.jumps > 0
                && region.bytes <= self.max_bytes
                && traffic.read_bytes * self.blocks_per_wave as f64
                    >= MIN_EARLIER_READS * region.bytes
        })
    }

    /// For each region, whether the block with this index finds it in L2.
    pub fn for_block(&self, index: u64) -> impl Iterator<Item = bool> {
        let waves_before = (index / self.blocks_per_wave) as f64;
        let earlier_blocks = waves_before * self.blocks_per_wave as f64;
        self.regions.iter().map(move |region| {
            let read_before = region.read_bytes / self.seen_blocks * earlier_blocks;
            region.bytes <= self.max_bytes && read_before >= MIN_EARLIER_READS * region.bytes
        })
    }
}
