//! Checks an access before it is made. Its addresses must be aligned and in bounds, and if its result can
//! decide a branch or an address, it must not read a value that was never computed.

use warpfleet_model::ReasonCode;

use super::{Lanes, Machine, Stop};
use crate::address_space::{address_of_region, region_at};
use crate::ir::{Access, Action, Memory, Op};
use crate::lanes::{Mask, Row, first_lane, lanes_of};

/// A run of addresses that a kernel may access.
#[derive(Clone, Copy)]
struct Extent {
    start: u64,
    bytes: u64,
}

impl Extent {
    /// Whether every lane's access is aligned and lies inside. The loops have no branches, so that
    /// they vectorise.
    fn holds_all(self, addresses: &Row, mask: Mask, access_bytes: u64) -> bool {
        let alignment_bits = access_bytes - 1;
        let last_offset = self.bytes.wrapping_sub(access_bytes) & !alignment_bits;

        let mut combined = 0;
        if mask == Mask::MAX {
            for &address in addresses {
                combined |= self.distances(address, last_offset);
            }
        } else {
            for lane in lanes_of(mask) {
                combined |= self.distances(addresses[lane], last_offset);
            }
        }
        let sign_bit = 1 << 63;
        combined & (sign_bit | alignment_bits) == 0
    }

    /// ORs an address's distances from the two ends. One of them is negative if the address lies
    /// outside, and both have a low bit set if it is misaligned.
    #[inline]
    fn distances(self, address: u64, last_offset: u64) -> u64 {
        let offset = address.wrapping_sub(self.start);
        offset | last_offset.wrapping_sub(offset)
    }
}

impl Machine<'_, '_> {
    pub(super) fn check_addresses(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        addresses: &Row,
    ) -> Result<(), Stop> {
        // The quick test passes if all lanes stay within the first lane's region.
        let private_bytes = self.private_bytes(access.memory);
        let first_region = region_at(addresses[first_lane(lanes.mask)]);
        let extent = match private_bytes {
            Some(bytes) => Some(Extent { start: 0, bytes }),
            None => self.region_extent(first_region),
        };
        let is_in_one_extent = extent
            .is_some_and(|extent| extent.holds_all(addresses, lanes.mask, access.bytes.into()));
        if !is_in_one_extent {
            self.check_each_lane(op, access, lanes, addresses)?;
        }

        if private_bytes.is_some() {
            return Ok(());
        }
        if is_in_one_extent {
            return self.track_staleness(op, access, first_region);
        }
        for lane in lanes_of(lanes.mask) {
            self.track_staleness(op, access, region_at(addresses[lane]))?;
        }
        Ok(())
    }

    /// The size of a memory that is private to a block or a thread, or `None` for one that consists
    /// of regions.
    #[inline]
    fn private_bytes(&self, memory: Memory) -> Option<u64> {
        match memory {
            Memory::Shared => Some(self.shared.bytes),
            Memory::Local => Some(self.program.frame_bytes),
            _ => None,
        }
    }

    #[inline]
    fn region_extent(&self, region: usize) -> Option<Extent> {
        let bytes = self.global.regions.get(region)?.bytes;
        Some(Extent {
            start: address_of_region(region),
            bytes,
        })
    }

    /// Fails for the first lane whose address is out of bounds or misaligned.
    fn check_each_lane(
        &self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        addresses: &Row,
    ) -> Result<(), Stop> {
        let Access { bytes, memory, .. } = *access;
        let private_bytes = self.private_bytes(memory);
        for lane in lanes_of(lanes.mask) {
            let address = addresses[lane];
            let is_in_bounds = match private_bytes {
                Some(size) => address + u64::from(bytes) <= size,
                None => self.global.holds(address, bytes),
            };
            if is_in_bounds && address.is_multiple_of(bytes.into()) {
                continue;
            }

            let problem = if is_in_bounds {
                "misaligned"
            } else {
                "out of bounds"
            };
            let place = match private_bytes {
                Some(size) => {
                    let offset = address as i32;
                    format!("byte {offset} of {memory} memory, which has {size} bytes")
                }
                None => self.global.describe(address),
            };
            let what = format!("an access to {bytes} bytes is {problem} at {place}");
            let culprit = lanes.with_mask(1 << lane);
            return Err(self.fault(ReasonCode::IllegalAddress, op, culprit, &what));
        }
        Ok(())
    }

    /// Tracks which regions are stale, meaning that they hold values that were not computed. Fails with
    /// `NeedsValues` if a load from a stale region could decide a branch or an address.
    pub(super) fn track_staleness(
        &mut self,
        op: &Op,
        access: &Access,
        region: usize,
    ) -> Result<(), Stop> {
        let is_computed = self.needs_value(op);
        let region = &mut self.global.regions[region];
        if access.action != Action::Store {
            if region.is_stale && op.steers {
                return Err(Stop::NeedsValues {
                    from_this_call: region.was_written,
                });
            }
            region.was_read = true;
            self.global.has_read_stale |= region.is_stale;
        }
        if matches!(access.action, Action::Store | Action::Atomic(_)) {
            region.was_written = true;
            region.is_stale |= !is_computed || (self.global.has_read_stale && !op.steers);
        }
        Ok(())
    }
}
