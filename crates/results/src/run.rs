//! A run's results in memory, and the figures that follow from them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Map, Value};
use warpfleet_analysis::{noise_between_runs, noise_of_programs};
use warpfleet_matrix::{Lineage, Metric, MetricSource, axes_key};
use warpfleet_model::{Cache, Target};
use warpfleet_proto::{Malformed, required, v1};

use crate::{Outcome, Pool};

pub struct Results {
    pub run: v1::Run,
    pub targets: Vec<Target>,
    pub benchmarks: Vec<v1::Presentation>,
    pub cells: Vec<Cell>,
}

/// Where a result stands in its run, and what `v1::CellResult` says of it besides its axes and its outcome.
pub struct Origin {
    pub cell: u32,
    pub row: u32,
    /// A valid index into the run's targets.
    pub target: u32,
    pub benchmark: String,
    pub method: String,
    pub bytes: Option<f64>,
    pub operations: Option<f64>,
    pub agent: String,
    pub ended_at: String,
}

pub struct Cell {
    pub result: Origin,
    pub axes: Arc<Map<String, Value>>,
    pub outcome: Outcome,
    slowdown: Option<f64>,
    /// The values of its tuning axes, if none that differs in those alone is faster on its target.
    pub best: Option<Box<Map<String, Value>>>,
}

/// What the cells have in common among which a slowdown is taken.
#[derive(PartialEq, Eq, Hash)]
struct Peers<'a> {
    benchmark: &'a str,
    target: u32,
    fixed_values: Vec<&'a Value>,
}

impl<'a> Peers<'a> {
    /// `across` has each benchmark's free axes.
    fn of(cell: &'a Cell, across: &HashMap<&String, &Vec<String>>) -> Self {
        let free = across.get(&cell.result.benchmark);
        let fixed = cell
            .axes
            .iter()
            .filter(|(axis, _)| !free.is_some_and(|free| free.contains(axis)));
        let fixed_values = fixed.map(|(_, value)| value).collect();
        Self {
            benchmark: &cell.result.benchmark,
            target: cell.result.target,
            fixed_values,
        }
    }
}

pub fn lineage(benchmark: &v1::Presentation) -> Lineage {
    let earlier_axes = serde_json::from_str(&benchmark.earlier_axes_json).unwrap_or_default();
    Lineage {
        earlier_axes,
        tuning: benchmark.tuning.clone(),
    }
}

