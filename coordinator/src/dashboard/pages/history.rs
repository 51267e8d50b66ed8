//! One series over time, with others laid over it.

use std::collections::HashMap;
use std::io;

use jiff::{SignedDuration, Timestamp};
use maud::html;
use rusqlite::Connection;
use serde_json::{Value, json};
use warpfleet_matrix::describe_cell;
use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_proto::v1;
use warpfleet_results::stream::Visit;

use super::{alerts, cell_address};
use crate::dashboard::parts::chart::{Chart, Dot, Line, Mark, Scale, Unit};
use crate::dashboard::parts::frame::{self, Choice};
use crate::dashboard::parts::{alert_card, words};
use crate::dashboard::view::{Page, Problem, View, address};
use crate::store::alert_reports::{self, FEW_CELLS};
use crate::store::browse_series::{self, Entry};
use crate::store::series::{Identity, Series, SeriesId};
use crate::store::{changes, points, time_text};

const RANGES: [(&str, &str); 4] = [
    ("60", "60 days"),
    ("180", "half a year"),
    ("365", "a year"),
    ("all", "all"),
];
/// Of each line. More would fall on the same pixels.
const MOST_POINTS: u32 = 1000;
/// A longer series is laid over as a bare line, since its dots would hide the others.
const MOST_OVERLAID_DOTS: usize = 100;
const MOST_ALERTS: u32 = 10;

fn seconds(at: &str) -> f64 {
    at.parse::<Timestamp>()
        .unwrap_or_default()
        .as_duration()
        .as_secs_f64()
}

fn line(series: &Series, entries: &[Entry], is_relative: bool) -> Line {
    let (target, base) = (
        &series.identity.target,
        entries
            .first()
            .filter(|_| is_relative)
            .map_or(1.0, |first| first.time_ns),
    );
    let dot = |entry: &Entry| {
        let commit = entry
            .commit
            .as_deref()
            .map(|commit| format!(" at {}", short_commit(commit)))
            .unwrap_or_default();
        let doubt = if entry.is_disturbed {
            " (disturbed)"
        } else {
            ""
        };
        Dot {
            x: seconds(&entry.at),
            y: entry.time_ns / base,
            margin: entry.interval_ns.unwrap_or(0.0) / base,
            title: match entry.is_outline {
                true => String::new(),
                false => {
                    format!(
                        "{}{doubt} on {target}, {}{commit}",
                        duration(entry.time_ns),
                        words::time_text(&entry.at)
                    )
                }
            },
            address: entry.result.map(cell_address),
        }
    };
    // A new emulator version is no change in the kernel, so no line leads across it.
    let pieces = entries.chunk_by(|a, b| !series.is_emulated() || a.source == b.source);
    Line {
        target: target.clone(),
        pieces: pieces
            .map(|piece| piece.iter().map(dot).collect())
            .collect(),
    }
}

fn marks(entries: &[Entry], changes: &[v1::Change]) -> Vec<Mark> {
    let (mut marks, mut drivers) = (Vec::new(), HashMap::new());
    for (index, entry) in entries.iter().enumerate() {
        let x = seconds(&entry.at);
        // A card that is new to the series is held against the one before it, if its driver is new too.
        let of_others = |new| {
            entries[..index]
                .iter()
                .rev()
                .find_map(|it| it.driver.as_ref())
                .filter(|_| {
                    entries[..index]
                        .iter()
                        .all(|it| it.driver.as_ref() != Some(new))
                })
        };
        if let Some(new) = &entry.driver
            && let Some(old) = drivers
                .insert(&entry.source, new)
                .or_else(|| of_others(new))
                .filter(|&old| old != new)
        {
            marks.push(Mark {
                x,
                kind: "driver",
                label: new.clone(),
                title: format!("Driver {old} → {new}"),
            });
        }
        if let Some(commit) = entry
            .commit
            .as_deref()
            .filter(|_| index > 0 && entries[index - 1].commit != entry.commit)
        {
            marks.push(Mark {
                x,
                kind: "commit",
                label: String::new(),
                title: format!("Commit {}", short_commit(commit)),
            });
        }
    }
    let shown = changes
        .iter()
        .filter(|change| entries.first().is_some_and(|first| change.at >= first.at));
    marks.extend(shown.map(|change| Mark {
        x: seconds(&change.at),
        kind: "change",
        label: signed_percent(change.after_ns / change.before_ns - 1.0),
        title: format!(
            "{} → {}",
            duration(change.before_ns),
            duration(change.after_ns)
        ),
    }));
    marks
}

