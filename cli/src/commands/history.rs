//! The commands about series: `changes` and `history`.

use serde_json::{Value, json};
use warpfleet_launch::EMULATED_PREFIX;
use warpfleet_proto::v1;

use crate::arguments::{Global, SeriesFilter};
use crate::connection::{History, patiently};
use crate::failure::Failure;
use crate::output::{Format, Listing};

const NO_SERIES: &str = "No series match. Scheduled runs, runs with --track and `warpfleet import` feed them.";

async fn find_series(
    client: &mut History,
    filter: &SeriesFilter,
    only_with_changes: bool,
) -> Result<Vec<v1::Series>, Failure> {
    let SeriesFilter { benchmarks, targets, axes, project } = filter;
    let (mut series, mut next_series) = (Vec::new(), Some(0));
    while let Some(first_series) = next_series {
        let request = v1::ListSeriesRequest {
            project: project.clone(),
            benchmarks: benchmarks.clone(),
            targets: targets.clone(),
            axes: axes.clone(),
            only_with_changes,
            first_series,
        };
        let page = client.list_series(request).await?.into_inner();
        series.extend(page.series);
        next_series = page.next_series.filter(|&next| next > first_series);
    }
    Ok(series)
}

/// The series' identity, then `fields`.
fn record(series: &v1::Series, fields: Value) -> Value {
    let v1::Series { project, benchmark, axes_json, target, method, .. } = series;
    let mut record = json!({
        "project": project, "benchmark": benchmark, "axes": serde_json::from_str::<Value>(axes_json).unwrap_or_default(),
        "target": target, "emulated": target.starts_with(EMULATED_PREFIX), "method": method,
    });
    fields.as_object().into_iter().flatten().for_each(|(name, value)| record[name] = value.clone());
    record
}

/// Without a fraction of a second that is zero.
fn instant(text: &str) -> String {
    text.replace(".000Z", "Z")
}

/// `method` is left out where it tells no series apart.
fn columns<'a>(series: &[v1::Series], all: &[&'a str]) -> Vec<&'a str> {
    let has_methods = series.iter().any(|other| other.method != series[0].method);
    all.iter().copied().filter(|&column| column != "method" || has_methods).collect()
}

pub async fn changes(global: &Global, filter: SeriesFilter) -> Result<(), Failure> {
    let mut client = global.history().await?;
    let series = find_series(&mut client, &filter, true).await?;
    let mut changes =
        Vec::from_iter(series.iter().flat_map(|series| series.changes.iter().map(move |change| (series, change))));
    changes.sort_by(|(_, a), (_, b)| b.at.cmp(&a.at));
    let records = changes.into_iter().map(|(series, change)| {
        let v1::Change { at, before_ns, after_ns, drift, commit_before, commit_after } = change;
        record(
            series,
            json!({
                "at": instant(at), "before_ns": before_ns, "after_ns": after_ns, "change": after_ns / before_ns - 1.0,
                "drift": drift, "commit_before": commit_before, "commit_after": commit_after,
            }),
        )
    });
    let has_none = series.is_empty() && find_series(&mut client, &filter, false).await?.is_empty();
    let all = [
        "at",
        "project",
        "benchmark",
        "axes",
        "target",
        "method",
        "before_ns",
        "after_ns",
        "change",
        "drift",
        "commit_after",
    ];
    let if_empty = if has_none { NO_SERIES } else { "No changes." };
    Ok(Listing { name: "changes", columns: &columns(&series, &all), records: records.collect(), if_empty }
        .print(global.format)?)
}

pub async fn history(global: &Global, filter: SeriesFilter) -> Result<(), Failure> {
    let mut client = global.history().await?;
    let (all_series, mut records) = (find_series(&mut client, &filter, false).await?, Vec::new());
    for series in &all_series {
        let (mut changes, mut skipped) = (series.changes.iter().peekable(), 0);
        loop {
            let request = v1::ListPointsRequest { series: series.id, skipped };
            let points = patiently(async || client.list_points(request).await).await?.into_inner().points;
            if points.is_empty() {
                break;
            }
            skipped += points.len() as u32;
            for v1::Point { at, time_ns, source, commit, run, disturbed, labels, card_alert, best_json } in points {
                let change =
                    changes.next_if(|change| change.at <= at).map(|change| change.after_ns / change.before_ns - 1.0);
                let mut record = record(
                    series,
                    json!({
                        "time": instant(&at), "time_ns": time_ns, "change": change, "commit": commit, "source": source, "run": run,
                        "disturbed": disturbed, "card_alert": card_alert, "best": serde_json::from_str::<Value>(&best_json).unwrap_or_default(),
                    }),
                );
                match (global.format, record.as_object_mut()) {
                    // As `import` reads them.
                    (Format::Csv, Some(fields)) => {
                        labels.into_iter().for_each(|(name, value)| _ = fields.entry(name).or_insert(value.into()))
                    }
                    _ => record["labels"] = json!(labels),
                }
                records.push(record);
            }
        }
    }
    let all = [
        "project",
        "benchmark",
        "axes",
        "target",
        "method",
        "time",
        "time_ns",
        "best",
        "change",
        "commit",
        "run",
        "disturbed",
    ];
    Ok(Listing { name: "history", columns: &columns(&all_series, &all), records, if_empty: NO_SERIES }
        .print(global.format)?)
}
