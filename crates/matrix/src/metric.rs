//! The figures that a table can show for a cell.

use std::collections::BTreeMap;

use crate::error::not_among;
use crate::number::count;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    pub name: &'static str,
    pub title: &'static str,
    pub source: MetricSource,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricSource {
    /// The time, or a figure worked out from it or from counters.
    Derived,
    Counter,
    Resource,
}

const fn derived(name: &'static str, title: &'static str) -> Metric {
    Metric {
        name,
        title,
        source: MetricSource::Derived,
    }
}

const fn counter(name: &'static str, title: &'static str) -> Metric {
    Metric {
        name,
        title,
        source: MetricSource::Counter,
    }
}

const fn resource(name: &'static str, title: &'static str) -> Metric {
    Metric {
        name,
        title,
        source: MetricSource::Resource,
    }
}

pub const METRICS: &[Metric] = &[
    Metric::TIME,
    derived("slowdown", "slowdown against the best"),
    derived("gb_per_s", "GB/s"),
    derived("percent_of_peak_bandwidth", "% of peak bandwidth"),
    derived("giga_operations_per_s", "G operations/s"),
    derived("results_per_clock_and_sm", "results per clock and SM"),
    derived("ns_per_operation", "ns per operation"),
    derived("instructions_issued", "instructions issued, with replays"),
    derived(
        "conflicts_per_shared_instruction_percent",
        "conflicts per shared instruction, %",
    ),
    derived("replay_percent", "replays among instructions issued, %"),
    counter("instructions", "warp instructions"),
    counter("global_load_requests", "global load requests"),
    counter("global_store_requests", "global store requests"),
    counter("global_load_transactions", "global load transactions"),
    counter("global_store_transactions", "global store transactions"),
    counter("shared_load_requests", "shared load requests"),
    counter("shared_store_requests", "shared store requests"),
    counter("shared_load_wavefronts", "shared load wavefronts"),
    counter("shared_store_wavefronts", "shared store wavefronts"),
    counter("shared_bank_conflicts", "bank conflicts"),
    counter("local_load_requests", "local load requests"),
    counter("local_store_requests", "local store requests"),
    counter("constant_load_requests", "constant load requests"),
    counter("shuffle_requests", "shuffle requests"),
    counter("atomic_requests", "atomic requests"),
    counter("dram_read_bytes", "bytes read from DRAM"),
    counter("dram_write_bytes", "bytes written to DRAM"),
    resource("registers", "registers per thread"),
    resource("shared_bytes", "shared bytes per block"),
    resource("local_bytes", "local bytes per thread"),
    resource("spilled_bytes", "spilled bytes per thread"),
    resource("occupancy", "occupancy"),
    resource("blocks_per_sm", "resident blocks per SM"),
    resource("blocks_per_cluster", "blocks launched per cluster of SMs"),
];

impl Metric {
    pub const TIME: Self = derived("time", "time");

    pub fn named(name: &str) -> Result<Self, String> {
        let found = METRICS
            .iter()
            .find(|metric| crate::document::is_same_key(metric.name, name.trim()));
        found
            .copied()
            .ok_or_else(|| not_among("metric", name, METRICS.iter().map(|metric| metric.name)))
    }
}

/// A counter or a resource that differs between two results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moved {
    pub metric: Metric,
    pub before: f64,
    pub after: f64,
}

impl std::fmt::Display for Moved {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{} {} → {}",
            self.metric.title,
            count(self.before),
            count(self.after)
        )
    }
}

/// Resources that differ at all and counters that differ by 1%, from the largest factor down.
pub fn moved_metrics(
    counters: [&BTreeMap<String, u64>; 2],
    resources: [&BTreeMap<String, f64>; 2],
) -> Vec<Moved> {
    let factor = |moved: &Moved| moved.before.max(moved.after) / moved.before.min(moved.after);
    let compare = |&metric: &Metric| {
        let (values, least_factor) = match metric.source {
            MetricSource::Counter => (
                counters.map(|side| side.get(metric.name).map(|&count| count as f64)),
                1.01,
            ),
            MetricSource::Resource => (resources.map(|side| side.get(metric.name).copied()), 1.0),
            MetricSource::Derived => return None,
        };
        Some(Moved {
            metric,
            before: values[0]?,
            after: values[1]?,
        })
        .filter(|moved| factor(moved) > least_factor)
    };
    let mut moved: Vec<_> = METRICS.iter().filter_map(compare).collect();
    moved.sort_by(|a, b| factor(b).total_cmp(&factor(a)));
    moved
}
