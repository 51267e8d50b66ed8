//! The commands about runs that exist: `results`, `status`, `runs` and `cancel`.

use serde_json::{Value, json};
use warpfleet_proto::{required, v1};
use warpfleet_results::records::run_record;
use warpfleet_results::{Pool, Results};

use super::progress;
use crate::arguments::{Global, Show};
use crate::connection::{Client, patiently};
use crate::failure::Failure;
use crate::output::{self, Format, Listing};
use crate::spool::Spool;

const RUN_COLUMNS: &[&str] = &[
    "run",
    "name",
    "state",
    "cells",
    "ok",
    "skipped",
    "failed",
    "submitted_at",
    "project",
    "schedule",
    "commit",
    "labels",
];

pub async fn results(
    client: &mut Client,
    run: Option<i64>,
    format: Format,
    show: &Show,
) -> Result<(), Failure> {
    // A run's samples can be many times as large as all else in it.
    let mut spool = Spool::new();
    let mut places = Vec::new();
    let mut spool_samples = |samples_ns| {
        places.push(spool.push(&v1::Measurement {
            samples_ns,
            ..Default::default()
        })?);
        Ok(())
    };
    let take_samples = (format == Format::Json).then_some(&mut spool_samples as TakeSamples<'_>);
    let results = fetch_with(client, run, &mut Pool::default(), take_samples).await?;
    if matches!(format, Format::Table | Format::Markdown) && results.has_repeats() {
        crate::note(
            "warning: this run repeats cells, perhaps of two revisions, and a table has only the last of each; --format json has all",
        );
    }
    Ok(output::print_results(
        &results,
        &|index| Ok(spool.get(places[index])?.samples_ns),
        format,
        &show.metrics,
    )?)
}

/// Without samples.
pub async fn fetch(
    client: &mut Client,
    run: Option<i64>,
    pool: &mut Pool,
) -> Result<Results, Failure> {
    fetch_with(client, run, pool, None).await
}

/// Is given the samples of each result in turn.
type TakeSamples<'a> = &'a mut (dyn FnMut(Vec<f64>) -> std::io::Result<()> + Send);

async fn fetch_with(
    client: &mut Client,
    run: Option<i64>,
    pool: &mut Pool,
    mut take_samples: Option<TakeSamples<'_>>,
) -> Result<Results, Failure> {
    let mut results = Results::new(
        client
            .get_run(v1::GetRunRequest { run, wait_ms: 0 })
            .await?
            .into_inner(),
    )?;
    let mut next_cell = Some(0);
    while let Some(first_cell) = next_cell {
        let request = v1::ListResultsRequest {
            run: results.run.id,
            first_cell,
            with_samples: take_samples.is_some(),
        };
        let page = patiently(async || client.list_results(request).await)
            .await?
            .into_inner();
        for mut result in page.results {
            if let Some(take_samples) = &mut take_samples {
                take_samples(
                    match result
                        .outcome
                        .as_mut()
                        .and_then(|outcome| outcome.kind.as_mut())
                    {
                        Some(v1::outcome::Kind::Measurement(measurement)) => {
                            std::mem::take(&mut measurement.samples_ns)
                        }
                        _ => Vec::new(),
                    },
                )?;
            }
            results.push(result, pool)?;
        }
        next_cell = page.next_cell.filter(|&next| next > first_cell);
    }
    results.complete();
    Ok(results)
}

/// The bare number in a table's place, for `run=$(warpfleet submit ...)`.
pub fn print_submitted(run: &v1::Run, format: Format) -> Result<(), Failure> {
    Ok(match format {
        Format::Table => output::print(|out| writeln!(out, "{}", run.id)),
        _ => print_run(run_record(run), format),
    }?)
}

fn print_run(record: Value, format: Format) -> std::io::Result<()> {
    match format {
        Format::Json => output::print_json(&record),
        _ => Listing {
            name: "runs",
            columns: RUN_COLUMNS,
            records: vec![record],
            if_empty: "",
        }
        .print(format),
    }
}

pub async fn status(global: &Global, run: Option<i64>) -> Result<(), Failure> {
    let status = global
        .client()
        .await?
        .get_run(v1::GetRunRequest { run, wait_ms: 0 })
        .await?
        .into_inner();
    let run = required(status.run, "run")?;
    let mut notes: Vec<_> = status.waiting.iter().map(progress::describe).collect();
    if run.state == "running" && global.fleet_url().is_none() {
        notes.push(
            "No coordinator serves this database, so the run waits for one unless a `warpfleet run` owns it.".into(),
        );
    }
    let waiting = status
        .waiting
        .iter()
        .map(|waiting| json!({"target": waiting.target, "cells": waiting.cells, "reason": waiting.reason}));
    let mut record = run_record(&run);
    record["leased"] = status.leased.into();
    record["waiting"] = waiting.collect();
    print_run(record, global.format)?;
    if matches!(global.format, Format::Table | Format::Markdown) {
        output::print(|out| {
            notes
                .iter()
                .try_for_each(|note| writeln!(out, "\n{}", global.format.prose(note)))
        })?;
    }
    Ok(())
}

pub async fn list(global: &Global, limit: usize) -> Result<(), Failure> {
    let (mut client, mut runs) = (global.client().await?, Vec::<v1::Run>::new());
    while runs.len() < limit {
        let request = v1::ListRunsRequest {
            before: runs.last().map(|run| run.id),
            most: (limit - runs.len()).try_into().unwrap_or(u32::MAX),
        };
        let page = client.list_runs(request).await?.into_inner().runs;
        if page.is_empty() {
            break;
        }
        runs.extend(page);
    }
    let records = runs.iter().map(run_record).collect();
    let if_empty = "No runs yet. Try `warpfleet run bank-conflicts`.";
    Ok(Listing {
        name: "runs",
        columns: RUN_COLUMNS,
        records,
        if_empty,
    }
    .print(global.format)?)
}

pub async fn cancel(global: &Global, run: i64) -> Result<(), Failure> {
    let run = required(
        global
            .client()
            .await?
            .cancel_run(v1::CancelRunRequest { run })
            .await?
            .into_inner()
            .run,
        "run",
    )?;
    if run.state == "done" {
        crate::note(format!("Run {} had already ended.", run.id));
    }
    Ok(print_run(run_record(&run), global.format)?)
}
