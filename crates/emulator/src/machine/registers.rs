//! Reads and writes the register file, and tracks when each register's value is ready.

use super::{Lanes, Machine};
use crate::ir::{Op, Slot};
use crate::lanes::{Mask, Row, lanes_of, true_lanes};
use crate::meter::Time;
use crate::program::Program;

/// Finds one warp's slots among the rows of the register file.
#[derive(Clone, Copy)]
pub struct RowMap {
    constant_count: usize,
    warp_offset: usize,
}

impl RowMap {
    #[inline]
    pub fn new(program: &Program, warp: usize) -> Self {
        Self {
            constant_count: program.constants.len(),
            warp_offset: warp * program.slots_per_warp,
        }
    }

    #[inline]
    pub fn row(self, slot: Slot) -> usize {
        let slot = slot as usize;
        let offset = if slot < self.constant_count {
            0
        } else {
            self.warp_offset
        };
        slot + offset
    }
}

#[inline]
pub fn copy_lanes(source: &Row, target: &mut Row, mask: Mask) {
    for lane in lanes_of(mask) {
        target[lane] = source[lane];
    }
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn row_of(&self, warp: usize, slot: Slot) -> usize {
        RowMap::new(self.program, warp).row(slot)
    }

    #[inline]
    pub(super) fn read(&self, warp: usize, slot: Slot) -> &Row {
        &self.rows[self.row_of(warp, slot)]
    }

    #[inline]
    pub(super) fn write(&mut self, lanes: Lanes, slot: Slot, values: &Row, ready_at: Time) {
        let row = self.row_of(lanes.warp, slot);
        let target = &mut self.rows[row];
        if lanes.mask == self.warps[lanes.warp].paths.live {
            *target = *values;
            self.ready_at[row] = ready_at;
        } else {
            copy_lanes(values, target, lanes.mask);
            self.ready_at[row] = self.ready_at[row].max(ready_at);
        }
    }

    /// Notes when the operation's results would be ready, without computing them.
    #[inline]
    pub(super) fn skip_value(&mut self, op: &Op, lanes: Lanes, ready_at: Time) {
        // The guard of a skipped operation may not have been computed either, so a guarded write is assumed
        // to reach only some lanes.
        let is_whole_warp = op.guard.is_none() && lanes.mask == self.warps[lanes.warp].paths.live;
        for &slot in &op.outputs {
            let row = self.row_of(lanes.warp, slot);
            self.ready_at[row] = if is_whole_warp {
                ready_at
            } else {
                self.ready_at[row].max(ready_at)
            };
        }
    }

    /// The part of `lanes` that the operation's guard lets through.
    #[inline]
    pub(super) fn active_lanes(&self, op: &Op, lanes: Lanes) -> Lanes {
        let Some(guard) = op.guard else { return lanes };
        let is_true = true_lanes(self.read(lanes.warp, guard.slot));
        let allowed = if guard.is_negated { !is_true } else { is_true };
        lanes.with_mask(lanes.mask & allowed)
    }

    #[inline]
    pub(super) fn inputs_ready_at(&self, op: &Op, warp: usize) -> Time {
        let mut latest = match op.guard {
            Some(guard) => self.ready_at[self.row_of(warp, guard.slot)],
            None => Time::ZERO,
        };
        for &slot in &op.inputs {
            latest = latest.max(self.ready_at[self.row_of(warp, slot)]);
        }
        latest
    }
}
