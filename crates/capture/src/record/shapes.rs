//! Sorts a process's launches into shapes. The launches of one shape do the same work, and become one benchmark.
//!
//! The grid alone does not tell the work: a product's inner dimension is only in its arguments. But arguments also hold
//! counters, seeds and learning rates. So other values make a new shape only if they come with other data, or are repeated.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::allocations::words_of;
use super::snapshot::Snapshot;
use crate::wire::{KernelTime, LaunchCall};

/// Further launches of one kernel and grid count as the most similar of these shapes.
const MAX_SHAPES_OF_A_GRID: usize = 16;
/// Shapes with a counter are joined if their times differ by no more than this share.
const MAX_JOINED_DIFFERENCE: f64 = 0.1;
/// Short launches of one shape differ by this much through the state of the cache alone.
const NOISE_NS: u64 = 2_000;
/// Linux puts the host's and the device's memory here, and few sizes or pairs of sizes are as large.
const ADDRESSES: Range<u64> = 1 << 44..1 << 48;

pub struct Shape {
    /// The mangled name.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub times_ns: Vec<u64>,
    /// The launches whose times never came, since the process was killed or the driver refused them.
    pub untimed_launches: usize,
    /// It is `None` if nobody wanted a snapshot.
    pub snapshot: Option<Result<Snapshot, String>>,
    /// For a snapshot of a run of launches, the sum of their own times.
    pub run_time_ns: u64,
    /// The library saw none of its launches, since a graph or another kernel made them.
    pub is_unseen: bool,
    arguments: Arguments,
    /// Its launches have had different values.
    has_counter: bool,
}

impl Shape {
    pub fn total_ns(&self) -> u64 {
        self.times_ns.iter().sum()
    }

    pub fn median_ns(&self) -> Option<u64> {
        let mut times = self.times_ns.clone();
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }

    fn has_snapshot_of(&self, correlation: u32) -> bool {
        matches!(&self.snapshot, Some(Ok(snapshot)) if matches!(&snapshot.calls[..], [only] if only.call.correlation == correlation))
    }

    fn takes_as_long_as(&self, other: &Self) -> bool {
        let times = self.median_ns().zip(other.median_ns());
        times.is_some_and(|(own, other)| {
            own.abs_diff(other) <= (MAX_JOINED_DIFFERENCE * own as f64) as u64 + NOISE_NS
        })
    }

