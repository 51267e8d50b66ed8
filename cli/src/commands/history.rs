//! The commands about series: `changes` and `history`. What they fetch waits in a spool until it is printed.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::io;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use warpfleet_model::EMULATED_PREFIX;
use warpfleet_proto::{required, v1};
use warpfleet_results::stream::Visit;

use crate::arguments::{Global, SeriesFilter};
use crate::connection::{History, patiently};
use crate::failure::Failure;
use crate::output::{Format, StreamedListing};
use crate::spool::{Place, Spool};

const NO_SERIES: &str =
    "No series match. Scheduled runs, runs with --track and `warpfleet import` feed them.";
const CHANGE_COLUMNS: &[&str] = &[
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
const POINT_COLUMNS: &[&str] = &[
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

fn series_request(
    SeriesFilter {
        benchmarks,
        targets,
        axes,
        project,
    }: SeriesFilter,
) -> v1::ListSeriesRequest {
    v1::ListSeriesRequest {
        project,
        benchmarks,
        targets,
        axes,
        only_with_changes: false,
        first_series: 0,
    }
}

async fn list_series(
    client: &mut History,
    request: &v1::ListSeriesRequest,
) -> Result<v1::ListSeriesResponse, Failure> {
    Ok(
        patiently(async || client.list_series(request.clone()).await)
            .await?
            .into_inner(),
    )
}

/// The fields with which every record of the series starts.
fn identity(series: &v1::Series) -> Map<String, Value> {
    let fields = [
        ("project", json!(series.project)),
        ("benchmark", json!(series.benchmark)),
        (
            "axes",
            serde_json::from_str(&series.axes_json).unwrap_or_default(),
        ),
        ("target", json!(series.target)),
        (
            "emulated",
            json!(series.target.starts_with(EMULATED_PREFIX)),
        ),
        ("method", json!(series.method)),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

fn set_fields<const N: usize>(record: &mut Value, fields: [(&str, Value); N]) {
    for (name, value) in fields {
        match record.get_mut(name) {
            Some(field) => *field = value,
            None => record[name] = value,
        }
    }
}

/// Without a fraction of a second that is zero.
fn instant(text: &str) -> Value {
    text.replace(".000Z", "Z").into()
}

fn relative(change: &v1::Change) -> f64 {
    change.after_ns / change.before_ns - 1.0
}

/// `method` is left out where it tells no series apart.
fn columns<'a>(methods: &HashSet<String>, all: &[&'a str]) -> Vec<&'a str> {
    all.iter()
        .copied()
        .filter(|&column| column != "method" || methods.len() > 1)
        .collect()
}

fn change_record(series: &v1::Series, change: &v1::Change) -> Value {
    let mut record = Value::Object(identity(series));
    let fields = [
        ("at", instant(&change.at)),
        ("before_ns", json!(change.before_ns)),
        ("after_ns", json!(change.after_ns)),
        ("change", json!(relative(change))),
        ("drift", json!(change.drift)),
        ("commit_before", json!(change.commit_before)),
        ("commit_after", json!(change.commit_after)),
    ];
    set_fields(&mut record, fields);
    record
}

pub async fn changes(global: &Global, filter: SeriesFilter) -> Result<(), Failure> {
    let mut client = global.history().await?;
    let any_series = series_request(filter);
    // Each change is spooled with its series, so that only its date and its place have to be sorted.
    let mut spool = Spool::new();
    let mut places = Vec::new();
    let mut methods = HashSet::new();
    let mut next_series = Some(0);
    while let Some(first_series) = next_series {
        let request = v1::ListSeriesRequest {
            only_with_changes: true,
            first_series,
            ..any_series.clone()
        };
        let page = list_series(&mut client, &request).await?;
        for mut series in page.series {
            for change in std::mem::take(&mut series.changes) {
                let at: Timestamp = required(change.at.parse().ok(), "change's date")?;
                series.changes = vec![change];
                places.push((at, spool.push(&series)?));
            }
            methods.insert(series.method);
        }
        next_series = page.next_series.filter(|&next| next > first_series);
    }
    places.sort_by_key(|&(at, _)| Reverse(at));

    let has_series = !places.is_empty()
        || !list_series(&mut client, &any_series)
            .await?
            .series
            .is_empty();
    let listing = StreamedListing {
        name: "changes",
        columns: &columns(&methods, CHANGE_COLUMNS),
        records: &|visit| {
            places.iter().try_for_each(|&(_, place)| {
                let series = spool.get(place)?;
                series
                    .changes
                    .iter()
                    .try_for_each(|change| visit(&change_record(&series, change)))
            })
        },
        if_empty: if has_series { "No changes." } else { NO_SERIES },
    };
    Ok(listing.print(global.format)?)
}

pub async fn history(global: &Global, filter: SeriesFilter) -> Result<(), Failure> {
    let mut client = global.history().await?;
    let mut request = v1::ListHistoryRequest {
        filter: Some(series_request(filter)),
        cursor: None,
    };
    let mut spool = Spool::new();
    let mut pages = Vec::new();
    let mut methods = HashSet::new();
    loop {
        let page = patiently(async || client.list_history(request.clone()).await)
            .await?
            .into_inner();
        pages.push(spool.push(&page)?);
        for part in page.parts {
            methods.insert(required(part.series, "series")?.method);
        }
        if page.next.is_none() || page.next == request.cursor {
            break;
        }
        request.cursor = page.next;
    }
    let listing = StreamedListing {
        name: "history",
        columns: &columns(&methods, POINT_COLUMNS),
        records: &|visit| visit_points(&spool, &pages, global.format, visit),
        if_empty: NO_SERIES,
    };
    Ok(listing.print(global.format)?)
}

fn visit_points(
    spool: &Spool<v1::ListHistoryResponse>,
    pages: &[Place],
    format: Format,
    visit: Visit<'_>,
) -> io::Result<()> {
    let mut last_series = None;
    // The changes of that series which no point has shown yet.
    let mut changes = VecDeque::new();
    for &page in pages {
        for part in spool.get(page)?.parts {
            let series = part.series.unwrap_or_default();
            if last_series.replace(series.id) != Some(series.id) {
                changes.clear();
            }
            // One record is filled in again and again, which saves most of the allocations.
            let mut record = Value::Object(identity(&series));
            changes.extend(series.changes);
            for point in part.points {
                let change = changes.pop_front_if(|change| change.at <= point.at);
                set_fields(&mut record, point_fields(&point, change.as_ref()));
                if format == Format::Csv {
                    visit_with_label_columns(&mut record, point, visit)?;
                } else {
                    set_fields(&mut record, [("labels", Value::from_iter(point.labels))]);
                    visit(&record)?;
                }
            }
        }
    }
    Ok(())
}

fn point_fields(point: &v1::Point, change: Option<&v1::Change>) -> [(&'static str, Value); 9] {
    [
        ("time", instant(&point.at)),
        ("time_ns", json!(point.time_ns)),
        ("change", json!(change.map(relative))),
        ("commit", json!(point.commit)),
        ("source", json!(point.source)),
        ("run", json!(point.run)),
        ("disturbed", json!(point.disturbed)),
        ("card_alert", json!(point.card_alert)),
        (
            "best",
            serde_json::from_str(&point.best_json).unwrap_or_default(),
        ),
    ]
}

/// Each label is a field of its own, as `import` reads it. The labels are removed again afterwards.
fn visit_with_label_columns(
    record: &mut Value,
    point: v1::Point,
    visit: Visit<'_>,
) -> io::Result<()> {
    let mut added = Vec::new();
    for (name, value) in point.labels {
        if record.get(&name).is_none() {
            record[&name] = value.into();
            added.push(name);
        }
    }
    visit(record)?;
    if let Value::Object(fields) = record {
        added
            .iter()
            .rev()
            .for_each(|name| _ = fields.shift_remove(name));
    }
    Ok(())
}
