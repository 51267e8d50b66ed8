//! Which series a result joins. Of the configurations that differ only in tuning axes, the fastest stands for
//! all.

use std::collections::HashMap;

use warpfleet_model::{Axes, AxesKey, Method, Presentation, ResultId, ResultStatus};
use warpfleet_store::results::{RankedResult, UnassignedResult};

/// What the configurations that compete with each other have in common.
#[derive(PartialEq, Eq, Hash)]
struct Family {
    benchmark: String,
    series_axes: AxesKey,
    method: Method,
    target_position: u32,
}

/// The fastest configuration of each family in one run.
pub struct TuningWinners {
    /// Only the benchmarks that have tuning axes, by name.
    benchmarks: HashMap<String, Presentation>,
    winners: HashMap<Family, ResultId>,
}

/// A result's place in the history.
#[derive(Debug, PartialEq)]
pub struct Placement {
    /// The axes of the series that the result belongs to.
    pub axes: Axes,
    /// The values of the result's tuning axes, if it is the fastest of its family.
    pub best: Option<Axes>,
    /// Whether the result becomes a point of that series.
    pub is_point: bool,
}

impl TuningWinners {
    pub fn new(benchmarks: Vec<Presentation>) -> Self {
        let tuned = benchmarks
            .into_iter()
            .filter(|benchmark| !benchmark.tuning.is_empty());
        Self {
            benchmarks: tuned
                .map(|benchmark| (benchmark.name.clone(), benchmark))
                .collect(),
            winners: HashMap::new(),
        }
    }

    pub fn has_tuning_axes(&self) -> bool {
        !self.benchmarks.is_empty()
    }

    /// Makes the result its family's winner. The caller passes the results from the slowest to the fastest.
    pub fn replace_with(&mut self, result: RankedResult) {
        if let Some(benchmark) = self.benchmarks.get(&result.benchmark) {
            let family = Family {
                series_axes: benchmark.series_key(&result.axes),
                benchmark: result.benchmark,
                method: result.method,
                target_position: result.target_position,
            };
            self.winners.insert(family, result.id);
        }
    }

    /// Returns `None` if the result has no place in any series.
    pub fn place(&self, result: &UnassignedResult) -> Option<Placement> {
        let is_ok = result.status == ResultStatus::Ok;
        let benchmark = self.benchmarks.get(&result.benchmark);
        // A failed configuration gets a series of its own, so that it raises an alert even if other
        // configurations run.
        let Some(benchmark) = benchmark.filter(|_| result.status != ResultStatus::Failed) else {
            return Some(Placement {
                axes: result.axes.clone(),
                best: None,
                is_point: is_ok,
            });
        };

        let series_axes = benchmark.series_axes(&result.axes);
        let winner = self.winners.get(&Family {
            benchmark: result.benchmark.clone(),
            series_axes: series_axes.key(),
            method: result.method.clone(),
            target_position: result.target_position,
        });
        if winner.is_some() && !is_ok {
            // A configuration that its target cannot run is no loss, as long as another one runs.
            return None;
        }
        let is_winner = is_ok && winner.is_none_or(|&winner| winner == result.id);
        let tuning_values = benchmark.tuning_values(&result.axes);
        Some(Placement {
            axes: series_axes,
            best: (is_winner && !tuning_values.is_empty()).then_some(tuning_values),
            is_point: is_winner,
        })
    }
}
