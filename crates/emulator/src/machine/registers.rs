//! Holds a block's register file.

use super::Lanes;
use crate::ir::{Guard, Op, Slot};
use crate::lanes::{Lanewise, Mask, Operands, Register, Row, copy_lanes, true_lanes};
use crate::program::Program;

#[derive(Clone)]
pub struct Registers {
    /// First come the constants, then each warp's own slots, and last a row for scratch.
    rows: Vec<Register>,
    constant_count: usize,
    slots_per_warp: usize,
}

impl Registers {
    pub fn row_count(program: &Program, warps: usize) -> usize {
        program.constants.len() + warps * program.slots_per_warp + 1
    }

    pub fn new(program: &Program, warps: usize) -> Self {
        Self {
            rows: vec![Register::default(); Self::row_count(program, warps)],
            constant_count: program.constants.len(),
            slots_per_warp: program.slots_per_warp,
        }
    }

    pub fn all(&self) -> &[Register] {
        &self.rows
    }

    #[inline(always)]
    fn row_of(&self, warp: usize, slot: Slot) -> usize {
        let slot = slot as usize;
        let offset = if slot < self.constant_count {
            0
        } else {
            warp * self.slots_per_warp
        };
        slot + offset
    }

    #[inline(always)]
    pub fn read(&self, warp: usize, slot: Slot) -> &Row {
        &self.rows[self.row_of(warp, slot)].0
    }

    #[inline(always)]
    pub fn set(&mut self, warp: usize, slot: Slot, values: &Row) {
        let row = self.row_of(warp, slot);
        self.rows[row].0 = *values;
    }

    #[inline(always)]
    pub fn write(&mut self, lanes: Lanes, slot: Slot, values: &Row) {
        let row = self.row_of(lanes.warp, slot);
        if lanes.is_whole_warp() {
            self.rows[row].0 = *values;
        } else {
            copy_lanes(values, &mut self.rows[row].0, lanes.mask);
        }
    }

    #[inline(always)]
    pub fn compute(&mut self, function: &Lanewise, lanes: Lanes, inputs: [Slot; 3], output: Slot) {
        let [a, b, c] = inputs;
        let warp = lanes.warp;
        let inputs = [
            self.row_of(warp, a),
            self.row_of(warp, b),
            self.row_of(warp, c),
        ];
        let output = self.row_of(warp, output);
        if lanes.is_whole_warp() {
            return function(&mut self.rows, &Operands { inputs, output });
        }

        let scratch = self.rows.len() - 1;
        let operands = Operands {
            inputs,
            output: scratch,
        };
        function(&mut self.rows, &operands);
        let (rows, result) = self.rows.split_at_mut(scratch);
        copy_lanes(&result[0].0, &mut rows[output].0, lanes.mask);
    }

    /// The lanes of a warp that a guard lets through.
    #[inline(always)]
    pub fn allowed_by(&self, guard: Guard, warp: usize) -> Mask {
        let is_true = true_lanes(self.read(warp, guard.slot));
        if guard.is_negated { !is_true } else { is_true }
    }

    /// The part of `lanes` that the operation's guard lets through.
    #[inline(always)]
    pub fn active_lanes(&self, op: &Op, lanes: Lanes) -> Lanes {
        match op.guard {
            Some(guard) => lanes.with_mask(lanes.mask & self.allowed_by(guard, lanes.warp)),
            None => lanes,
        }
    }
}
