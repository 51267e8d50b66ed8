//! Picks the blocks to meter, once the survey has found what each block costs.
//!
//! Blocks of about the same cost form a class. Each class is cut into strata of consecutive blocks, and one
//! block stands for each stratum.

use std::collections::BTreeMap;

use super::Draws;
use super::blocks::{Blocks, start_of_part};
use super::census::BlockCost;
use super::survey::{Group, Survey};
use crate::placement::Placement;

/// Every block is metered if that costs no more work than this.
const CHEAP_GRID_WORK: f64 = 1_500_000.0;
/// A sample aims at this work, or at a quarter of the survey's if that is more.
const SAMPLE_WORK: u64 = 300_000;
const MAX_SAMPLE_WORK: u64 = 8_000_000;
const MAX_STRATA: f64 = 150.0;
/// Where the addresses are not regular, the caches may serve equally costly blocks differently. This many are
/// then metered, unless that costs more than this work. Such long blocks average over many accesses anyway.
const STRATA_IF_IRREGULAR: f64 = 8.0;
const WORK_IF_IRREGULAR: f64 = 2_000_000.0;
/// The costs in a class lie within the first of these factors that gives few enough classes.
const CLASS_WIDTHS: [f64; 4] = [1.03, 1.1, 1.3, 2.0];
const MAX_CLASSES: usize = 300;
const MAX_CLASSES_WORK: u64 = 20_000_000;
/// Of this many blocks drawn from a stratum, the one nearest to its mean cost stands for it.
const CANDIDATES: usize = 8;
/// A block that has to be metered anyway stands for its stratum if it is within this factor of the mean.
const NEAR_THE_MEAN: f64 = 1.02;
/// A block is typical if its cost is within this factor of the median over all work.
const TYPICAL_COST: f64 = 2.0;
/// A block is busy if it has at least this share of the mean work. A grid's last block is often a partial one.
const BUSY_SHARE: f64 = 0.125;
/// The order of the blocks is kept to within one of this many parts of the grid.
const ORDERED_PARTS: u64 = 256;

pub struct Sample {
    /// The blocks to meter, each with the number of blocks that it stands for.
    pub weights: BTreeMap<u64, f64>,
    /// The whole grid in the order of dispatch.
    pub runs: Vec<Run>,
    /// For some metered blocks, how many blocks run at a time while they do. A long block may outlast most others.
    pub running_blocks: BTreeMap<u64, u64>,
}

/// Consecutive blocks for which one metered block stands.
pub struct Run {
    pub metered_block: u64,
    pub blocks: f64,
}

/// The first block that costs about as much as those in which most of the work is done. The grid's very first
/// blocks may be its shortest rows, or its edge.
pub fn block_to_probe(survey: &Survey, placement: &Placement) -> u64 {
    let mut by_work: Vec<&Group> = survey.groups.iter().collect();
    by_work.sort_by_key(|group| group.cost.metering_work);
    let mut work_left = metering_work(&survey.groups) / 2.0;
    let median = by_work.into_iter().find(|&group| {
        work_left -= metering_work([group]);
        work_left <= 0.0
    });
    let Some(median) = median else { return 0 };

    let groups = survey.groups.iter();
    groups
        .filter(|group| group.cost.ratio_to(median.cost) <= TYPICAL_COST)
        .map(|group| group.blocks.index_at(0, survey.grid))
        .filter(|&index| placement.can_probe(index))
        .min()
        .unwrap_or(0)
}

