//! Splits a call's demand on L2 into what hits there and what goes to DRAM.
//!
//! A byte that is touched again hits if the cache can hold everything that is touched in between. A
//! byte that is touched for the first time hits if an earlier call has left it there.

use super::Totals;
use super::demand::{Demand, demands};
use super::residency::{Residency, ResidentRegion, survival_rate};
use super::wave::AccessPattern;
use crate::meter::Traffic;
use crate::profile::Hardware;
use crate::rules::LINE_BYTES;

/// L2 starts to write lines back before it needs their room. This share of what fits is still dirty when a
/// call ends. It was fitted to copies of 8 to 256 MB on an H100.
const SHARE_LEFT_DIRTY: f64 = 0.5;

#[derive(Clone, Debug, Default)]
pub struct DramTraffic {
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// The bytes that DRAM moves for each region. Beside reads and writes, this counts the dirty
    /// lines of earlier calls that the region's writes displace.
    pub moved_bytes: Vec<f64>,
    /// Of the loads that touch a sector for the first time, the share that wait for DRAM.
    pub miss_rate: f64,
    /// For each region, the share of its reads that repeat what a neighbouring block reads.
    pub repeated_shares: Vec<f64>,
}

pub fn dram_traffic(
    totals: &Totals,
    patterns: &[AccessPattern],
    region_sizes: &[u64],
    residency: &mut Residency,
    hardware: &Hardware,
) -> DramTraffic {
    let Some(l2) = &hardware.l2 else {
        return traffic_without_l2(totals);
    };

    // The regions whose bytes are touched most often get their room in L2 first.
    let mut demands = demands(totals, patterns, region_sizes, hardware);
    demands.sort_by(|a, b| b.touches_per_byte().total_cmp(&a.touches_per_byte()));

    let mut space = L2Space {
        hardware,
        capacity: l2.near_bytes as f64,
        taken: 0.0,
        needed_by_all: demands
            .iter()
            .map(|demand| occupied_bytes(demand.reuse_distance, &totals.regions[demand.region]))
            .sum(),
        free_for_dirty: l2.near_bytes as f64,
    };
    let mut dram = DramTraffic {
        moved_bytes: vec![0.0; totals.regions.len()],
        repeated_shares: vec![0.0; totals.regions.len()],
        ..DramTraffic::default()
    };
    let mut missed_requests = 0.0;
    let mut waiting_requests: f64 = 0.0;
    let mut touched = Vec::new();
    for demand in &demands {
        let traffic = &totals.regions[demand.region];
        let outcome = space.serve(demand, traffic, residency);
        dram.read_bytes += outcome.missed_bytes + outcome.filled_bytes;
        dram.written_bytes += outcome.written_back_bytes;
        dram.moved_bytes[demand.region] = outcome.moved_bytes;
        dram.repeated_shares[demand.region] = demand.repeated_share;
        missed_requests += requests_that_miss(demand, traffic, outcome.missed_bytes);
        waiting_requests += traffic.waiting_requests;
        touched.push(outcome.left_in_l2);
    }

    dram.miss_rate = missed_requests / waiting_requests.max(1.0);
    residency.update(touched, hardware);
    dram
}

fn traffic_without_l2(totals: &Totals) -> DramTraffic {
    let mut dram = DramTraffic {
        miss_rate: 1.0,
        ..DramTraffic::default()
    };
    for region in &totals.regions {
        dram.read_bytes += region.read_bytes;
        dram.written_bytes += region.written_bytes;
        dram.moved_bytes
            .push(region.read_bytes + region.written_bytes);
    }
    dram
}

/// The room in L2, which the regions take one after another.
struct L2Space<'a> {
    hardware: &'a Hardware,
    capacity: f64,
    taken: f64,
    /// A sweep gains nothing by being touched often, since all regions push it out before it comes round again.
    needed_by_all: f64,
    free_for_dirty: f64,
}

/// What one region's demand causes in DRAM.
struct Outcome {
    /// The bytes that loads have to fetch.
    missed_bytes: f64,
    written_back_bytes: f64,
    /// The bytes that are read to complete partly written sectors.
    filled_bytes: f64,
    moved_bytes: f64,
    left_in_l2: ResidentRegion,
}

