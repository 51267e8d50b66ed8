//! A run's results in memory, and the figures that follow from them.

use std::collections::HashMap;

use serde_json::{Map, Value};
use warpfleet_launch::Target;
use warpfleet_matrix::{Metric, MetricSource};
use warpfleet_proto::{Malformed, required, v1};

pub struct Results {
    pub run: v1::Run,
    pub targets: Vec<Target>,
    pub benchmarks: Vec<v1::Presentation>,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    /// Its target is in range, and its axes and its outcome are below.
    pub result: v1::CellResult,
    pub axes: Map<String, Value>,
    pub outcome: v1::Outcome,
    slowdown: Option<f64>,
}

impl Results {
    pub fn new(status: v1::GetRunResponse) -> Result<Self, Malformed> {
        let targets = status.targets.into_iter().map(Target::try_from).collect::<Result<_, _>>()?;
        Ok(Self { run: required(status.run, "run")?, targets, benchmarks: status.benchmarks, cells: Vec::new() })
    }

    pub fn push(&mut self, mut result: v1::CellResult) -> Result<(), Malformed> {
        required(self.targets.get(result.target as usize), "result's target")?;
        let axes = required(serde_json::from_str(&std::mem::take(&mut result.axes_json)).ok(), "result's axes")?;
        let outcome = required(result.outcome.take(), "outcome")?;
        self.cells.push(Cell { result, axes, outcome, slowdown: None });
        Ok(())
    }

    pub fn summary(&self) -> String {
        let v1::Run { id, name, state, cells, ok, skipped, failed, .. } = &self.run;
        let cells = warpfleet_matrix::number::counted(*cells as usize, "cell");
        format!("Run {id} ({name}), {state}: {ok} ok, {skipped} skipped and {failed} failed of {cells}.")
    }

    /// Once all cells are in.
    /// Whether it measured a cell more than once, as a confirmation does, perhaps in two revisions.
    pub fn has_repeats(&self) -> bool {
        let mut seen = std::collections::HashSet::new();
        !self.cells.iter().all(|cell| seen.insert((&cell.result.benchmark, &cell.axes, cell.result.target)))
    }

    pub fn find_slowdowns(&mut self) {
        let across: HashMap<_, _> =
            self.benchmarks.iter().map(|benchmark| (&benchmark.name, &benchmark.slowdown_across)).collect();
        let peers = |cell: &Cell| {
            let is_free = |axis: &String| across.get(&cell.result.benchmark).is_some_and(|axes| axes.contains(axis));
            let fixed: Vec<_> =
                cell.axes.iter().filter(|(axis, _)| !is_free(axis)).map(|(_, value)| value.clone()).collect();
            (cell.result.benchmark.clone(), cell.result.target, fixed)
        };
        let mut best = HashMap::new();
        for (cell, time_ns) in self.cells.iter().filter_map(|cell| Some((cell, cell.time_ns()?))) {
            best.entry(peers(cell)).and_modify(|best: &mut f64| *best = best.min(time_ns)).or_insert(time_ns);
        }
        for cell in &mut self.cells {
            cell.slowdown = cell.time_ns().map(|time_ns| time_ns / best[&peers(cell)]);
        }
    }

    pub fn outcome_of(&self, benchmark: &str, axes: &Map<String, Value>, target: &Target) -> Option<&v1::Outcome> {
        let is_it =
            |cell: &&Cell| cell.result.benchmark == benchmark && cell.axes == *axes && self.target_of(cell) == target;
        self.cells.iter().find(is_it).map(|cell| &cell.outcome)
    }

    pub fn target_of(&self, cell: &Cell) -> &Target {
        &self.targets[cell.result.target as usize]
    }

    /// `None` where the cell lacks what the metric needs.
    pub fn figure(&self, cell: &Cell, metric: Metric) -> Option<f64> {
        let (measurement, device) = (cell.outcome.measurement()?, &self.target_of(cell).device);
        let (time_ns, v1::CellResult { bytes, operations, .. }) = (measurement.time_ns, &cell.result);
        let counter = |name: &str| measurement.counters.get(name).map(|&count| count as f64);
        // A conflict replays its instruction, and profilers count each replay as issued.
        let issued = || Some(counter("instructions")? + counter("shared_bank_conflicts")?);
        let figure = match (metric.source, metric.name) {
            (MetricSource::Counter, name) => counter(name)?,
            (MetricSource::Resource, name) => *measurement.resources.get(name)?,
            (_, "time") => time_ns,
            (_, "slowdown") => cell.slowdown?,
            (_, "gb_per_s") => (*bytes)? / time_ns,
            (_, "percent_of_peak_bandwidth") => 100.0 * (*bytes)? / time_ns / device.peak_gb_per_s,
            (_, "giga_operations_per_s") => (*operations)? / time_ns,
            (_, "ns_per_operation") => time_ns / (*operations)?,
            (_, "results_per_clock_and_sm") => {
                let counted_mhz = measurement.environment.get("sm_clock_mhz").and_then(|clock| clock.parse().ok());
                let clocks = time_ns * counted_mhz.unwrap_or(f64::from(device.clock_mhz)) / 1e3;
                (*operations)? / clocks / f64::from(device.sm_count)
            }
            (_, "instructions_issued") => issued()?,
            (_, "conflicts_per_shared_instruction_percent") => {
                100.0 * counter("shared_bank_conflicts")?
                    / (counter("shared_load_requests")? + counter("shared_store_requests")?)
            }
            (_, "replay_percent") => 100.0 * counter("shared_bank_conflicts")? / issued()?,
            _ => return None,
        };
        figure.is_finite().then_some(figure)
    }
}

impl Cell {
    pub fn time_ns(&self) -> Option<f64> {
        self.outcome.measurement().map(|measurement| measurement.time_ns)
    }

    pub fn sampling(&self) -> Option<&v1::Sampling> {
        self.outcome.measurement()?.sampling.as_ref()
    }
}