/// Returns `None` if every block should be metered.
pub fn choose(survey: &Survey, placement: &Placement) -> Option<Sample> {
    let all_work = metering_work(&survey.groups);
    if all_work <= CHEAP_GRID_WORK {
        return None;
    }

    let grid = survey.grid;
    let blocks: u64 = survey.groups.iter().map(|group| group.blocks.count).sum();
    let affordable_work = (survey.work / 4).clamp(SAMPLE_WORK, MAX_SAMPLE_WORK);
    let mean_work = all_work / blocks as f64;
    let mut strata_count = (affordable_work as f64 / mean_work).min(MAX_STRATA);
    if !survey.has_regular_addresses {
        strata_count = strata_count.max(STRATA_IF_IRREGULAR.min(WORK_IF_IRREGULAR / mean_work));
    }

    // The model infers a wave's addresses from the probed blocks, and a buffer's extent from the first
    // and the last.
    let mut required: Vec<u64> = placement.probed_blocks().indices().collect();
    required.push(0);
    required.extend(last_busy_block(survey, mean_work, grid));
    required.sort_unstable();
    required.dedup();

    let classes = classes(&survey.groups);
    let mut chooser = Chooser {
        grid,
        blocks,
        weights: required.iter().map(|&index| (index, 0.0)).collect(),
        required,
        has_one_class: classes.len() == 1,
        ordered: BTreeMap::new(),
        operations: BTreeMap::new(),
        draws: Draws::default(),
    };
    for class in classes {
        let share = metering_work(class.iter().copied()) / all_work;
        for stratum in strata(&class, (share * strata_count).round() as u64) {
            chooser.represent(&stratum);
        }
    }

    let running_blocks = chooser.running_blocks(placement.blocks_per_wave);
    let runs = chooser.ordered.into_iter().map(|(place, blocks)| Run {
        metered_block: place.metered_block,
        blocks,
    });
    let weights = chooser.weights;
    ((weights.len() as u64) < blocks).then(|| Sample {
        weights,
        runs: runs.collect(),
        running_blocks,
    })
}

fn metering_work<'a>(groups: impl IntoIterator<Item = &'a Group>) -> f64 {
    groups
        .into_iter()
        .map(|group| group.blocks.count as f64 * group.cost.metering_work as f64)
        .sum()
}

fn last_busy_block(survey: &Survey, mean_work: f64, grid: [u32; 3]) -> Option<u64> {
    let groups = survey.groups.iter();
    groups
        .filter(|group| group.cost.metering_work as f64 >= BUSY_SHARE * mean_work)
        .map(|group| group.blocks.index_at(group.blocks.count - 1, grid))
        .max()
}

fn classes(groups: &[Group]) -> Vec<Vec<&Group>> {
    let mut classes = BTreeMap::new();
    for width in CLASS_WIDTHS {
        let bin_of = |count: u64| (libm::log1p(count as f64) / libm::log(width)) as u32;
        classes.clear();
        for group in groups {
            let bins = [group.cost.operations, group.cost.transactions].map(bin_of);
            classes.entry(bins).or_insert_with(Vec::new).push(group);
        }
        let work: u64 = classes
            .values()
            .map(|class| class[0].cost.metering_work)
            .sum();
        if classes.len() <= MAX_CLASSES && work <= MAX_CLASSES_WORK {
            break;
        }
    }
    classes.into_values().collect()
}

