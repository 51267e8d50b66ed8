//! Holds the box of blocks that a proof still reaches. The executed block is its first corner, and the box
//! only ever shrinks.

use super::variation::{Cause, Range, Slopes, Variation};
use crate::sampling::shape::Period;

/// A search for a period is slow, and a loop would repeat it.
const MAX_SEARCHES: u32 = 16;

pub struct Reach {
    /// How many steps the box goes on from the executed block, along each axis.
    steps: [u32; 3],
    /// This has a bit for each axis along which there is a step.
    open_axes: u8,
    /// Which axes of a folded grid are one period long.
    pub is_period: [bool; 3],
    /// The first period that was found in a quotient.
    pub period: Option<Period>,
    searches: u32,
}

impl Reach {
    pub fn new(sizes: [u32; 3], is_period: [bool; 3]) -> Self {
        let mut reach = Self {
            steps: sizes.map(|size| size - 1),
            open_axes: 0,
            is_period,
            period: None,
            searches: 0,
        };
        reach.note_open_axes();
        reach
    }

    fn note_open_axes(&mut self) {
        self.open_axes = Cause::along(|axis| self.steps[axis] > 0).axes;
    }

    pub fn sizes(&self) -> [u32; 3] {
        self.steps.map(|steps| steps + 1)
    }

    pub fn is_one_block(&self) -> bool {
        self.open_axes == 0
    }

    /// `search` gets the sizes of the box.
    pub fn look_for_period(&mut self, search: impl FnOnce([u32; 3]) -> Option<Period>) {
        if self.period.is_none() && self.searches < MAX_SEARCHES {
            self.searches += 1;
            self.period = search(self.sizes());
        }
    }

    /// Leaves out what can no longer vary.
    pub fn simplify(&self, variation: Variation) -> Variation {
        match variation {
            Variation::Linear(slopes) => Variation::Linear(std::array::from_fn(|axis| {
                if self.steps[axis] > 0 {
                    slopes[axis]
                } else {
                    0
                }
            })),
            Variation::Within { cause, .. }
                if cause.axes & self.open_axes == 0 && !cause.is_random =>
            {
                Variation::SAME
            }
            varied => varied,
        }
    }

    /// How far a value with these slopes moves from its value in the executed block.
    pub fn drift(&self, slopes: Slopes) -> Range {
        let mut drift = Range::new(0, 0);
        for (slope, steps) in slopes.into_iter().zip(self.steps) {
            let furthest = i128::from(slope) * i128::from(steps);
            drift = drift.plus(Range::new(furthest.min(0), furthest.max(0)));
        }
        drift
    }

    /// Shrinks the box until a value with these slopes moves no further than `allowed`. Rows are kept whole
    /// for as long as possible.
    pub fn limit_drift(&mut self, slopes: Slopes, allowed: Range) {
        if allowed.holds(self.drift(slopes)) {
            return;
        }
        let mut room_below = (-allowed.low).max(0);
        let mut room_above = allowed.high.max(0);
        for (slope, steps) in slopes.into_iter().zip(&mut self.steps) {
            let room = if slope < 0 {
                &mut room_below
            } else {
                &mut room_above
            };
            let step = i128::from(slope).abs();
            if step > 0 {
                *steps = (*room / step).min((*steps).into()) as u32;
                *room -= step * i128::from(*steps);
            }
        }
        self.note_open_axes();
    }

    /// Gives up the axes that a value depends on.
    pub fn close(&mut self, cause: Cause) {
        for (axis, steps) in self.steps.iter_mut().enumerate() {
            if cause.axes & (1 << axis) != 0 {
                *steps = 0;
            }
        }
        self.note_open_axes();
    }
}
