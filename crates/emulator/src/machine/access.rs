//! Executes loads, stores, atomics and copies: checks the addresses, has them metered, and moves the data.

use warpfleet_model::ReasonCode;

use super::transfer::Transfer;
use super::{Lanes, Machine, Stop, address_of_region, memory_at, region_at};
use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of};
use crate::meter::{Pace, Request, Time};
use crate::program::{Access, Action, Memory, Op, Slot};

/// What an access costs the host, in operations.
const LOCAL_WORK: u64 = 8;
const GLOBAL_WORK: u64 = 16;

impl Machine<'_, '_> {
    /// Returns whether the access went to global memory.
    pub(super) fn access(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        ready: Time,
        pace: Pace,
    ) -> Result<bool, Stop> {
        let start = self.warps[lanes.warp]
            .clock
            .issue_access(access, ready, pace);
        if access.memory != Memory::Generic {
            self.access_memory(op, access, lanes, start)?;
            return Ok(access.memory == Memory::Global);
        }
        let addresses = self.addresses(lanes.warp, op.inputs[0], access.offset, Memory::Generic);
        let mut is_global = false;
        for memory in [Memory::Global, Memory::Shared, Memory::Local] {
            let there = lanes_of(lanes.mask).filter(|&lane| memory_at(addresses[lane]) == memory);
            let mask = there.fold(0, |mask, lane| mask | 1 << lane);
            if mask != 0 {
                self.access_memory(
                    op,
                    &Access { memory, ..*access },
                    Lanes { mask, ..lanes },
                    start,
                )?;
                is_global |= memory == Memory::Global;
            }
        }
        Ok(is_global)
    }

    /// Those in shared and local memory have 32 bits, which also takes a generic address out of its window.
    #[inline]
    fn addresses(&self, warp: usize, base: Slot, offset: i64, memory: Memory) -> Row {
        let kept = if matches!(memory, Memory::Shared | Memory::Local) {
            u32::MAX.into()
        } else {
            u64::MAX
        };
        let bases = self.read(warp, base);
        std::array::from_fn(|lane| bases[lane].wrapping_add_signed(offset) & kept)
    }

    fn access_memory(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        start: Time,
    ) -> Result<(), Stop> {
        let addresses = &mut self.addresses(lanes.warp, op.inputs[0], access.offset, access.memory);
        if let Action::CopyToShared { shared_offset } = access.action {
            return self.copy_to_shared(op, access, shared_offset, lanes, addresses, start);
        }
        self.check(op, access, lanes, addresses)?;
        let done = self.meter.access(&Request {
            access,
            warp: lanes.warp,
            mask: lanes.mask,
            addresses,
            start,
            needs_registers: true,
        });
        self.work += if access.memory == Memory::Global {
            GLOBAL_WORK
        } else {
            LOCAL_WORK
        } + self.meter.take_work();
        if !self.needs_value(op) {
            self.skip_value(op, lanes, done);
            return Ok(());
        }
        if access.memory == Memory::Local {
            let threads = (lanes.warp * WARP_SIZE) as u64..;
            addresses
                .iter_mut()
                .zip(threads)
                .for_each(|(address, thread)| *address += thread * self.program.frame_bytes);
        }
        let size = access.element.bytes();
        for part in 0..(access.bytes / size) as usize {
            let [first, second] = [1 + part, 2]
                .map(|input| self.row_of(lanes.warp, op.inputs.get(input).copied().unwrap_or(0)));
            let transfer = Transfer {
                access,
                mask: lanes.mask,
                addresses,
                offset: part as u64 * u64::from(size),
                operands: [&self.rows[first], &self.rows[second]],
            };
            let mut loaded = [0; WARP_SIZE];
            match access.memory {
                Memory::Shared => transfer.run(&mut self.shared, &mut loaded),
                Memory::Local => transfer.run(&mut self.frames, &mut loaded),
                _ => transfer.run(self.global, &mut loaded),
            }
            if let Some(&slot) = op.outputs.get(part) {
                self.write(lanes, slot, &loaded, done);
            }
        }
        if access.action != Action::Load {
            self.global.check_size()?;
        }
        Ok(())
    }

