//! Chooses which blocks of a large grid to execute, and how many blocks each of them stands for.
//!
//! This is adaptive stratified sampling. The grid is split into boxes, called strata, and a stratum whose
//! samples disagree is split again. So a boundary between busy and idle blocks is found by bisection, and the
//! grid's edges, where blocks are often partial, get strata of their own. If the insides of strata keep
//! differing from their corners, bisection cannot find the boundaries. The grid is then called irregular, and
//! is sampled at random instead.

mod signature;
mod stratum;

use std::collections::BTreeMap;

pub use signature::Signature;

use signature::Metric;
use stratum::{Point, Sample, Stratum};

/// How much may be spent on further samples while no stratum is uncertain.
struct Exploration {
    work: u64,
    draws: u64,
}

const EXPLORATION_BEFORE_ANY_SPLIT: Exploration = Exploration {
    work: 300_000,
    draws: 150,
};
const EXPLORATION_AFTER_A_SPLIT: Exploration = Exploration {
    work: 4_000_000,
    draws: 900,
};

/// A stratum is split if its uncertainty is above `uncertainty` and less than `work` has been
/// spent.
struct Tolerance {
    uncertainty: f64,
    work: u64,
}

const TOLERANCES: [Tolerance; 3] = [
    Tolerance {
        uncertainty: 0.002,
        work: 8_000_000,
    },
    Tolerance {
        uncertainty: 0.01,
        work: 80_000_000,
    },
    Tolerance {
        uncertainty: 0.05,
        work: 400_000_000,
    },
];

/// A grid is irregular once this many strata had corners that agreed and an inside that did not.
const MAX_SURPRISES: u32 = 3;
/// A grid that needs more strata than this is irregular too.
const MAX_STRATA: usize = 64;
/// This many consecutive blocks are observed if they are cheap, which reveals any short period.
const LEADING_BLOCKS: u64 = 8;
/// A grid that costs no more work than this has all its blocks executed, although a sample would
/// do.
const CHEAP_GRID_WORK: f64 = 1_500_000.0;
/// An irregular grid has all its blocks executed if that costs no more work than this. Otherwise its random
/// sample aims at this cost. Work is counted in operations of one warp.
const IRREGULAR_GRID_WORK: f64 = 30_000_000.0;
const MIN_RANDOM_SAMPLES: u64 = 16;

/// What executing one block has shown.
pub struct Observation {
    pub signature: Signature,
    pub work: u64,
}

pub enum Choice {
    EveryBlock,
    Sample {
        /// For each observed block, the number of blocks that it stands for.
        weights: BTreeMap<u64, f64>,
        /// The share by which the estimated totals may be off.
        uncertainty: f64,
    },
}

pub struct Sampler<F> {
    grid: Point,
    /// Executes the block with the given index.
    observe: F,
    strata: Vec<Stratum>,
    work_by_block: BTreeMap<u64, u64>,
    /// How many pseudo-random numbers have been drawn.
    draws: u64,
    surprises: u32,
}

/// The stratum with the largest value of some measure.
#[derive(Default)]
struct Largest {
    index: usize,
    value: f64,
}

impl<E, F: FnMut(u64) -> Result<Observation, E>> Sampler<F> {
    /// Observes the blocks in `required`, the corners of the grid, and a few more.
    pub fn start(
        grid: [u32; 3],
        required: impl Iterator<Item = Point>,
        observe: F,
    ) -> Result<Self, E> {
        let grid = grid.map(u64::from);
        let mut sampler = Self {
            grid,
            observe,
            strata: Vec::new(),
            work_by_block: BTreeMap::new(),
            draws: 0,
            surprises: 0,
        };

        let mut whole = Stratum::whole(grid);
        for point in required {
            sampler.sample(&mut whole, point)?;
        }
        sampler.survey(&mut whole)?;
        for x in 0..LEADING_BLOCKS.min(grid[0]) {
            if sampler.spent_work() < EXPLORATION_BEFORE_ANY_SPLIT.work {
                sampler.sample(&mut whole, [x, 0, 0])?;
            }
        }
        sampler.strata.push(whole);
        Ok(sampler)
    }

    pub fn choose(mut self, max_samples: usize) -> Result<Choice, E> {
        // Half of the samples are kept back, in case the grid turns out to be irregular.
        let uncertainty = self.refine(max_samples / 2)?;

        let blocks = self.grid.into_iter().fold(1, u64::saturating_mul);
        let whole_grid_work = self.whole_grid_work();
        let affordable_work = if self.is_irregular() {
            IRREGULAR_GRID_WORK
        } else {
            CHEAP_GRID_WORK
        };
        if whole_grid_work <= affordable_work || self.work_by_block.len() as u64 == blocks {
            return Ok(Choice::EveryBlock);
        }
        if !self.is_irregular() {
            return Ok(Choice::Sample {
                weights: self.weights(),
                uncertainty,
            });
        }

        let affordable_samples = (blocks as f64 * affordable_work / whole_grid_work) as u64;
        let sample_count = affordable_samples
            .max(MIN_RANDOM_SAMPLES)
            .min(max_samples as u64 / 2)
            .min(blocks);
        self.sample_at_random(blocks, sample_count)
    }