impl Results {
    pub fn new(status: v1::GetRunResponse) -> Result<Self, Malformed> {
        let targets = status
            .targets
            .into_iter()
            .map(Target::try_from)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            run: required(status.run, "run")?,
            targets,
            benchmarks: status.benchmarks,
            cells: Vec::new(),
        })
    }

    pub fn push(&mut self, result: v1::CellResult, pool: &mut Pool) -> Result<(), Malformed> {
        let v1::CellResult {
            cell,
            row,
            target,
            benchmark,
            method,
            bytes,
            operations,
            agent,
            ended_at,
            ..
        } = result;
        required(self.targets.get(target as usize), "result's target")?;
        self.cells.push(Cell {
            result: Origin {
                cell,
                row,
                target,
                benchmark,
                method,
                bytes,
                operations,
                agent,
                ended_at,
            },
            axes: required(pool.axes(result.axes_json), "result's axes")?,
            outcome: Outcome::new(required(result.outcome, "outcome")?, pool)?,
            slowdown: None,
            best: None,
        });
        Ok(())
    }

    pub fn summary(&self) -> String {
        let v1::Run {
            id,
            name,
            state,
            cells,
            ok,
            skipped,
            failed,
            ..
        } = &self.run;
        let cells = warpfleet_matrix::number::counted(*cells as usize, "cell");
        format!(
            "Run {id} ({name}), {state}: {ok} ok, {skipped} skipped and {failed} failed of {cells}."
        )
    }

    /// Whether it measured a cell more than once, as a confirmation does, perhaps in two revisions.
    pub fn has_repeats(&self) -> bool {
        let mut seen = std::collections::HashSet::new();
        !self
            .cells
            .iter()
            .all(|cell| seen.insert((&cell.result.benchmark, &cell.axes, cell.result.target)))
    }

    /// Once all cells are in: works out what depends on several of them.
    pub fn complete(&mut self) {
        // Those that programs' rows bring are stored as they arrive.
        let order = IndexSet::<_>::from_iter(self.cells.iter().map(|cell| &cell.result.benchmark));
        self.benchmarks
            .sort_by_key(|benchmark| order.get_index_of(&benchmark.name));
        self.find_slowdowns();
        self.find_best();
    }

    /// By benchmark.
    pub fn lineages(&self) -> HashMap<String, Lineage> {
        self.benchmarks
            .iter()
            .map(|benchmark| (benchmark.name.clone(), lineage(benchmark)))
            .collect()
    }

    fn find_best(&mut self) {
        let (mut lineages, mut fastest) = (self.lineages(), HashMap::<_, (f64, _, _)>::new());
        lineages.retain(|_, lineage| !lineage.tuning.is_empty());
        for (index, cell) in self.cells.iter().enumerate() {
            let Some((lineage, time_ns)) = lineages.get(&cell.result.benchmark).zip(cell.time_ns())
            else {
                continue;
            };
            let [kept, tuned] = lineage.split(&cell.axes);
            let key = (
                cell.result.benchmark.clone(),
                axes_key(&kept),
                cell.result.target,
                cell.result.method.clone(),
            );
            if !tuned.is_empty()
                && fastest
                    .get(&key)
                    .is_none_or(|&(least_ns, ..)| time_ns < least_ns)
            {
                fastest.insert(key, (time_ns, index, tuned));
            }
        }
        fastest
            .into_values()
            .for_each(|(_, index, tuned)| self.cells[index].best = Some(tuned.into()));
    }

    /// The relative deviation of the cell's time from one run to the next.
    pub fn noise_of(&self, cell: &Cell) -> f64 {
        let (target, Some(time_ns)) = (self.target_of(cell), cell.time_ns()) else {
            return 0.0;
        };
        match cell
            .sampling()
            .map_or(0.0, |sampling| sampling.interval_ns / 2.0 / time_ns)
        {
            _ if target.is_emulated() => 0.0,
            _ if target.is_host() || cell.result.method.parse::<Cache>().is_err() => {
                noise_of_programs(time_ns, target.is_host())
            }
            own => noise_between_runs(time_ns).hypot(own),
        }
    }

    fn find_slowdowns(&mut self) {
        let across: HashMap<_, _> = self
            .benchmarks
            .iter()
            .map(|benchmark| (&benchmark.name, &benchmark.slowdown_across))
            .collect();
        let mut fastest_ns = HashMap::new();
        for (cell, time_ns) in self
            .cells
            .iter()
            .filter_map(|cell| Some((cell, cell.time_ns()?)))
        {
            let least_ns = fastest_ns
                .entry(Peers::of(cell, &across))
                .or_insert(time_ns);
            *least_ns = time_ns.min(*least_ns);
        }
        let slowdowns = self
            .cells
            .iter()
            .map(|cell| Some(cell.time_ns()? / fastest_ns[&Peers::of(cell, &across)]));
        let slowdowns = Vec::from_iter(slowdowns);
        for (cell, slowdown) in self.cells.iter_mut().zip(slowdowns) {
            cell.slowdown = slowdown;
        }
    }

    pub fn outcome_of(
        &self,
        benchmark: &str,
        axes: &Map<String, Value>,
        target: &Target,
    ) -> Option<&Outcome> {
        let is_it = |cell: &&Cell| {
            cell.result.benchmark == benchmark
                && *cell.axes == *axes
                && self.target_of(cell) == target
        };
        self.cells.iter().find(is_it).map(|cell| &cell.outcome)
    }

    pub fn target_of(&self, cell: &Cell) -> &Target {
        &self.targets[cell.result.target as usize]
    }

    /// `None` where the cell lacks what the metric needs.
    pub fn figure(&self, cell: &Cell, metric: Metric) -> Option<f64> {
        let (measurement, device) = (cell.outcome.measurement()?, &self.target_of(cell).device);
        let time_ns = measurement.time_ns;
        let Origin {
            bytes, operations, ..
        } = &cell.result;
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
                let counted_mhz = measurement
                    .environment
                    .get("sm_clock_mhz")
                    .and_then(|clock| clock.parse().ok());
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
        self.outcome
            .measurement()
            .map(|measurement| measurement.time_ns)
    }

    pub fn sampling(&self) -> Option<&v1::Sampling> {
        self.outcome.measurement()?.sampling.as_ref()
    }
}