/// Cuts a class into about `count` strata with equally many blocks.
fn strata(class: &[&Group], count: u64) -> Vec<Vec<Group>> {
    let blocks: u64 = class.iter().map(|group| group.blocks.count).sum();
    let count = count.clamp(1, blocks);
    let mut strata = vec![Vec::new()];
    let mut placed = 0;
    for group in class {
        let mut rest = group.blocks;
        while rest.count > 0 {
            let mut room = start_of_part(strata.len() as u64, count, blocks) - placed;
            if room == 0 {
                strata.push(Vec::new());
                room = start_of_part(strata.len() as u64, count, blocks) - placed;
            }
            let taken = rest.count.min(room);
            if let Some(stratum) = strata.last_mut() {
                stratum.push(Group {
                    blocks: rest.part(0, taken),
                    ..**group
                });
            }
            placed += taken;
            rest = rest.part(taken, rest.count - taken);
        }
    }
    strata
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlaceInOrder {
    part_of_grid: u64,
    metered_block: u64,
}

struct Chooser {
    grid: [u32; 3],
    blocks: u64,
    required: Vec<u64>,
    has_one_class: bool,
    weights: BTreeMap<u64, f64>,
    ordered: BTreeMap<PlaceInOrder, f64>,
    /// The mean operations of the blocks that each metered block stands for.
    operations: BTreeMap<u64, u64>,
    draws: Draws,
}

impl Chooser {
    fn represent(&mut self, stratum: &[Group]) {
        let blocks: u64 = stratum.iter().map(|group| group.blocks.count).sum();
        let mean = mean_cost(stratum, blocks);
        let mut metered = self.required.clone();
        metered.retain(|&index| {
            stratum.iter().any(|group| {
                group.cost.ratio_to(mean) <= NEAR_THE_MEAN && self.has_cost_of(group, index)
            })
        });
        if metered.is_empty() {
            metered.push(self.draw_typical_block(stratum, blocks, mean));
        }

        let share = (metered.len() as f64).recip();
        for metered_block in metered {
            *self.weights.entry(metered_block).or_default() += share * blocks as f64;
            self.operations.insert(metered_block, mean.operations);
            for group in stratum {
                self.put_in_order(group.blocks, metered_block, share);
            }
        }
    }

    fn running_blocks(&self, blocks_per_wave: u64) -> BTreeMap<u64, u64> {
        let mut by_length = Vec::from_iter(&self.operations);
        by_length.sort_by_key(|&(_, operations)| operations);

        // A longer block is there for all of a block's life, and a shorter one for a part of it.
        let mut longer_blocks = self.blocks as f64;
        let mut shorter_operations = 0.0;
        let mut running_blocks = BTreeMap::new();
        for (&index, &operations) in by_length {
            let running = longer_blocks + shorter_operations / operations.max(1) as f64;
            running_blocks.insert(index, (running.round() as u64).clamp(1, blocks_per_wave));
            longer_blocks -= self.weights[&index];
            shorter_operations += self.weights[&index] * operations as f64;
        }
        running_blocks
    }

    fn has_cost_of(&self, group: &Group, index: u64) -> bool {
        match group.drawn_block {
            Some(drawn) => drawn == index,
            None => group.blocks.contains(index, self.grid),
        }
    }

    fn draw_typical_block(&mut self, stratum: &[Group], blocks: u64, mean: BlockCost) -> u64 {
        let mut typical_block = 0;
        let mut least_ratio = f64::INFINITY;
        for _ in 0..CANDIDATES {
            let mut offset = self.draws.below(blocks);
            for group in stratum {
                if offset >= group.blocks.count {
                    offset -= group.blocks.count;
                    continue;
                }
                if group.cost.ratio_to(mean) < least_ratio {
                    least_ratio = group.cost.ratio_to(mean);
                    let drawn = group.blocks.index_at(offset, self.grid);
                    typical_block = group.drawn_block.unwrap_or(drawn);
                }
                break;
            }
        }
        typical_block
    }

    fn put_in_order(&mut self, blocks: Blocks, metered_block: u64, share: f64) {
        // The blocks of a box may lie all over the grid, between those of other classes.
        let first = blocks.index_at(0, self.grid);
        let last = blocks.index_at(blocks.count - 1, self.grid);
        let mut part_count = 1;
        if !self.has_one_class {
            part_count += self.part_of_grid(last) - self.part_of_grid(first);
        }
        for part in blocks.parts(part_count) {
            let place = PlaceInOrder {
                part_of_grid: self.part_of_grid(part.index_at(part.count / 2, self.grid)),
                metered_block,
            };
            *self.ordered.entry(place).or_default() += share * part.count as f64;
        }
    }

    fn part_of_grid(&self, index: u64) -> u64 {
        start_of_part(index, self.blocks, ORDERED_PARTS)
    }
}

fn mean_cost(stratum: &[Group], blocks: u64) -> BlockCost {
    let mut operations = 0.0;
    let mut transactions = 0.0;
    for group in stratum {
        let share = group.blocks.count as f64 / blocks as f64;
        operations += share * group.cost.operations as f64;
        transactions += share * group.cost.transactions as f64;
    }
    BlockCost {
        operations: operations.round() as u64,
        transactions: transactions.round() as u64,
        metering_work: 0,
    }
}