    fn is_irregular(&self) -> bool {
        self.surprises >= MAX_SURPRISES || self.strata.len() > MAX_STRATA
    }

    fn spent_work(&self) -> u64 {
        self.work_by_block.values().sum()
    }

    /// Samples until the totals are certain enough, or until the work for that is spent. Returns
    /// the uncertainty that is left.
    fn refine(&mut self, max_samples: usize) -> Result<f64, E> {
        loop {
            let totals = self.estimated_totals();
            let most_uncertain = self.largest_by(|stratum| stratum.uncertainty(&totals));
            if self.work_by_block.len() >= max_samples || self.is_irregular() {
                return Ok(most_uncertain.value);
            }

            if self.is_worth_splitting(most_uncertain.value) {
                let stratum = self.strata.swap_remove(most_uncertain.index);
                for mut part in stratum.split(self.grid) {
                    self.survey(&mut part)?;
                    self.strata.push(part);
                }
                continue;
            }

            let sparsest = self.largest_by(Stratum::weight);
            if sparsest.value > 1.0 && self.may_explore() {
                let mut stratum = self.strata.swap_remove(sparsest.index);
                self.sample_inside(&mut stratum)?;
                self.strata.push(stratum);
                continue;
            }
            return Ok(most_uncertain.value);
        }
    }

    fn is_worth_splitting(&self, uncertainty: f64) -> bool {
        let spent_work = self.spent_work();
        TOLERANCES
            .iter()
            .any(|tolerance| uncertainty > tolerance.uncertainty && spent_work < tolerance.work)
    }

    fn may_explore(&self) -> bool {
        let limit = if self.strata.len() > 1 {
            EXPLORATION_AFTER_A_SPLIT
        } else {
            EXPLORATION_BEFORE_ANY_SPLIT
        };
        self.spent_work() < limit.work && self.draws < limit.draws
    }

    fn estimated_totals(&self) -> Signature {
        Signature::from_fn(|metric| {
            self.strata
                .iter()
                .map(|stratum| stratum.estimated_total(metric))
                .sum()
        })
    }

    fn largest_by(&self, measure: impl Fn(&Stratum) -> f64) -> Largest {
        self.strata
            .iter()
            .enumerate()
            .map(|(index, stratum)| Largest {
                index,
                value: measure(stratum),
            })
            .max_by(|a, b| a.value.total_cmp(&b.value))
            .unwrap_or_default()
    }

    fn weights(&self) -> BTreeMap<u64, f64> {
        let mut weights = BTreeMap::new();
        for stratum in &self.strata {
            for sample in &stratum.samples {
                weights.insert(self.block_index(sample.point), stratum.weight());
            }
        }
        weights
    }

    /// Estimates what it would cost to observe every block.
    fn whole_grid_work(&self) -> f64 {
        // The weights and `work_by_block` have the same block indices as keys, so their entries pair up.
        let weights = self.weights().into_values();
        weights
            .zip(self.work_by_block.values())
            .map(|(weight, &work)| weight * work as f64)
            .sum()
    }

    /// Cuts the blocks into `run_count` consecutive runs, and draws one block from each. The
    /// earlier samples were not drawn fairly, so they get no weight.
    fn sample_at_random(mut self, blocks: u64, run_count: u64) -> Result<Choice, E> {
        let mut known_operations = BTreeMap::new();
        let mut weights = BTreeMap::new();
        for sample in self.strata.iter().flat_map(|stratum| &stratum.samples) {
            let index = self.block_index(sample.point);
            known_operations.insert(index, sample.signature.get(Metric::Operations));
            weights.insert(index, 0.0);
        }

        let mut sum = 0.0;
        let mut sum_of_squares = 0.0;
        for run in 0..run_count {
            let start = start_of_run(run, run_count, blocks);
            let length = start_of_run(run + 1, run_count, blocks) - start;
            let index = start + self.draw_below(length);
            let operations = match known_operations.get(&index) {
                Some(&operations) => operations,
                None => (self.observe)(index)?.signature.get(Metric::Operations),
            };
            weights.insert(index, length as f64);
            sum += operations;
            sum_of_squares += operations * operations;
        }

        // The uncertainty is the standard error of the mean, as a share of that mean.
        let relative_variance = sum_of_squares / (sum * sum) - 1.0 / run_count as f64;
        Ok(Choice::Sample {
            weights,
            uncertainty: relative_variance.max(0.0).sqrt(),
        })
    }