impl L2Space<'_> {
    fn serve(&mut self, demand: &Demand, traffic: &Traffic, residency: &Residency) -> Outcome {
        let hit_rate = self.take_room(demand, traffic);
        let warmth = residency.warmth(demand.region, traffic.span, demand.footprint);
        let first_reads = demand.read_bytes.min(demand.footprint);
        let missed_bytes =
            bytes_that_miss(demand.read_bytes, demand, hit_rate) - first_reads * warmth.share;
        let written = bytes_that_miss(demand.written_bytes, demand, hit_rate);

        // What is still dirty at the end is written back only after the launch has been timed.
        let dirty_bytes = written.min(self.free_for_dirty).min(demand.footprint);
        self.free_for_dirty -= dirty_bytes;
        let written_back_bytes = written - dirty_bytes + warmth.dirty_bytes * (1.0 - warmth.share);

        // A sector that is only partly written has to be read before it is written back.
        let partial_share = (2.0 * (1.0 - traffic.stored_bytes / written.max(1.0))).clamp(0.0, 1.0);
        let filled_share =
            partial_share * traffic.unread_written_bytes / traffic.written_bytes.max(1.0);

        let filled_bytes = written * (1.0 - warmth.share) * filled_share;

        // Rewriting a line that is still dirty costs DRAM nothing. Of the other lines that have room in L2,
        // it is spared those that the call leaves dirty, less those that it found so.
        let rewritten_bytes = dirty_bytes * warmth.share;
        let postponed_bytes =
            SHARE_LEFT_DIRTY * (dirty_bytes - warmth.dirty_bytes) * (1.0 - warmth.share);
        let split_bytes =
            traffic.split_stores * self.hardware.dram.split_store_bytes * written_back_bytes
                / traffic.written_bytes.max(1.0);
        Outcome {
            missed_bytes,
            written_back_bytes,
            filled_bytes: written_back_bytes * filled_share,
            moved_bytes: missed_bytes + filled_bytes + split_bytes + written
                - rewritten_bytes
                - postponed_bytes,
            left_in_l2: ResidentRegion {
                region: demand.region,
                span: traffic.span,
                footprint: demand.footprint,
                occupied_bytes: occupied_bytes(demand.footprint, traffic),
                surviving_share: 1.0,
                dirty_bytes,
            },
        }
    }

    /// Takes the room that the region needs between two touches of a byte, and returns the hit rate
    /// of the second touch.
    fn take_room(&mut self, demand: &Demand, traffic: &Traffic) -> f64 {
        let needed = occupied_bytes(demand.reuse_distance, traffic);
        let hit_rate = if demand.is_scattered {
            ((self.capacity - self.taken) / needed).clamp(0.0, 1.0)
        } else {
            survival_rate(self.needed_by_all, self.hardware)
        };
        self.taken += needed;
        hit_rate
    }
}

/// The room that `bytes` bytes of a region take. A line takes its whole room, however few of its
/// sectors are present.
fn occupied_bytes(bytes: f64, traffic: &Traffic) -> f64 {
    let touched_bytes = traffic.read_bytes.max(traffic.written_bytes);
    let room_per_byte = (traffic.lines * LINE_BYTES as f64 / touched_bytes).max(1.0);
    (bytes * room_per_byte).min(traffic.span.bytes()).max(bytes)
}

/// The part of `bytes` that misses in a cold L2. The footprint itself always misses once.
fn bytes_that_miss(bytes: f64, demand: &Demand, hit_rate: f64) -> f64 {
    if demand.is_scattered {
        bytes.min(demand.footprint).max(bytes * (1.0 - hit_rate))
    } else {
        let repeated = (bytes - demand.footprint).max(0.0);
        bytes - repeated * hit_rate
    }
}

/// The loads from one region that wait for DRAM.
///
/// Blocks that run in step all wait for what one of them fetches. A load waits if any of its lines misses.
/// But the misses cluster at the start of a call, so the chance of waiting grows only with the logarithm of
/// the load's lines.
fn requests_that_miss(demand: &Demand, traffic: &Traffic, missed_bytes: f64) -> f64 {
    let lines_per_request = (traffic.awaited_lines / traffic.waiting_requests.max(1.0)).max(1.0);
    let byte_miss_rate = missed_bytes / demand.separately_read_bytes.max(1.0);
    let request_miss_rate = (byte_miss_rate * (1.0 + libm::log(lines_per_request))).min(1.0);
    traffic.waiting_requests * request_miss_rate * demand.leading_share
}
