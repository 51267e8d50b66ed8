//! What did not run, and why.

use maud::Markup;
use rusqlite::Connection;
use serde_json::{Value, json};
use warpfleet_proto::v1;

use crate::dashboard::live::WaitingByRun;
use crate::dashboard::view::{Problem, View, cell_address};
use crate::store::browse::{self, Loss};

/// Whatever has no result yet, then failures, then skips.
pub fn of(
    connection: &Connection,
    runs: &[v1::Run],
    waiting: &WaitingByRun,
) -> Result<Vec<Value>, Problem> {
    let record = |run: &v1::Run,
                  status: &str,
                  cells: u32,
                  benchmark: Option<&str>,
                  target: Option<&str>,
                  reason: &str,
                  url: String| {
        json!({"run": run.id, "status": status, "cells": cells, "benchmark": benchmark, "target": target, "reason": reason, "url": url})
    };
    let mut records = Vec::new();
    for run in runs {
        let (url, left) = (
            format!("/runs/{}", run.id),
            run.cells.saturating_sub(run.ok + run.skipped + run.failed),
        );
        if run.state != "running" && left > 0 {
            records.push(record(
                run,
                &run.state,
                left,
                None,
                None,
                &format!("the run was {} before their turn", run.state),
                url.clone(),
            ));
        }
        for queue in waiting.get(&run.id).into_iter().flatten() {
            let (cells, target) = if queue.target.is_empty() {
                (left, None)
            } else {
                (queue.cells, Some(queue.target.as_str()))
            };
            records.push(record(
                run,
                "waiting",
                cells,
                None,
                target,
                &queue.reason,
                url.clone(),
            ));
        }
        for Loss {
            status,
            benchmark,
            target,
            cells,
            first,
            reason,
        } in browse::losses(connection, run)?
        {
            records.push(record(
                run,
                &status,
                cells,
                Some(&benchmark),
                Some(&target),
                &reason,
                cell_address(first),
            ));
        }
    }
    records.sort_by_key(|record| (record["status"] == "skipped", record["status"] == "failed"));
    Ok(records)
}

pub fn table(view: &View, gaps: &[Value]) -> Result<Markup, Problem> {
    let columns = [
        ("Status", "status", ""),
        ("Cells", "cells", "url"),
        ("Benchmark", "benchmark", "url"),
        ("Target", "target", ""),
        ("Why", "reason", ""),
    ];
    view.table("gaps", &columns, gaps, Value::clone)
}
