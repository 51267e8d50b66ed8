//! Executes an asynchronous copy. The data moves at once, and only the warp's clock waits for it.

use super::access::GLOBAL_ACCESS_WORK;
use super::{Lanes, Machine, Stop};
use crate::address_space::region_at;
use crate::ir::{Access, Action, Memory, Op};
use crate::lanes::{Mask, Row, lanes_of};
use crate::meter::{Request, Time};

impl Machine<'_, '_> {
    /// Treats the copy as a load from global memory and a store to shared memory.
    pub(super) fn copy_to_shared(
        &mut self,
        op: &Op,
        access: &Access,
        shared_offset: i64,
        lanes: Lanes,
        sources: &Row,
        start: Time,
    ) -> Result<(), Stop> {
        let load = Access {
            action: Action::Load,
            ..*access
        };
        let store = Access {
            action: Action::Store,
            memory: Memory::Shared,
            ..*access
        };
        let targets = self.addresses(lanes.warp, op.inputs[1], shared_offset, Memory::Shared);
        self.check_addresses(op, &store, lanes, &targets)?;

        let read_sizes = self
            .read(lanes.warp, op.inputs[2])
            .map(|bytes| (bytes as u32).min(access.bytes));
        let mut reading_lanes: Mask = 0;
        for lane in lanes_of(lanes.mask) {
            let source = sources[lane];
            let read_bytes = read_sizes[lane];
            if read_bytes > 0 {
                reading_lanes |= 1 << lane;
                // Only the bytes that are read have to be in bounds.
                let is_aligned = source.is_multiple_of(access.bytes.into());
                if !self.global.holds(source, read_bytes) || !is_aligned {
                    self.check_addresses(op, &load, lanes.with_mask(1 << lane), sources)?;
                }
                self.track_staleness(op, &load, region_at(source))?;
            }
            self.copy_padded(source, read_bytes, targets[lane], access.bytes);
        }

        let store_request = Request {
            access: &store,
            warp: lanes.warp,
            mask: lanes.mask,
            addresses: &targets,
            start,
            is_async_copy: true,
        };
        let mut done = self.meter.access(&store_request);
        if reading_lanes != 0 {
            done = self.meter.access(&Request {
                access: &load,
                mask: reading_lanes,
                addresses: sources,
                ..store_request
            });
        }
        self.warps[lanes.warp].clock.start_copy(done);
        self.work += 2 * GLOBAL_ACCESS_WORK + self.meter.take_work();
        Ok(())
    }

    /// Copies `read_bytes` bytes, and fills the rest of `written_bytes` with zeros.
    #[inline]
    fn copy_padded(&mut self, source: u64, read_bytes: u32, target: u64, written_bytes: u32) {
        for offset in (0..written_bytes).step_by(4) {
            let mut word = 0;
            if offset < read_bytes {
                let kept_bits = !u64::MAX.unbounded_shl(8 * (read_bytes - offset));
                word = self.global.read(source + u64::from(offset), 4) & kept_bits;
            }
            self.shared.write(target + u64::from(offset), 4, word);
        }
    }
}
