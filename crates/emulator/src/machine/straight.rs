//! Executes runs of unguarded arithmetic, which most operations are in, from a compact table and without dispatch.

use super::{Fidelity, Lanes, Machine};
use crate::lanes::{Lanewise, Row, WARP_SIZE, lanes_of};
use crate::meter::{Meter, Pace};
use crate::program::{Kind, Program, Slot};

#[derive(Clone, Copy, Default)]
pub struct Straight<'a> {
    /// Of the run that starts here. Zero for any other operation, whose fields mean nothing.
    pub length: u32,
    inputs: [Slot; 3],
    output: Slot,
    pace: Pace,
    /// Absent if its value is not needed.
    function: Option<&'a Lanewise>,
}

impl<'a> Straight<'a> {
    /// One for each operation.
    pub fn table(program: &'a Program, meter: &Meter, fidelity: Fidelity) -> Vec<Self> {
        let (mut table, mut length) = (vec![Self::default(); program.ops.len()], 0);
        for (pc, op) in program.ops.iter().enumerate().rev() {
            let (Kind::Compute(function), None) = (&op.kind, op.guard) else {
                length = 0;
                continue;
            };
            length += 1;
            table[pc] = Self {
                length,
                inputs: [0, 1, 2].map(|input| op.inputs[input]),
                output: op.outputs[0],
                pace: meter.paces[pc],
                function: fidelity.needs_value(op).then_some(function),
            };
        }
        table
    }
}

impl Machine<'_, '_> {
    /// Returns the operation after the run that starts at `pc`.
    #[inline]
    pub(super) fn run_straight(&mut self, pc: usize, lanes: Lanes) -> usize {
        let run = pc..pc + self.straight[pc].length as usize;
        let (constants, offset) = (
            self.program.constants.len(),
            lanes.warp * self.program.warp_slots,
        );
        let row = |slot: Slot| {
            slot as usize
                + if (slot as usize) < constants {
                    0
                } else {
                    offset
                }
        };
        let (warp, rows, ready) = (
            &mut self.warps[lanes.warp],
            &mut self.rows[..],
            &mut self.ready[..],
        );
        let is_whole_warp = lanes.mask == warp.paths.live;
        for op in &self.straight[run.clone()] {
            let (inputs, output) = (op.inputs.map(row), row(op.output));
            let done = warp.clock.issue(
                ready[inputs[0]].max(ready[inputs[1]]).max(ready[inputs[2]]),
                op.pace,
            );
            ready[output] = if is_whole_warp {
                done
            } else {
                ready[output].max(done)
            };
            match op.function {
                None => {}
                Some(function) if is_whole_warp => compute_in_place(function, rows, inputs, output),
                Some(function) => {
                    let mut result = [0; WARP_SIZE];
                    function(
                        &rows[inputs[0]],
                        &rows[inputs[1]],
                        &rows[inputs[2]],
                        &mut result,
                    );
                    let target = &mut rows[output];
                    lanes_of(lanes.mask).for_each(|lane| target[lane] = result[lane]);
                }
            }
        }
        self.work += run.len() as u64;
        self.meter.execute_all(run.clone(), lanes.warp, lanes.mask);
        run.end
    }
}

#[inline]
fn compute_in_place(function: &Lanewise, rows: &mut [Row], inputs: [usize; 3], output: usize) {
    let (before, [target, after @ ..]) = rows.split_at_mut(output) else {
        return;
    };
    let old;
    let old = match inputs.contains(&output) {
        true => {
            old = *target;
            &old
        }
        false => &[0; WARP_SIZE],
    };
    let [a, b, c] = inputs.map(|row| {
        before
            .get(row)
            .or_else(|| after.get(row.wrapping_sub(output + 1)))
            .unwrap_or(old)
    });
    function(a, b, c, target);
}
