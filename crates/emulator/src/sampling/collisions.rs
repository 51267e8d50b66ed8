//! Counts the atomics that meet on one address, over all blocks that a survey executes.
//!
//! A metered block shows that its lanes collide, but not whether the blocks that it stands for collide on the
//! same address or each on its own.

use std::collections::{BTreeMap, HashMap};

use arrayvec::ArrayVec;

use super::Draws;
use crate::ir::Memory;
use crate::lanes::{WARP_SIZE, sorted_values};
use crate::machine::Request;

/// Past this many addresses, the less contended half is forgotten.
const MAX_ADDRESSES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Target {
    site: usize,
    address: u64,
}

/// For each address in global memory, about how many lanes have gone there.
#[derive(Default)]
pub struct Collisions(HashMap<Target, u64>);

impl Collisions {
    /// Returns how many lanes of this atomic have to wait for another.
    pub fn note(&mut self, request: &Request, draws: &mut Draws) -> u64 {
        let access = request.access;
        if access.is_combined_in_warp() {
            return 0;
        }
        let addresses = sorted_values(&request.addresses(), request.lanes.mask);

        let mut add = |address, lanes: usize| {
            if access.memory == Memory::Global {
                let site = access.site;
                self.add(Target { site, address }, lanes as u64);
            }
        };
        let mut waiting_lanes = 0;
        let mut lone_addresses = ArrayVec::<u64, WARP_SIZE>::new();
        for lanes in addresses.chunk_by(|a, b| a == b) {
            waiting_lanes += lanes.len() as u64 - 1;
            match lanes {
                [address] => lone_addresses.push(*address),
                _ => add(lanes[0], lanes.len()),
            }
        }
        // Counting each lone lane would be slow, so one stands for all. An address that many warps use still shows.
        if let Some(&address) =
            lone_addresses.get(draws.below(lone_addresses.len() as u64) as usize)
        {
            add(address, lone_addresses.len());
        }
        waiting_lanes
    }

    fn add(&mut self, target: Target, lanes: u64) {
        *self.0.entry(target).or_default() += lanes;
        if self.0.len() > MAX_ADDRESSES {
            let mut counts: Vec<u64> = self.0.values().copied().collect();
            let (_, &mut median, _) = counts.select_nth_unstable(MAX_ADDRESSES / 2);
            self.0.retain(|_, &mut count| count > median);
        }
    }

    pub fn include(&mut self, other: &Self) {
        // The order decides what is forgotten, so it has to be the same on every host.
        let mut entries: Vec<_> = other.0.iter().collect();
        entries.sort_unstable_by_key(|(target, _)| (target.site, target.address));
        for (&target, &lanes) in entries {
            self.add(target, lanes);
        }
    }

    /// For each site, the lanes at its most contended address.
    pub fn most_by_site(&self) -> BTreeMap<usize, u64> {
        let mut most = BTreeMap::new();
        for (target, &lanes) in &self.0 {
            let known = most.entry(target.site).or_default();
            *known = lanes.max(*known);
        }
        most
    }
}
