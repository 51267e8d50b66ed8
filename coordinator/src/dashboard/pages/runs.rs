//! The list of runs.

use maud::html;
use rusqlite::Connection;
use warpfleet_proto::v1;
use warpfleet_results::records::run_record;

use crate::dashboard::live::WaitingByRun;
use crate::dashboard::parts::frame;
use crate::dashboard::view::{Page, Problem, View};
use crate::store::browse;

pub fn progress(run: &v1::Run) -> f64 {
    f64::from(run.ok + run.skipped + run.failed) / f64::from(run.cells.max(1))
}

pub fn page(connection: &Connection, view: &View, waiting: &WaitingByRun) -> Result<Page, Problem> {
    let (count, is_live) = (browse::run_count(connection)?, std::cell::Cell::new(false));
    let record = |run: &v1::Run| {
        let (mut record, is_running) = (run_record(run), run.state == "running");
        let reasons = waiting.get(&run.id).into_iter().flatten().map(|queue| {
            [&queue.target[..], &queue.reason]
                .join(": ")
                .trim_start_matches(": ")
                .to_owned()
        });
        is_live.set(is_live.get() || is_running);
        (record["url"], record["progress"]) = (
            format!("/runs/{}", run.id).into(),
            is_running.then(|| progress(run)).into(),
        );
        record["waiting"] = reasons.collect();
        record
    };
    let columns = [
        ("Run", "run", "url"),
        ("Name", "name", "url"),
        ("Project", "project", ""),
        ("State", "state", ""),
        ("Progress", "progress", ""),
        ("Cells", "cells", ""),
        ("Ok", "ok", ""),
        ("Skipped", "skipped", ""),
        ("Failed", "failed", ""),
        ("Submitted", "submitted_at", ""),
        ("Commit", "commit", ""),
        ("Tracked", "tracked", ""),
        ("Labels", "labels", ""),
        ("Waits for", "waiting", ""),
    ];
    let table = view.long_table("runs", &columns, count, |rows| {
        Ok(browse::runs_at(connection, rows)?
            .iter()
            .map(record)
            .collect())
    })?;
    let body = html! {
        h1 { "Runs" }
        @if count == 0 { (frame::empty("There are no runs yet. This one needs no GPU:", "warpfleet run bank-conflicts")) }
        (table)
    };
    Ok(Page {
        is_live: is_live.get(),
        ..Page::new("Runs", body)
    })
}
