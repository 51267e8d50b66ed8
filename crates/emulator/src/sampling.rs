//! Chooses which blocks of a large grid to execute, and how many others each stands for.
//!
//! The grid is cut into boxes. A box whose sampled blocks disagree is cut again, so a boundary between busy and idle
//! blocks is found by bisection, and the grid's edges, where blocks are often partial, get boxes of their own.
//! Where the insides of boxes keep belying their corners, the grid has no such shape, and is sampled at random instead.

use std::collections::BTreeMap;

/// The work and the draws spent on more samples although no box is in doubt: in an even grid, and once one was cut.
const EXPLORING: [(u64, u64); 2] = [(300_000, 150), (4_000_000, 900)];
/// Boxes whose corners agree and whose inside does not, before the grid counts as irregular.
const MOST_SURPRISES: u32 = 3;
/// A grid that needs more boxes is irregular too.
const MOST_BOXES: usize = 64;
/// So many consecutive blocks are observed if they are cheap, which shows any short period.
const FIRST_BLOCKS: u64 = 8;
/// The work for an irregular grid.
const IRREGULAR_WORK: f64 = 30_000_000.0;
/// A grid that costs no more than this has all its blocks executed although a sample would do.
const CHEAP_WORK: f64 = 1_500_000.0;
/// A box is cut while one of its samples could move a total by more than a share, up to the work given with that share.
const TOLERANCES: [(f64, u64); 3] = [(0.002, 8_000_000), (0.01, 80_000_000), (0.05, 400_000_000)];
/// Blocks that differ by less than this share do so by chance, and cutting their box gains nothing.
const NOISE: f64 = 0.02;

type Point = [u64; 3];

pub struct Observation {
    pub signature: [f64; 4],
    pub work: u64,
}

/// `low` and `high` are inside it.
#[derive(Clone)]
struct GridBox {
    low: Point,
    high: Point,
    samples: Vec<(Point, [f64; 4])>,
}

impl GridBox {
    fn sizes(&self) -> Point {
        [0, 1, 2].map(|axis| self.high[axis] - self.low[axis] + 1)
    }

    /// The blocks that each sample stands for.
    fn weight(&self) -> f64 {
        self.sizes()
            .into_iter()
            .map(|size| size as f64)
            .product::<f64>()
            / self.samples.len() as f64
    }

    fn values(&self, part: usize) -> impl Iterator<Item = f64> {
        self.samples
            .iter()
            .map(move |(_, signature)| signature[part])
    }

    /// How far the estimate of the totals may be off because of this box, as a share of them.
    fn doubt(&self, totals: [f64; 4]) -> f64 {
        let doubt = |part: usize| {
            let (least, most) = (
                self.values(part).fold(f64::MAX, f64::min),
                self.values(part).fold(0.0, f64::max),
            );
            let is_significant = self.weight() > 1.0 && most - least > NOISE * most;
            if is_significant {
                (most - least) * self.weight() / totals[part]
            } else {
                0.0
            }
        };
        (0..4).map(doubt).fold(0.0, f64::max)
    }

    /// Whether some sample executed a quarter fewer instructions than another.
    fn is_far_apart(&self) -> bool {
        self.values(0).fold(f64::MAX, f64::min) < 0.75 * self.values(0).fold(0.0, f64::max)
    }

    /// Peels the ends off an axis that spans the whole grid, and otherwise halves the longest.
    fn cut(&self, grid: Point) -> Vec<Self> {
        let sizes = self.sizes();
        let whole_axis = (0..3).find(|&axis| sizes[axis] == grid[axis] && sizes[axis] > 2);
        let axis = whole_axis
            .or((0..3).max_by_key(|&axis| sizes[axis]))
            .unwrap_or(0);
        let (low, high) = (self.low[axis], self.high[axis]);
        let spans = match whole_axis {
            Some(_) => vec![(low, low), (low + 1, high - 1), (high, high)],
            None => vec![(low, low.midpoint(high)), (low.midpoint(high) + 1, high)],
        };
        let part = |(low, high): (u64, u64)| {
            let mut part = self.clone();
            (part.low[axis], part.high[axis]) = (low, high);
            part.samples
                .retain(|(point, _)| (low..=high).contains(&point[axis]));
            part
        };
        spans.into_iter().map(part).collect()
    }
}

pub struct Sampler<F> {
    grid: Point,
    observe: F,
    boxes: Vec<GridBox>,
    work_by_block: BTreeMap<u64, u64>,
    /// How many scattered points have been drawn.
    draws: u64,
    surprises: u32,
}

pub enum Choice {
    EveryBlock,
    /// For each observed block, how many it stands for; and the share by which the totals may be off.
    Sample {
        weights: BTreeMap<u64, f64>,
        doubt: f64,
    },
}

