//! Executes loads, stores and atomics: checks the addresses, has them metered, and moves the data.

use super::transfer::Transfer;
use super::{Lanes, Machine, Stop};
use crate::address_space::memory_at;
use crate::ir::{Access, Action, Memory, Op, Slot, ZERO};
use crate::lanes::{Row, WARP_SIZE, lanes_where};
use crate::meter::{Request, Time};

/// The work that an access costs the host, as a multiple of one arithmetic operation.
pub const GLOBAL_ACCESS_WORK: u64 = 16;
const OTHER_ACCESS_WORK: u64 = 8;

impl Machine<'_, '_> {
    /// Returns whether any lane accessed global memory.
    pub(super) fn execute_access(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        start: Time,
    ) -> Result<bool, Stop> {
        if access.memory != Memory::Generic {
            self.access_one_memory(op, access, lanes, start)?;
            return Ok(access.memory == Memory::Global);
        }

        // The lanes' generic addresses may point into different memories.
        let addresses = self.addresses(lanes.warp, op.inputs[0], access.offset, Memory::Generic);
        let mut is_global = false;
        for memory in [Memory::Global, Memory::Shared, Memory::Local] {
            let mask = lanes_where(lanes.mask, |lane| memory_at(addresses[lane]) == memory);
            if mask != 0 {
                let access = Access { memory, ..*access };
                self.access_one_memory(op, &access, lanes.with_mask(mask), start)?;
                is_global |= memory == Memory::Global;
            }
        }
        Ok(is_global)
    }

    /// Each lane's address. Shared and local addresses are cut to 32 bits, which also takes a
    /// generic address out of its window.
    #[inline]
    pub(super) fn addresses(&self, warp: usize, base: Slot, offset: i64, memory: Memory) -> Row {
        let kept_bits = match memory {
            Memory::Shared | Memory::Local => u32::MAX.into(),
            _ => u64::MAX,
        };
        let bases = self.read(warp, base);
        std::array::from_fn(|lane| bases[lane].wrapping_add_signed(offset) & kept_bits)
    }

    fn access_one_memory(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        start: Time,
    ) -> Result<(), Stop> {
        let mut addresses = self.addresses(lanes.warp, op.inputs[0], access.offset, access.memory);
        if let Action::CopyToShared { shared_offset } = access.action {
            return self.copy_to_shared(op, access, shared_offset, lanes, &addresses, start);
        }
        self.check_addresses(op, access, lanes, &addresses)?;

        let done = self.meter.access(&Request {
            access,
            warp: lanes.warp,
            mask: lanes.mask,
            addresses: &addresses,
            start,
            is_async_copy: false,
        });
        let own_work = match access.memory {
            Memory::Global => GLOBAL_ACCESS_WORK,
            _ => OTHER_ACCESS_WORK,
        };
        self.work += own_work + self.meter.take_work();

        if !self.needs_value(op) {
            self.skip_value(op, lanes, done);
            return Ok(());
        }
        if access.memory == Memory::Local {
            self.add_frame_offsets(&mut addresses, lanes.warp);
        }
        self.move_data(op, access, lanes, &addresses, done);
        if access.action != Action::Load {
            self.global.check_size()?;
        }
        Ok(())
    }

    /// Turns addresses within a thread's stack frame into addresses among all frames of the block.
    #[inline]
    fn add_frame_offsets(&self, addresses: &mut Row, warp: usize) {
        for (lane, address) in addresses.iter_mut().enumerate() {
            let thread = (warp * WARP_SIZE + lane) as u64;
            *address += thread * self.program.frame_bytes;
        }
    }

    /// Transfers each element of the access's vector in turn.
    #[inline]
    fn move_data(&mut self, op: &Op, access: &Access, lanes: Lanes, addresses: &Row, done: Time) {
        let element_bytes = access.element.bytes();
        for index in 0..(access.bytes / element_bytes) as usize {
            let value_slot = op.inputs.get(1 + index).copied().unwrap_or(ZERO);
            let swap_slot = op.inputs.get(2).copied().unwrap_or(ZERO);
            let transfer = Transfer {
                access,
                mask: lanes.mask,
                addresses,
                offset: index as u64 * u64::from(element_bytes),
                values: &self.rows[self.row_of(lanes.warp, value_slot)],
                swap_values: &self.rows[self.row_of(lanes.warp, swap_slot)],
            };

            let mut loaded = [0; WARP_SIZE];
            match access.memory {
                Memory::Shared => transfer.run(&mut self.shared, &mut loaded),
                Memory::Local => transfer.run(&mut self.frames, &mut loaded),
                _ => transfer.run(self.global, &mut loaded),
            }
            if let Some(&output) = op.outputs.get(index) {
                self.write(lanes, output, &loaded, done);
            }
        }
    }
}