/// `cell` is that of the page, and `series` may be the same cell on another target.
fn record(cell: &Identity, series: &Series, entry: &Entry) -> Value {
    json!({
        "at": entry.at,
        "benchmark": cell.benchmark,
        "axes": cell.axes,
        "target": series.identity.target,
        "emulated": series.is_emulated(),
        "time_ns": entry.time_ns,
        "interval_ns": entry.interval_ns,
        "commit": entry.commit,
        "driver": entry.driver,
        "uuid": Some(&entry.source).filter(|_| !series.is_emulated()),
        "disturbed": entry.is_disturbed,
        "run": entry.result.map(|key| key.cell.run),
        "url": entry.result.map(cell_address),
        "run_url": entry.result.map(|key| format!("/runs/{}", key.cell.run)),
        "best": entry.best,
    })
}

/// An export has the whole series, whatever range the chart shows.
fn visit_all(
    connection: &Connection,
    cell: &Identity,
    series: &Series,
    visit: Visit<'_>,
) -> io::Result<()> {
    let visited = browse_series::visit_entries(connection, series.id, "", u32::MAX, |entry| {
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(visit(&record(cell, series, &entry))?)
    });
    visited.map_err(io::Error::other)
}

pub fn page(connection: &Connection, view: &View, id: SeriesId) -> Result<Page, Problem> {
    let missing = || {
        Problem::missing(format!(
            "There is no series {id}. “History” above lists them."
        ))
    };
    let series = browse_series::find(connection, id)?.ok_or_else(missing)?;
    let (identity, twins, changes) = (
        &series.identity,
        browse_series::twins(connection, &series)?,
        changes::of_series(connection, id)?,
    );
    let range = view.choice("days", &RANGES.map(|(value, _)| value))?;
    let (values, scale) = (
        view.choice("values", &["absolute", "relative"])?,
        view.choice("scale", &["linear", "log"])?,
    );
    let overlaid: Vec<_> = view.all("with").collect();
    if let Some(unknown) = overlaid
        .iter()
        .find(|&&target| !twins.iter().any(|twin| twin.identity.target == target))
    {
        return Err(Problem::bad(format!(
            "This cell has no other series on “{unknown}”."
        )));
    }
    let newest = points::latest(connection, id, 1)?
        .pop()
        .and_then(|point| point.at.parse::<Timestamp>().ok());
    let since = newest
        .zip(range.parse::<i64>().ok())
        .and_then(|(newest, days)| {
            newest
                .checked_sub(SignedDuration::from_hours(24 * days))
                .ok()
        });
    let since = since.map(time_text).unwrap_or_default();
    let entries = browse_series::entries(connection, id, &since, MOST_POINTS)?;

    let others = Vec::from_iter(
        twins
            .iter()
            .filter(|twin| overlaid.contains(&twin.identity.target.as_str())),
    );
    let mut lines = vec![line(&series, &entries, values == "relative")];
    for twin in &others {
        let outline = browse_series::outline(connection, twin.id, &since, MOST_POINTS)?;
        let entries = match outline.len() > MOST_OVERLAID_DOTS {
            true => outline,
            false => browse_series::entries(connection, twin.id, &since, MOST_POINTS)?,
        };
        lines.push(line(twin, &entries, values == "relative"));
    }
    let times = lines
        .iter()
        .flat_map(|line| &line.pieces)
        .flatten()
        .map(|dot| dot.x);
    let title = describe_cell(&identity.benchmark, &identity.axes);
    let chart = Chart {
        description: format!("The time of {title} from run to run"),
        x: Scale::of_times(
            times.clone().reduce(f64::min).unwrap_or(0.0)..times.reduce(f64::max).unwrap_or(0.0),
        ),
        x_title: format!(
            "when it ran ({})",
            words::local(Timestamp::now()).strftime("%Z")
        ),
        y_title: if values == "relative" {
            "time, relative to the first"
        } else {
            "time"
        }
        .into(),
        unit: if values == "relative" {
            Unit::Factor
        } else {
            Unit::Nanoseconds
        },
        is_log: scale == "log",
        starts_at_zero: false,
        lines,
        marks: marks(&entries, &changes),
    };
    let overlay = |twin: &Series| {
        let target = twin.identity.target.as_str();
        let is_chosen = overlaid.contains(&target);
        let others = overlaid
            .iter()
            .copied()
            .filter(|&other| other != target)
            .chain((!is_chosen).then_some(target));
        Choice {
            label: words::target(target),
            address: view.with(&["with"], &Vec::from_iter(others.map(|it| ("with", it)))),
            is_chosen,
        }
    };

    let columns = [
        ("When", "at", "url"),
        ("Time", "time_ns", "url"),
        ("Interval", "interval_ns", ""),
        ("Best", "best", ""),
        ("Commit", "commit", ""),
        ("Driver", "driver", ""),
        ("Card", "uuid", ""),
        ("Disturbed", "disturbed", ""),
        ("Run", "run", "run_url"),
    ];
    let results = view.table_with_export(
        "results",
        &columns,
        entries.len(),
        |rows| {
            Ok(entries
                .iter()
                .rev()
                .take(rows.end)
                .skip(rows.start)
                .map(|it| record(identity, &series, it))
                .collect())
        },
        &|visit| {
            let mut exported = [&series].into_iter().chain(others.iter().copied());
            exported.try_for_each(|series| visit_all(connection, identity, series, visit))
        },
    )?;
    let columns = [
        ("When", "at", ""),
        ("Before", "before_ns", ""),
        ("After", "after_ns", ""),
        ("Change", "change", ""),
        ("Drift", "drift", ""),
        ("From commit", "commit_before", ""),
        ("To commit", "commit_after", ""),
    ];
    let change_table = view.table("changes", &columns, &Vec::from_iter(changes.iter().rev()), |change| json!({
        "at": change.at, "before_ns": change.before_ns, "after_ns": change.after_ns, "change": change.after_ns / change.before_ns - 1.0,
        "drift": change.drift, "commit_before": change.commit_before, "commit_after": change.commit_after,
    }))?;
    let its_alerts = browse_series::alerts_of(connection, id, MOST_ALERTS)?
        .into_iter()
        .map(|id| alert_reports::get(connection, id, FEW_CELLS));
    let its_alerts = its_alerts
        .filter_map(Result::transpose)
        .collect::<Result<Vec<_>, _>>()?;
    let across = entries
        .iter()
        .rev()
        .find_map(|entry| entry.result)
        .map(|key| key.cell.run.to_string());
    let body = html! {
        p.crumbs {
            a href=(address("/series", [("project", identity.project.as_str()), ("benchmark", &identity.benchmark)])) { "Series of " (identity.benchmark) }
            @if let Some(run) = across { " · " a href=(address("/architectures", [("benchmark", identity.benchmark.as_str()), ("run", &run)])) { "Across architectures" } }
        }
        h1 { (title) }
        p.lead { (words::target(&identity.target)) span.muted { " timed " (identity.method) } }
        @if entries.is_empty() { p { "This cell has never had a time." } } @else {
            (chart.draw())
            @if entries.len() == MOST_POINTS as usize { p.muted { "These are the last " (MOST_POINTS) " results of the range; CSV and JSON have all." } }
            div.controls {
                (frame::switch(view, "Range", "days", range, &RANGES))
                (frame::switch(view, "Values", "values", values, &[("absolute", "absolute"), ("relative", "relative")]))
                (frame::switch(view, "Scale", "scale", scale, &[("linear", "linear"), ("log", "logarithmic")]))
            }
            (frame::choices("Lay over", twins.iter().map(overlay)))
        }
        @if !changes.is_empty() { h2 { "Changes" } }
        (change_table)
        @if !its_alerts.is_empty() { h2 { "Alerts" } }
        (view.table("alerts", alerts::COLUMNS, &its_alerts, alert_card::record)?)
        @if !entries.is_empty() { h2 { "Results" } }
        (results)
    };
    Ok(Page::new(title, body))
}