impl<E, F: FnMut(u64) -> Result<Observation, E>> Sampler<F> {
    /// Observes the corners of the grid, the blocks in `required`, and a few more.
    pub fn start(
        grid: [u32; 3],
        required: impl Iterator<Item = Point>,
        observe: F,
    ) -> Result<Self, E> {
        let grid = grid.map(u64::from);
        let mut whole = GridBox {
            low: [0; 3],
            high: grid.map(|size| size - 1),
            samples: Vec::new(),
        };
        let mut sampler = Self {
            grid,
            observe,
            boxes: Vec::new(),
            work_by_block: BTreeMap::new(),
            draws: 0,
            surprises: 0,
        };
        for point in required {
            sampler.sample(&mut whole, point)?;
        }
        sampler.survey(&mut whole)?;
        for x in 0..FIRST_BLOCKS.min(grid[0]) {
            if sampler.work() < EXPLORING[0].0 {
                sampler.sample(&mut whole, [x, 0, 0])?;
            }
        }
        sampler.boxes.push(whole);
        Ok(sampler)
    }

    pub fn choose(mut self, most_samples: usize) -> Result<Choice, E> {
        let doubt = self.refine(most_samples / 2)?;
        let blocks = self.grid.into_iter().fold(1, u64::saturating_mul);
        let is_irregular = self.is_irregular();
        let affordable = if is_irregular {
            IRREGULAR_WORK
        } else {
            CHEAP_WORK
        };
        if self.whole_work() <= affordable || self.work_by_block.len() as u64 == blocks {
            return Ok(Choice::EveryBlock);
        }
        if !is_irregular {
            return Ok(Choice::Sample {
                weights: self.weights(),
                doubt,
            });
        }
        let runs = (blocks as f64 * affordable / self.whole_work()) as u64;
        self.sample_runs(
            blocks,
            runs.max(16).min(most_samples as u64 / 2).min(blocks),
        )
    }

    fn is_irregular(&self) -> bool {
        self.surprises >= MOST_SURPRISES || self.boxes.len() > MOST_BOXES
    }

    fn work(&self) -> u64 {
        self.work_by_block.values().sum()
    }

    /// Draws one block from each of so many runs of blocks. Earlier samples were not drawn fairly, and weigh nothing.
    fn sample_runs(mut self, blocks: u64, runs: u64) -> Result<Choice, E> {
        let samples = self.boxes.iter().flat_map(|area| &area.samples);
        let known: BTreeMap<_, _> = samples
            .map(|&(point, signature)| (self.index(point), signature[0]))
            .collect();
        let mut weights: BTreeMap<_, _> = known.keys().map(|&index| (index, 0.0)).collect();
        let (mut sum, mut squares) = (0.0, 0.0);
        for run in 0..runs {
            let [start, end] = [run, run + 1]
                .map(|run| (u128::from(blocks) * u128::from(run) / u128::from(runs)) as u64);
            let index = start + self.draw(end - start);
            let instructions = match known.get(&index) {
                Some(&instructions) => instructions,
                None => (self.observe)(index)?.signature[0],
            };
            weights.insert(index, (end - start) as f64);
            (sum, squares) = (sum + instructions, squares + instructions * instructions);
        }
        let standard_error = (squares / (sum * sum) - 1.0 / runs as f64).max(0.0).sqrt();
        Ok(Choice::Sample {
            weights,
            doubt: standard_error,
        })
    }

    /// Samples until the totals are certain enough, or the work for that is spent. Returns the doubt that is left.
    fn refine(&mut self, most_samples: usize) -> Result<f64, E> {
        loop {
            let work = self.work();
            let total = |part| {
                self.boxes
                    .iter()
                    .map(|area| area.weight() * area.values(part).sum::<f64>())
                    .sum()
            };
            let totals = [0, 1, 2, 3].map(total);
            let (doubtful, doubt) = self.largest(|area| area.doubt(totals));
            let (exploring_work, exploring_draws) = EXPLORING[usize::from(self.boxes.len() > 1)];
            let (sparse, weight) = self.largest(GridBox::weight);
            if self.work_by_block.len() >= most_samples || self.is_irregular() {
                return Ok(doubt);
            } else if TOLERANCES
                .iter()
                .any(|&(share, most_work)| doubt > share && work < most_work)
            {
                for mut part in self.boxes.swap_remove(doubtful).cut(self.grid) {
                    self.survey(&mut part)?;
                    self.boxes.push(part);
                }
            } else if weight > 1.0 && work < exploring_work && self.draws < exploring_draws {
                let mut area = self.boxes.swap_remove(sparse);
                self.sample_inside(&mut area)?;
                self.boxes.push(area);
            } else {
                return Ok(doubt);
            }
        }
    }

