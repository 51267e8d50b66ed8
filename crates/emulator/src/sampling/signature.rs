//! Condenses a block's record into the few counts by which blocks are compared.

use strum::{EnumCount, VariantArray};

use crate::meter::{BlockRecord, Event};

#[derive(Clone, Copy, EnumCount, VariantArray)]
pub enum Metric {
    Operations,
    GlobalRequests,
    GlobalTransactions,
    SharedWavefronts,
}

/// A value for each metric. One block can stand in for another if their signatures agree.
#[derive(Clone, Copy)]
pub struct Signature {
    values: [f64; Metric::COUNT],
}

impl Signature {
    pub fn from_fn(value_of: impl Fn(Metric) -> f64) -> Self {
        Self {
            values: std::array::from_fn(|index| value_of(Metric::VARIANTS[index])),
        }
    }

    pub fn of(record: &BlockRecord) -> Self {
        Self::from_fn(|metric| match metric {
            Metric::Operations => record.executions.iter().map(|&count| count as f64).sum(),
            Metric::GlobalRequests => record.total(&[
                Event::GlobalLoadRequests,
                Event::GlobalStoreRequests,
                Event::AtomicRequests,
            ]),
            Metric::GlobalTransactions => record.total(&[
                Event::GlobalLoadTransactions,
                Event::GlobalStoreTransactions,
            ]),
            Metric::SharedWavefronts => {
                record.total(&[Event::SharedLoadWavefronts, Event::SharedStoreWavefronts])
            }
        })
    }

    pub fn get(&self, metric: Metric) -> f64 {
        self.values[metric as usize]
    }
}
