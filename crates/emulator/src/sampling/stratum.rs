//! Describes a stratum: a box of blocks in the grid, with the samples that stand for it.

use strum::VariantArray;

use super::signature::{Metric, Signature};

/// Differences between blocks below this share are taken for noise, and do not make their stratum split.
const NOISE: f64 = 0.02;

/// A block's coordinates, or the sizes of a box.
pub type Point = [u64; 3];

#[derive(Clone, Copy)]
pub struct Sample {
    pub point: Point,
    pub signature: Signature,
}

#[derive(Clone)]
pub struct Stratum {
    /// The corners `low` and `high` are both inclusive.
    pub low: Point,
    high: Point,
    pub samples: Vec<Sample>,
}

impl Stratum {
    pub fn whole(grid: Point) -> Self {
        Self {
            low: [0; 3],
            high: grid.map(|size| size - 1),
            samples: Vec::new(),
        }
    }

    pub fn sizes(&self) -> Point {
        std::array::from_fn(|axis| self.high[axis] - self.low[axis] + 1)
    }

    /// The eight corners, of which some coincide if the stratum is flat.
    pub fn corners(&self) -> Vec<Point> {
        let mut corners = Vec::new();
        for z in [self.low[2], self.high[2]] {
            for y in [self.low[1], self.high[1]] {
                for x in [self.low[0], self.high[0]] {
                    corners.push([x, y, z]);
                }
            }
        }
        corners
    }

    /// The number of blocks that each sample stands for.
    pub fn weight(&self) -> f64 {
        let blocks: f64 = self.sizes().into_iter().map(|size| size as f64).product();
        blocks / self.samples.len() as f64
    }

    fn values(&self, metric: Metric) -> impl Iterator<Item = f64> {
        self.samples
            .iter()
            .map(move |sample| sample.signature.get(metric))
    }

    fn min(&self, metric: Metric) -> f64 {
        self.values(metric).fold(f64::MAX, f64::min)
    }

    fn max(&self, metric: Metric) -> f64 {
        self.values(metric).fold(0.0, f64::max)
    }

    pub fn estimated_total(&self, metric: Metric) -> f64 {
        self.weight() * self.values(metric).sum::<f64>()
    }

    /// How far one sample could move the estimated total. This is 0 if the samples agree, or if
    /// every block is a sample.
    fn possible_error(&self, metric: Metric) -> f64 {
        let range = self.max(metric) - self.min(metric);
        if self.weight() > 1.0 && range > NOISE * self.max(metric) {
            range * self.weight()
        } else {
            0.0
        }
    }

    pub fn is_homogeneous(&self) -> bool {
        Metric::VARIANTS
            .iter()
            .all(|&metric| self.possible_error(metric) == 0.0)
    }

    /// The largest share by which one of the grid's `totals` may be off because of this stratum.
    pub fn uncertainty(&self, totals: &Signature) -> f64 {
        let mut largest: f64 = 0.0;
        for &metric in Metric::VARIANTS {
            let error = self.possible_error(metric);
            if error > 0.0 {
                largest = largest.max(error / totals.get(metric));
            }
        }
        largest
    }

    /// Whether some sample executed a quarter fewer operations than another.
    pub fn varies_widely(&self) -> bool {
        self.min(Metric::Operations) < 0.75 * self.max(Metric::Operations)
    }

    /// Peels the two ends off an axis that spans the whole grid, or else halves the longest axis.
    pub fn split(&self, grid: Point) -> Vec<Self> {
        let sizes = self.sizes();
        if let Some(axis) = (0..3).find(|&axis| sizes[axis] == grid[axis] && sizes[axis] > 2) {
            let low = self.low[axis];
            let high = self.high[axis];
            return vec![
                self.slice(axis, low, low),
                self.slice(axis, low + 1, high - 1),
                self.slice(axis, high, high),
            ];
        }

        let axis = (0..3).max_by_key(|&axis| sizes[axis]).unwrap_or(0);
        let middle = self.low[axis].midpoint(self.high[axis]);
        vec![
            self.slice(axis, self.low[axis], middle),
            self.slice(axis, middle + 1, self.high[axis]),
        ]
    }

    /// The part from `low` to `high` along `axis`, with the samples that lie in it.
    fn slice(&self, axis: usize, low: u64, high: u64) -> Self {
        let mut part = self.clone();
        part.low[axis] = low;
        part.high[axis] = high;
        part.samples
            .retain(|sample| (low..=high).contains(&sample.point[axis]));
        part
    }
}
