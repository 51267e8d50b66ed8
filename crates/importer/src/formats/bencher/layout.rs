//! The shapes of Bencher's JSON: a report, the answer to a perf query, and what they both hold.

use serde::Deserialize;

use crate::json::Entries;

#[derive(Deserialize)]
#[serde(expecting = "a report")]
pub(super) struct Report {
    pub branch: Branch,
    pub testbed: Named,
    pub start_time: String,
    /// It has a list of results for each iteration. A list of reports has it only on request.
    pub results: Option<Vec<Vec<ReportResult>>>,
}

#[derive(Deserialize)]
pub(super) struct ReportResult {
    pub benchmark: Named,
    pub measures: Vec<ReportMeasure>,
}

#[derive(Deserialize)]
pub(super) struct ReportMeasure {
    pub measure: Measure,
    pub metric: Metric,
}

#[derive(Deserialize)]
pub(super) struct Perf<'a> {
    #[serde(borrow)]
    pub results: Entries<'a>,
}

/// The history of one measure of one benchmark.
#[derive(Deserialize)]
#[serde(expecting = "a result")]
pub(super) struct PerfResult {
    pub branch: Branch,
    pub testbed: Named,
    pub benchmark: Named,
    pub measure: Measure,
    pub metrics: Vec<PerfMetric>,
}

#[derive(Deserialize)]
pub(super) struct PerfMetric {
    pub start_time: String,
    pub version: Option<Version>,
    pub metric: Metric,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct Branch {
    pub name: String,
    pub head: Option<Head>,
}

#[derive(Deserialize)]
pub(super) struct Head {
    pub version: Option<Version>,
}

#[derive(Deserialize)]
pub(super) struct Version {
    pub hash: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Measure {
    pub slug: String,
    pub units: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a metric")]
pub(super) struct Metric {
    /// NaN has become null.
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<f64>,
}