    fn absorb(&mut self, other: &mut Self) {
        self.times_ns.append(&mut other.times_ns);
        self.run_time_ns += other.run_time_ns;
        self.untimed_launches += other.untimed_launches;
        if self.snapshot.is_none() {
            self.snapshot = other.snapshot.take();
        }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Arguments {
    /// All arguments' bytes, with zeros in place of addresses.
    values: Vec<u8>,
    /// This is a set, so that a loop that swaps two buffers keeps its shape.
    addresses: BTreeSet<u64>,
}

impl Arguments {
    fn of(call: &LaunchCall) -> Self {
        let mut arguments = Self::default();
        for parameter in &call.parameters {
            let start = arguments.values.len();
            arguments.values.extend(&parameter.0);
            for word in words_of(&parameter.0).filter(|word| ADDRESSES.contains(&word.value)) {
                arguments.values[start + word.at_byte..][..8].fill(0);
                arguments.addresses.insert(word.value);
            }
        }
        arguments
    }

    fn distance_to(&self, other: &Self) -> usize {
        self.values
            .iter()
            .zip(&other.values)
            .filter(|(own, other)| own != other)
            .count()
    }
}

/// What all launches of a shape have exactly in common.
#[derive(PartialEq, Eq, Hash)]
struct Geometry {
    kernel: String,
    module: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    carve_out: Option<u32>,
}

#[derive(Default)]
struct Family {
    /// Indices into `Shapes::all`.
    shapes: Vec<usize>,
    latest_values: Vec<u8>,
    latest_correlation: u32,
}

#[derive(Default)]
pub struct Shapes {
    pub all: Vec<Shape>,
    families: HashMap<Geometry, Family>,
    /// The shape of each launch whose time has not come yet, by its correlation.
    untimed: HashMap<u32, usize>,
}

impl Shapes {
    /// Returns the index of the launch's shape.
    pub fn add_launch(&mut self, call: &LaunchCall) -> usize {
        let arguments = Arguments::of(call);
        let geometry = Geometry {
            kernel: call.kernel.clone(),
            module: call.module,
            grid: call.grid,
            block: call.block,
            shared_bytes: call.shared_bytes,
            cluster: call.cluster,
            carve_out: call.carve_out,
        };
        let family = self.families.entry(geometry).or_default();
        let is_repeated = !family.shapes.is_empty() && family.latest_values == arguments.values;

        let shape = family
            .shape_for(&arguments, is_repeated, &self.all)
            .unwrap_or_else(|| {
                family.shapes.push(self.all.len());
                self.all.push(new_shape(
                    &call.kernel,
                    call.grid,
                    call.block,
                    arguments.clone(),
                ));
                self.all.len() - 1
            });
        // The launch before this one has turned out to be of this shape too.
        if is_repeated && let Some(earlier) = self.untimed.get_mut(&family.latest_correlation) {
            *earlier = shape;
        }
        if is_repeated && self.all[shape].snapshot.is_none() {
            let previous = family.latest_correlation;
            let holder = family
                .shapes
                .iter()
                .find(|&&other| self.all[other].has_snapshot_of(previous));
            self.all[shape].snapshot = holder.and_then(|&other| self.all[other].snapshot.take());
        }
        self.all[shape].has_counter |= self.all[shape].arguments.values != arguments.values;
        family.latest_values = arguments.values;
        family.latest_correlation = call.correlation;
        self.untimed.insert(call.correlation, shape);
        shape
    }

    pub fn add_time(&mut self, time: &KernelTime) {
        let shape = self
            .untimed
            .remove(&time.correlation)
            .unwrap_or_else(|| self.shape_of_unseen(time));
        self.all[shape].times_ns.push(time.duration_ns);
    }

    /// A kernel with a counter that takes turns on several buffers has made a shape for each. Those are joined now,
    /// when their times can show that they do the same work.
    pub fn into_joined(mut self) -> Vec<Shape> {
        for &shape in self.untimed.values() {
            self.all[shape].untimed_launches += 1;
        }

        let mut joined = BTreeSet::new();
        for family in self.families.values() {
            let counting = family
                .shapes
                .iter()
                .copied()
                .filter(|&shape| self.all[shape].has_counter);
            let counting = Vec::from_iter(counting);
            for (position, &later) in counting.iter().enumerate() {
                let mut earlier_ones = counting[..position]
                    .iter()
                    .filter(|earlier| !joined.contains(*earlier));
                if let Some(&earlier) = earlier_ones
                    .find(|&&earlier| self.all[earlier].takes_as_long_as(&self.all[later]))
                    && let Ok([kept, absorbed]) = self.all.get_disjoint_mut([earlier, later])
                {
                    kept.absorb(absorbed);
                    joined.insert(later);
                }
            }
        }
        let kept = self
            .all
            .into_iter()
            .enumerate()
            .filter(|(index, _)| !joined.contains(index));
        kept.map(|(_, shape)| shape).collect()
    }

    /// A graph's launches count as the shape that the program warmed up with, which is known by its grid and its time.
    fn shape_of_unseen(&mut self, time: &KernelTime) -> usize {
        let alike = self.all.iter().enumerate().filter(|(_, shape)| {
            shape.grid == time.grid && shape.block == time.block && shape.kernel == time.kernel
        });
        let nearest = alike.min_by_key(|(_, shape)| {
            shape
                .times_ns
                .last()
                .map_or(u64::MAX, |last| last.abs_diff(time.duration_ns))
        });
        let is_near = |shape: &Shape| {
            shape.times_ns.last().is_some_and(|&last| {
                last.max(time.duration_ns) <= 2 * last.min(time.duration_ns) + NOISE_NS
            })
        };
        if let Some((index, shape)) = nearest
            && is_near(shape)
        {
            return index;
        }
        let shape = new_shape(&time.kernel, time.grid, time.block, Arguments::default());
        self.all.push(Shape {
            is_unseen: true,
            ..shape
        });
        self.all.len() - 1
    }
}

impl Family {
    fn shape_for(&self, arguments: &Arguments, is_repeated: bool, all: &[Shape]) -> Option<usize> {
        let shapes = self.shapes.iter().copied();
        let nearest = shapes
            .clone()
            .min_by_key(|&shape| all[shape].arguments.distance_to(arguments))?;
        if all[nearest].arguments.values == arguments.values
            || self.shapes.len() == MAX_SHAPES_OF_A_GRID
        {
            return Some(nearest);
        }
        if is_repeated {
            return None;
        }
        shapes
            .rev()
            .find(|&shape| all[shape].arguments.addresses == arguments.addresses)
    }
}

fn new_shape(kernel: &str, grid: [u32; 3], block: [u32; 3], arguments: Arguments) -> Shape {
    Shape {
        kernel: kernel.into(),
        grid,
        block,
        times_ns: Vec::new(),
        untimed_launches: 0,
        snapshot: None,
        run_time_ns: 0,
        is_unseen: false,
        arguments,
        has_counter: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Bytes;

    /// Each launch is of a kernel that takes two buffers, given by their numbers, and a value.
    fn shapes_of(launches: &[([u64; 2], u32)]) -> Vec<usize> {
        let mut shapes = Shapes::default();
        for (correlation, (buffers, value)) in (1..).zip(launches) {
            let mut parameters = Vec::from(
                buffers
                    .map(|buffer| Bytes((0x7f00_0000_0000 + 4096 * buffer).to_le_bytes().into())),
            );
            parameters.push(Bytes(value.to_le_bytes().into()));
            shapes.add_launch(&LaunchCall {
                correlation,
                parameters,
                ..LaunchCall::default()
            });
        }
        (1..=launches.len() as u32)
            .map(|correlation| shapes.untimed[&correlation])
            .collect()
    }

    #[test]
    fn layers_with_the_same_sizes_are_one_shape() {
        assert_eq!(
            shapes_of(&[([0, 1], 64), ([2, 3], 256), ([4, 5], 64), ([6, 7], 256)]),
            [0, 1, 0, 1]
        );
    }

    #[test]
    fn a_loop_that_counts_and_swaps_is_one_shape() {
        assert_eq!(
            shapes_of(&[([0, 1], 0), ([1, 0], 1), ([0, 1], 2)]),
            [0, 0, 0]
        );
    }

    #[test]
    fn a_sweep_that_repeats_each_size_has_a_shape_for_each() {
        assert_eq!(
            shapes_of(&[([0, 1], 64), ([0, 1], 64), ([0, 1], 128), ([0, 1], 128)]),
            [0, 0, 1, 1]
        );
    }

    #[test]
    fn ever_new_launches_make_a_limited_number_of_shapes() {
        let launches = Vec::from_iter((0..100).map(|number| ([number, number], number as u32)));
        assert_eq!(
            shapes_of(&launches).into_iter().max(),
            Some(MAX_SHAPES_OF_A_GRID - 1)
        );
    }
}