    /// For each observed block, how many blocks it stands for.
    fn weights(&self) -> BTreeMap<u64, f64> {
        let weighted = |area: &GridBox| {
            area.samples
                .iter()
                .map(|&(point, _)| (self.index(point), area.weight()))
                .collect::<Vec<_>>()
        };
        self.boxes.iter().flat_map(weighted).collect()
    }

    /// What observing every block would cost.
    fn whole_work(&self) -> f64 {
        self.weights()
            .into_values()
            .zip(self.work_by_block.values())
            .map(|(weight, &work)| weight * work as f64)
            .sum()
    }

    fn largest(&self, measure: impl Fn(&GridBox) -> f64) -> (usize, f64) {
        self.boxes
            .iter()
            .map(measure)
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((0, 0.0))
    }

    fn index(&self, [x, y, z]: Point) -> u64 {
        x.wrapping_add(self.grid[0].wrapping_mul(y + self.grid[1] * z))
    }

    /// Observes a point inside, and every corner: a straight boundary through a box separates two of them.
    fn survey(&mut self, area: &mut GridBox) -> Result<(), E> {
        let (low, high) = (area.low, area.high);
        let corner = |bits: usize| {
            [0, 1, 2].map(|axis| {
                if bits >> axis & 1 == 0 {
                    low[axis]
                } else {
                    high[axis]
                }
            })
        };
        (0..8).try_for_each(|bits| self.sample(area, corner(bits)))?;
        self.sample_inside(area)
    }

    /// A number below `limit`, from a hash, which falls in step with no period of the kernel's.
    fn draw(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        let mixed = self.draws.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((u128::from(mixed) * u128::from(limit)) >> 64) as u64
    }

    fn sample_inside(&mut self, area: &mut GridBox) -> Result<(), E> {
        let point = [0, 1, 2].map(|axis| area.low[axis] + self.draw(area.sizes()[axis]));
        let seemed_even = area.doubt([1.0; 4]) == 0.0;
        self.sample(area, point)?;
        self.surprises +=
            u32::from(seemed_even && area.doubt([1.0; 4]) > 0.0 && area.is_far_apart());
        Ok(())
    }

    fn sample(&mut self, area: &mut GridBox, point: Point) -> Result<(), E> {
        let index = self.index(point);
        if !self.work_by_block.contains_key(&index) {
            let Observation { signature, work } = (self.observe)(index)?;
            self.work_by_block.insert(index, work);
            area.samples.push((point, signature));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate of the total as a share of the truth, and the number of samples.
    fn estimate(grid: [u32; 3], cost: impl Fn(u64, u64) -> u64) -> (f64, usize) {
        let cost = |index: u64| cost(index % u64::from(grid[0]), index / u64::from(grid[0]));
        let observe = |index| {
            Ok::<_, ()>(Observation {
                signature: [cost(index) as f64; 4],
                work: cost(index),
            })
        };
        let sampler = Sampler::start(grid, std::iter::empty(), observe).unwrap();
        let Choice::Sample { weights, .. } = sampler.choose(2000).unwrap() else {
            panic!("it is too large for that")
        };
        let truth: u64 = (0..grid.map(u64::from).iter().product()).map(cost).sum();
        (
            weights
                .iter()
                .map(|(&index, weight)| weight * cost(index) as f64)
                .sum::<f64>()
                / truth as f64,
            weights.len(),
        )
    }

    #[test]
    fn equal_blocks_need_few_samples() {
        assert_eq!(estimate([3 << 20, 1, 1], |_, _| 200_000), (1.0, 3));
    }

    #[test]
    fn a_periodic_grid_is_not_mistaken_for_its_corners() {
        for period in 2..=8 {
            let (share, _) = estimate(
                [1 << 16, 1, 1],
                |x, _| if x % period == 1 { 10 } else { 20_000 },
            );
            assert!((share - 1.0).abs() < 0.06, "period {period}: {share}");
        }
    }

    #[test]
    fn uneven_grids_give_their_totals() {
        type Cost = fn(u64, u64) -> u64;
        let cases: [([u32; 3], Cost); 5] = [
            ([256, 1, 1], |x, _| {
                [3_000_000, 900_000, 10][usize::from(x > 5) + usize::from(x > 6)]
            }),
            ([1000, 1, 1], |x, _| if x == 999 { 100 } else { 100_000 }),
            ([100_000, 1, 1], |x, _| x / 10 + 1),
            (
                [33, 500, 1],
                |x, y| if x == 32 || y == 0 { 100 } else { 10_000 },
            ),
            ([200, 200, 1], |x, y| if x > y { 10 } else { 2000 }),
        ];
        for (case, (grid, cost)) in cases.into_iter().enumerate() {
            let (share, samples) = estimate(grid, cost);
            assert!(
                (share - 1.0).abs() < 0.02,
                "case {case}: {share} from {samples} samples"
            );
        }
    }
}
