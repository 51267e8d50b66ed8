//! Meters an access as if one of its costs were cured.

use super::{Meter, Time};
use crate::address_space::{address_of_region, offset_in_region, region_at};
use crate::ir::Memory;
use crate::lanes::{Row, WARP_SIZE};
use crate::listing::AccessRemedy;
use crate::machine::Request;

impl Meter<'_> {
    #[inline(never)]
    pub(super) fn count_with_remedy(
        &mut self,
        remedy: AccessRemedy,
        request: &Request,
        start: Time,
    ) -> Time {
        match (remedy, request.access.memory) {
            (AccessRemedy::Removed, _) => start,
            (AccessRemedy::NoWait, _) => {
                self.caches.load_place = None;
                let done = self.count_as_it_is(request, start);
                done.min(start + self.hardware.l1.latency)
            }
            (AccessRemedy::NoConflicts, Memory::Shared) => {
                self.shared_access(request, start, false)
            }
            (AccessRemedy::NoConflicts, Memory::Constant) => {
                self.constant_access(request, start, 1)
            }
            (AccessRemedy::Coalesced { stride_bytes }, Memory::Global) => {
                let addresses = self.coalesced_addresses(request, stride_bytes);
                self.global_access_at(request, &addresses, start)
            }
            _ => self.count_as_it_is(request, start),
        }
    }

    fn coalesced_addresses(&self, request: &Request, stride_bytes: Option<u64>) -> Row {
        let bytes = u64::from(request.access.machine_bytes);
        let region = region_at(request.first_address);
        let Some(row_bytes) = stride_bytes.filter(|&stride| stride >= bytes) else {
            let run_start =
                request.first_address - request.first_address % (WARP_SIZE as u64 * bytes);
            return std::array::from_fn(|lane| run_start + lane as u64 * bytes);
        };

        // The buffer is taken for a matrix with rows of that stride, and is transposed. Each element is still
        // touched as often as before, and by the same threads.
        let rows = self.region_sizes[region]
            .div_ceil(row_bytes)
            .next_multiple_of(WARP_SIZE as u64);
        request.addresses().map(|address| {
            let offset = offset_in_region(address);
            let element = offset % row_bytes / bytes * rows + offset / row_bytes;
            address_of_region(region) + offset_in_region(element.wrapping_mul(bytes))
        })
    }
}
