//! Runs, results, schedules and agents as JSON. These fields are public: add to them, never change them.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use warpfleet_matrix::number::age;
use warpfleet_matrix::{METRICS, MetricSource};
use warpfleet_proto::v1;

use crate::{Cell, Measurement, Results};

pub fn run_record(run: &v1::Run) -> Value {
    let v1::Run {
        id,
        name,
        project,
        state,
        submitted_at,
        ended_at,
        tracked,
        labels,
        cells,
        ok,
        skipped,
        failed,
        ..
    } = run;
    let record = json!({
        "run": id, "name": name, "project": project, "state": state, "submitted_at": submitted_at, "ended_at": ended_at,
        "tracked": tracked, "labels": labels, "cells": cells, "ok": ok, "skipped": skipped, "failed": failed,
        "schedule": run.schedule, "author": run.author,
    });
    revision_record(record, run.revision.as_ref())
}

/// The record with `commit`, `branch` and `dirty`.
pub fn revision_record(mut record: Value, revision: Option<&v1::Revision>) -> Value {
    record["commit"] = json!(revision.map(|revision| &revision.commit));
    record["branch"] = json!(
        revision
            .map(|revision| &revision.branch)
            .filter(|branch| !branch.is_empty())
    );
    record["dirty"] = json!(revision.map(|revision| revision.dirty));
    record
}

pub fn schedule_record(schedule: &v1::Schedule) -> Value {
    let v1::Schedule {
        name,
        cron,
        time_zone,
        timeout_s,
        uploaded_at,
        due_at,
        last_run,
        project,
        ..
    } = schedule;
    let state = match schedule {
        v1::Schedule {
            stopped: Some(_), ..
        } => "stopped",
        v1::Schedule { paused: true, .. } => "paused",
        _ => "active",
    };
    let record = json!({
        "name": name, "project": project, "state": state, "cron": cron,
        "time_zone": time_zone, "timeout_s": timeout_s, "next_at": (state == "active").then_some(due_at),
        "uploaded_at": uploaded_at, "age": age(uploaded_at),
        "last_run": last_run.as_ref().map(|run| run.id), "last_state": last_run.as_ref().map(|run| &run.state),
        "author": schedule.author, "stopped": schedule.stopped,
    });
    revision_record(record, schedule.revision.as_ref())
}

/// The command with which another token takes the schedule over.
pub fn adoption_command(schedule: &v1::Schedule) -> String {
    let words = [
        "warpfleet",
        "schedule",
        "adopt",
        &schedule.name,
        "--project",
        &schedule.project,
    ];
    shlex::try_join(words).unwrap_or_default()
}

pub const AGENT_STATES: [&str; 5] = ["online", "away", "draining", "drained", "stopped"];

pub fn agent_state(agent: &v1::Agent) -> &'static str {
    match agent {
        v1::Agent {
            drained: true,
            leases: 0,
            ..
        } => "drained",
        v1::Agent { drained: true, .. } => "draining",
        v1::Agent { online: false, .. } => "away",
        v1::Agent {
            trouble: Some(_), ..
        } => "stopped",
        _ => "online",
    }
}

pub fn agent_record(agent: &v1::Agent) -> Value {
    let v1::Agent {
        id,
        name,
        host,
        version,
        last_seen_at,
        targets,
        leases,
        trouble,
        set_aside,
        ..
    } = agent;
    let problem = trouble
        .iter()
        .chain(set_aside)
        .cloned()
        .reduce(|all, next| all + " " + &next);
    json!({
        "name": name, "id": id, "host": host, "version": version, "state": agent_state(agent),
        "last_seen_at": last_seen_at, "leases": leases, "targets": targets, "problem": problem,
    })
}

/// A count is written without a decimal point.
pub fn figure(figure: Option<f64>) -> Value {
    match figure {
        Some(whole) if whole.fract() == 0.0 && (0.0..9e15).contains(&whole) => {
            (whole as u64).into()
        }
        other => other.into(),
    }
}

/// Without its samples.
pub fn cell_record(results: &Results, cell: &Cell) -> Value {
    let (target, reason, sampling) = (
        results.target_of(cell),
        cell.outcome.reason(),
        cell.sampling(),
    );
    let nothing = Measurement::default();
    let measurement = cell.outcome.measurement().unwrap_or(&nothing);
    let derived = METRICS
        .iter()
        .filter(|metric| metric.source == MetricSource::Derived && metric.name != "time");
    let metrics: Map<_, _> = derived
        .filter_map(|&metric| Some((metric.name.into(), results.figure(cell, metric)?.into())))
        .collect();
    json!({
        "benchmark": cell.result.benchmark,
        "axes": *cell.axes,
        "target": target.name,
        "emulated": target.is_emulated(),
        "status": cell.outcome.status(),
        "reason": reason.map(|reason| &reason.text),
        "reason_code": reason.map(|reason| &reason.code),
        "log": reason.map(|reason| &reason.log).filter(|log| !log.is_empty()),
        "time_ns": cell.time_ns(),
        "best": cell.best.is_some(),
        "interval_ns": sampling.map(|sampling| sampling.interval_ns),
        "stopped_by": sampling.map(|sampling| if sampling.precision_met { "precision" } else { "budget" }),
        "disturbance": sampling.map(|sampling| &sampling.disturbance),
        "method": cell.result.method,
        "checked": measurement.checked,
        "extrapolated": measurement.extrapolated,
        "metrics": metrics,
        "counters": measurement.counters.to_json(|&count| count.into()),
        "resources": measurement.resources.to_json(|&value| figure(Some(value))),
        "environment": measurement.environment.to_json(|fact| (**fact).into()),
        "agent": cell.result.agent,
        "ended_at": cell.result.ended_at,
    })
}

/// One result on each line, so that a large run is never held as one value.
///
/// Nor are its samples held: `samples_ns` gives those of the cell with an index.
pub fn write_json(
    out: &mut dyn Write,
    results: &Results,
    samples_ns: &dyn Fn(usize) -> io::Result<Vec<f64>>,
) -> io::Result<()> {
    let run = run_record(&results.run).to_string();
    write!(
        out,
        "{},\"results\":[",
        run.strip_suffix('}').unwrap_or(&run)
    )?;
    for (index, cell) in results.cells.iter().enumerate() {
        let mut record = cell_record(results, cell);
        record["samples_ns"] = samples_ns(index)?.into();
        write!(out, "{}\n{record}", if index == 0 { "" } else { "," })?;
    }
    writeln!(out, "\n]}}")
}