    /// Refuses addresses that are misaligned or out of bounds.
    fn check(
        &mut self,
        op: &Op,
        access: &Access,
        lanes: Lanes,
        addresses: &Row,
    ) -> Result<(), Stop> {
        let (bytes, memory) = (u64::from(access.bytes), access.memory);
        let size = match memory {
            Memory::Shared => Some(self.shared.bytes),
            Memory::Local => Some(self.program.frame_bytes),
            _ => None,
        };

        // The quick test holds every lane against the first one's region.
        let region = region_at(addresses[lanes.mask.trailing_zeros() as usize]);
        let span = size.map(|size| (0, size)).or_else(|| {
            self.global
                .regions
                .get(region)
                .map(|found| (address_of_region(region), found.bytes))
        });
        let is_fine =
            span.is_some_and(|(start, size)| all_within(addresses, lanes.mask, bytes, start, size));
        let holds = |address: u64| {
            size.map_or_else(
                || self.global.holds(address, access.bytes),
                |size| address + bytes <= size,
            )
        };
        let is_bad =
            |&lane: &usize| !holds(addresses[lane]) || !addresses[lane].is_multiple_of(bytes);
        if !is_fine && let Some(lane) = lanes_of(lanes.mask).find(is_bad) {
            let address = addresses[lane];
            let place = match size {
                Some(size) => format!(
                    "byte {} of {memory} memory, which has {size} bytes",
                    address as i32
                ),
                None => self.global.describe(address),
            };
            let problem = if holds(address) {
                "misaligned"
            } else {
                "out of bounds"
            };
            let what = format!("an access to {bytes} bytes is {problem} at {place}");
            return Err(self.fault(
                ReasonCode::IllegalAddress,
                op,
                Lanes {
                    mask: 1 << lane,
                    ..lanes
                },
                &what,
            ));
        }
        match size {
            Some(_) => Ok(()),
            None if is_fine => self.note_use(op, access, region),
            None => lanes_of(lanes.mask)
                .try_for_each(|lane| self.note_use(op, access, region_at(addresses[lane]))),
        }
    }

    /// Follows stale values, and stops before one decides a branch or an address.
    fn note_use(&mut self, op: &Op, access: &Access, region: usize) -> Result<(), Stop> {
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

    fn copy_to_shared(
        &mut self,
        op: &Op,
        access: &Access,
        offset: i64,
        lanes: Lanes,
        sources: &Row,
        start: Time,
    ) -> Result<(), Stop> {
        let targets = self.addresses(lanes.warp, op.inputs[1], offset, Memory::Shared);
        let sizes = self
            .read(lanes.warp, op.inputs[2])
            .map(|bytes| (bytes as u32).min(access.bytes));
        let store = Access {
            action: Action::Store,
            memory: Memory::Shared,
            ..*access
        };
        self.check(op, &store, lanes, &targets)?;
        let load = Access {
            action: Action::Load,
            ..*access
        };
        let mut reading = 0;
        for lane in lanes_of(lanes.mask) {
            let (source, size) = (sources[lane], sizes[lane]);
            if size > 0 {
                reading |= 1 << lane;
                if !self.global.holds(source, size) || source % u64::from(access.bytes) != 0 {
                    self.check(
                        op,
                        &load,
                        Lanes {
                            mask: 1 << lane,
                            ..lanes
                        },
                        sources,
                    )?;
                }
                self.note_use(op, &load, region_at(source))?;
            }
            for at in (0..access.bytes).step_by(4) {
                let kept = !u64::MAX.unbounded_shl(8 * size.saturating_sub(at));
                let word = if kept == 0 {
                    0
                } else {
                    self.global.read(source + u64::from(at), 4) & kept
                };
                self.shared.write(targets[lane] + u64::from(at), 4, word);
            }
        }
        let request = Request {
            access: &store,
            warp: lanes.warp,
            mask: lanes.mask,
            addresses: &targets,
            start,
            needs_registers: false,
        };
        let mut done = self.meter.access(&request);
        if reading != 0 {
            done = self.meter.access(&Request {
                access: &load,
                mask: reading,
                addresses: sources,
                ..request
            });
        }
        self.warps[lanes.warp].clock.start_copy(done);
        self.work += 2 * GLOBAL_WORK + self.meter.take_work();
        Ok(())
    }
}

/// Whether the lanes' accesses are aligned and inside `size` bytes from `start`. Branchless, so it vectorises.
fn all_within(addresses: &Row, mask: Mask, bytes: u64, start: u64, size: u64) -> bool {
    // An offset outside sets the top bit, and a misaligned one a low bit.
    let (last, wrong_bits) = (
        size.wrapping_sub(bytes) & !(bytes - 1),
        1 << 63 | (bytes - 1),
    );
    let faults = |address: u64| {
        let offset = address.wrapping_sub(start);
        offset | last.wrapping_sub(offset)
    };
    0 == wrong_bits
        & match mask {
            Mask::MAX => addresses
                .iter()
                .fold(0, |all, &address| all | faults(address)),
            _ => lanes_of(mask).fold(0, |all, lane| all | faults(addresses[lane])),
        }
}