    /// Observes every corner and one point inside. Any straight boundary through the stratum
    /// separates two of its corners.
    fn survey(&mut self, stratum: &mut Stratum) -> Result<(), E> {
        for corner in stratum.corners() {
            self.sample(stratum, corner)?;
        }
        self.sample_inside(stratum)
    }

    fn sample_inside(&mut self, stratum: &mut Stratum) -> Result<(), E> {
        let sizes = stratum.sizes();
        let point = std::array::from_fn(|axis| stratum.low[axis] + self.draw_below(sizes[axis]));

        let was_homogeneous = stratum.is_homogeneous();
        self.sample(stratum, point)?;
        if was_homogeneous && !stratum.is_homogeneous() && stratum.varies_widely() {
            self.surprises += 1;
        }
        Ok(())
    }

    /// Observes the block at `point`, unless that has been done before.
    fn sample(&mut self, stratum: &mut Stratum, point: Point) -> Result<(), E> {
        let index = self.block_index(point);
        if !self.work_by_block.contains_key(&index) {
            let Observation { signature, work } = (self.observe)(index)?;
            self.work_by_block.insert(index, work);
            stratum.samples.push(Sample { point, signature });
        }
        Ok(())
    }

    fn block_index(&self, [x, y, z]: Point) -> u64 {
        let [columns, rows, _] = self.grid;
        x.wrapping_add(columns.wrapping_mul(y + rows * z))
    }

    /// Hashes the count of draws, so that the numbers are reproducible but follow no period that
    /// the kernel may have.
    fn draw_below(&mut self, limit: u64) -> u64 {
        self.draws += 1;
        let mut hash = self.draws.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash ^= hash >> 31;
        hash = hash.wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((u128::from(hash) * u128::from(limit)) >> 64) as u64
    }
}

fn start_of_run(run: u64, run_count: u64, blocks: u64) -> u64 {
    (u128::from(blocks) * u128::from(run) / u128::from(run_count)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Estimate {
        share_of_truth: f64,
        samples: usize,
    }

    /// Samples a grid in which the block at x and y costs `cost_at(x, y)`.
    fn estimate(grid: [u32; 3], cost_at: impl Fn(u64, u64) -> u64) -> Estimate {
        let columns = u64::from(grid[0]);
        let cost_of = |index: u64| cost_at(index % columns, index / columns);
        let sampler = Sampler::start(grid, std::iter::empty(), |index| {
            let work = cost_of(index);
            let signature = Signature::from_fn(|_| work as f64);
            Ok::<_, ()>(Observation { signature, work })
        });
        let Choice::Sample { weights, .. } = sampler.unwrap().choose(2000).unwrap() else {
            panic!("the grid should be too large to execute in full")
        };

        let blocks = grid.map(u64::from).iter().product();
        let truth: u64 = (0..blocks).map(cost_of).sum();
        let estimated: f64 = weights
            .iter()
            .map(|(&index, weight)| weight * cost_of(index) as f64)
            .sum();
        Estimate {
            share_of_truth: estimated / truth as f64,
            samples: weights.len(),
        }
    }

    #[track_caller]
    fn check(grid: [u32; 3], tolerance: f64, cost_at: impl Fn(u64, u64) -> u64) {
        let Estimate {
            share_of_truth,
            samples,
        } = estimate(grid, cost_at);
        assert!(
            (share_of_truth - 1.0).abs() < tolerance,
            "{share_of_truth} of the truth, from {samples} samples"
        );
    }

    #[test]
    fn equal_blocks_need_few_samples() {
        let estimate = estimate([3 << 20, 1, 1], |_, _| 200_000);
        assert_eq!(estimate.share_of_truth, 1.0);
        assert_eq!(estimate.samples, 3);
    }

    #[test]
    fn a_periodic_grid_is_not_mistaken_for_its_corners() {
        for period in 2..=8 {
            check([1 << 16, 1, 1], 0.06, |x, _| {
                if x % period == 1 { 10 } else { 20_000 }
            });
        }
    }

    #[test]
    fn uneven_grids_give_their_totals() {
        check([256, 1, 1], 0.02, |x, _| match x {
            0..=5 => 3_000_000,
            6 => 900_000,
            _ => 10,
        });
        check(
            [1000, 1, 1],
            0.02,
            |x, _| if x == 999 { 100 } else { 100_000 },
        );
        check([100_000, 1, 1], 0.02, |x, _| x / 10 + 1);
        check([33, 500, 1], 0.02, |x, y| {
            if x == 32 || y == 0 { 100 } else { 10_000 }
        });
        check([200, 200, 1], 0.02, |x, y| if x > y { 10 } else { 2000 });
    }
}
