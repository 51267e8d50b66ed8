//! Sorts a matrix's cells into the scheduler's queues, each with the features that its agents need.

use std::collections::{BTreeMap, BTreeSet};

use warpfleet_matrix::{Cell, Cells, Error, SubmittedMatrix};
use warpfleet_proto::{PROGRAM_FEATURE, features_of};
use warpfleet_store::runs::Features;

use super::scheduler::Queue;

/// Programs queue apart from kernels, so that kernels need not wait for an agent that allows programs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellKind {
    Kernel,
    Program,
}

impl CellKind {
    pub fn of(cells: &Cells, number: u32) -> Self {
        if cells.is_program(number) {
            Self::Program
        } else {
            Self::Kernel
        }
    }

    /// Those of a target's features that cells of this kind need.
    pub fn features_among(self, features: &Features) -> Features {
        let is_program = self == Self::Program;
        let own = features
            .iter()
            .filter(|&feature| (feature == PROGRAM_FEATURE) == is_program);
        own.cloned().collect()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    /// An index into the run's targets.
    pub target: usize,
    pub kind: CellKind,
}

/// For each of the matrix's targets, what its launches ask of an agent.
///
/// This makes the launch of every cell, and so finds any fault in the matrix.
pub fn features_by_target(
    matrix: &SubmittedMatrix,
    cells: &[Cell],
) -> Result<Vec<Features>, Error> {
    let mut features = vec![BTreeSet::new(); matrix.cells.targets.len()];
    for cell in cells {
        if let Ok(launch) = matrix.resolve(cell.number)?.launch {
            features[cell.target].extend(features_of(&launch));
        }
    }
    let owned = features
        .into_iter()
        .map(|features| features.into_iter().map(String::from).collect());
    Ok(owned.collect())
}

pub fn make_queues(
    matrix: &SubmittedMatrix,
    cells: &[Cell],
    features_by_target: &[Features],
) -> Vec<Queue> {
    let mut numbers = BTreeMap::<QueueKey, BTreeSet<u32>>::new();
    for cell in cells {
        let key = QueueKey {
            target: cell.target,
            kind: CellKind::of(&matrix.cells, cell.number),
        };
        numbers.entry(key).or_default().insert(cell.number);
    }

    let mut queues = Vec::new();
    for (key, cells) in numbers {
        let features = features_by_target.get(key.target);
        queues.push(Queue {
            target: matrix.cells.targets[key.target].key(),
            features: features
                .map(|all| key.kind.features_among(all))
                .unwrap_or_default(),
            cells,
        });
    }
    queues
}
