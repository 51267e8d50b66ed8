//! Folds a grid, so that the quotients and remainders of a flat index become linear.
//!
//! A kernel that takes `blockIdx.x / 8` and `blockIdx.x % 8` has in effect a grid with rows of eight. Folding changes
//! no block's place in the order of dispatch, so a block has the same index in every shape of its grid.

use super::blocks::BlockBox;
use crate::placement::coordinates;

/// After this many steps along an axis, a quotient has moved by a whole number.
#[derive(Clone, Copy)]
pub struct Period {
    pub axis: usize,
    pub steps: u32,
}

#[derive(Clone, Copy)]
struct Axis {
    size: u32,
    /// One step adds `stride` to the block's index along this axis of the real grid.
    real_axis: usize,
    stride: u32,
    /// The axis is one period long, and the next axis counts the periods.
    is_period: bool,
}

#[derive(Clone, Copy)]
pub struct Shape {
    axes: [Axis; 3],
    /// The last row or plane of a folded grid may be incomplete.
    blocks: u64,
}

impl Shape {
    pub fn of(grid: [u32; 3]) -> Self {
        Self {
            axes: [0, 1, 2].map(|real_axis| Axis {
                size: grid[real_axis],
                real_axis,
                stride: 1,
                is_period: false,
            }),
            blocks: BlockBox::whole(grid).count(),
        }
    }

    pub fn sizes(&self) -> [u32; 3] {
        self.axes.map(|axis| axis.size)
    }

    /// How the block's index along an axis of the real grid changes with a step along each axis.
    pub fn slopes_of(&self, real_axis: usize) -> [i64; 3] {
        self.axes.map(|axis| {
            if axis.real_axis == real_axis {
                axis.stride.into()
            } else {
                0
            }
        })
    }

    pub fn is_period(&self) -> [bool; 3] {
        self.axes.map(|axis| axis.is_period)
    }

    /// Returns `None` if no axis is free, or if the period does not fit.
    pub fn folded(&self, period: Period) -> Option<Self> {
        let folded = self.axes[period.axis];
        let is_last = self.axes[period.axis + 1..]
            .iter()
            .all(|later| later.size == 1);
        if !is_last && !folded.size.is_multiple_of(period.steps) {
            return None;
        }
        let within_period = Axis {
            size: period.steps,
            is_period: true,
            ..folded
        };
        let over_periods = Axis {
            size: folded.size.div_ceil(period.steps),
            stride: folded.stride.checked_mul(period.steps)?,
            ..folded
        };

        let mut axes = self.axes.to_vec();
        axes.splice(period.axis..=period.axis, [within_period, over_periods]);
        axes.remove(axes.iter().rposition(|axis| axis.size == 1)?);
        Some(Self {
            axes: axes.try_into().ok()?,
            ..*self
        })
    }

    /// Boxes that hold all blocks but those with these indices. The largest comes last.
    pub fn boxes_without(&self, left_out: impl Iterator<Item = u64>) -> Vec<BlockBox> {
        let mut ends: Vec<u64> = left_out.chain([self.blocks]).collect();
        ends.sort_unstable();
        let mut boxes = Vec::new();
        let mut start = 0;
        for end in ends {
            self.cut_into_boxes(start, end, &mut boxes);
            start = end + 1;
        }
        boxes.sort_by_key(|found| found.count());
        boxes
    }

    fn cut_into_boxes(&self, mut next: u64, end: u64, boxes: &mut Vec<BlockBox>) {
        let sizes = self.sizes();
        while next < end {
            let corner = coordinates(next, sizes);
            let mut found = BlockBox {
                corner,
                sizes: [1; 3],
            };
            for axis in 0..3 {
                let fitting = (end - next) / found.count();
                found.sizes[axis] = fitting.min((sizes[axis] - corner[axis]).into()) as u32;
                if found.sizes[axis] < sizes[axis] {
                    break;
                }
            }
            next += found.count();
            boxes.push(found);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boxes_of_a_folded_grid_hold_each_block_once() {
        let once = Shape::of([1000, 1, 1])
            .folded(Period { axis: 0, steps: 56 })
            .unwrap();
        let twice = once.folded(Period { axis: 0, steps: 8 }).unwrap();
        assert_eq!(twice.sizes(), [8, 7, 18]);
        assert_eq!(twice.slopes_of(0), [1, 8, 56]);
        assert!(twice.folded(Period { axis: 2, steps: 2 }).is_none());
        assert!(once.folded(Period { axis: 0, steps: 5 }).is_none());

        let mut indices = vec![0, 61];
        for found in twice.boxes_without([61, 0].into_iter()) {
            indices.extend(
                (0..found.count()).map(|offset| found.all().index_at(offset, twice.sizes())),
            );
        }
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..1000));
    }
}
