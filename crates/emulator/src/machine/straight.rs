//! Executes straight-line runs of unguarded arithmetic from a compact table, without dispatching on
//! each operation's kind. Most operations are in such runs.

use super::registers::{RowMap, copy_lanes};
use super::{Fidelity, Lanes, Machine};
use crate::ir::{Kind, Slot};
use crate::lanes::{Lanewise, Row, WARP_SIZE};
use crate::meter::{Meter, OpTiming};
use crate::program::Program;

#[derive(Clone, Copy, Default)]
pub struct StraightOp<'a> {
    /// The length of the run from this operation on. It is zero for an operation that is in no run,
    /// and the other fields then mean nothing.
    pub run_length: u32,
    inputs: [Slot; 3],
    output: Slot,
    timing: OpTiming,
    /// This is `None` if the operation's value is not needed.
    function: Option<&'a Lanewise>,
}

impl<'a> StraightOp<'a> {
    /// Makes one entry for each of the program's operations.
    pub fn table(program: &'a Program, meter: &Meter, fidelity: Fidelity) -> Vec<Self> {
        let mut table = vec![Self::default(); program.ops.len()];
        let mut run_length = 0;
        for (pc, op) in program.ops.iter().enumerate().rev() {
            if let Kind::Compute(function) = &op.kind
                && op.guard.is_none()
            {
                run_length += 1;
                table[pc] = Self {
                    run_length,
                    inputs: [op.inputs[0], op.inputs[1], op.inputs[2]],
                    output: op.outputs[0],
                    timing: meter.timings[pc],
                    function: fidelity.needs_value(op).then_some(function),
                };
            } else {
                run_length = 0;
            }
        }
        table
    }
}

impl Machine<'_, '_> {
    /// Executes the run that starts at `pc`, and returns the index of the operation after it.
    #[inline]
    pub(super) fn run_straight(&mut self, pc: usize, lanes: Lanes) -> usize {
        let run = pc..pc + self.straight[pc].run_length as usize;
        let row_map = RowMap::new(self.program, lanes.warp);
        let warp = &mut self.warps[lanes.warp];
        let rows = &mut self.rows[..];
        let ready_at = &mut self.ready_at[..];
        let is_whole_warp = lanes.mask == warp.paths.live;

        for op in &self.straight[run.clone()] {
            let [a, b, c] = op.inputs.map(|slot| row_map.row(slot));
            let output = row_map.row(op.output);

            let inputs_ready_at = ready_at[a].max(ready_at[b]).max(ready_at[c]);
            let done = warp.clock.issue(inputs_ready_at, op.timing);
            ready_at[output] = if is_whole_warp {
                done
            } else {
                ready_at[output].max(done)
            };

            let Some(function) = op.function else {
                continue;
            };
            if is_whole_warp {
                compute_in_place(function, rows, [a, b, c], output);
            } else {
                let mut result = [0; WARP_SIZE];
                function(&rows[a], &rows[b], &rows[c], &mut result);
                copy_lanes(&result, &mut rows[output], lanes.mask);
            }
        }

        self.work += run.len() as u64;
        self.meter.count_run(run.clone(), lanes.warp, lanes.mask);
        run.end
    }
}

/// Computes directly into the output's row. That row is copied first only if it is also an input.
#[inline]
fn compute_in_place(function: &Lanewise, rows: &mut [Row], inputs: [usize; 3], output: usize) {
    let (before, [target, after @ ..]) = rows.split_at_mut(output) else {
        return;
    };
    let saved;
    let old_target = if inputs.contains(&output) {
        saved = *target;
        &saved
    } else {
        &[0; WARP_SIZE]
    };

    let [a, b, c] = inputs.map(|row| {
        // For the output's own row this subtraction wraps around, so both lookups fail and `old_target` is
        // used.
        let index_after = row.wrapping_sub(output + 1);
        before
            .get(row)
            .or_else(|| after.get(index_after))
            .unwrap_or(old_target)
    });
    function(a, b, c, target);
}
