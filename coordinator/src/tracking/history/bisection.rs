//! What `warpfleet bisect` needs to know about an alert, and what it has found.
//!
//! The search itself runs in the command, because it must compile each commit.

use indexmap::IndexSet;
use warpfleet_model::{
    Alert, AlertId, AlertKind, Bisection, Narrowing, ResultKey, SeriesIdentity, Submission,
    is_commit,
};
use warpfleet_store::alert_reports::{self, StoredAlertCell};
use warpfleet_store::browse::{self, ResultInSeries};
use warpfleet_store::tokens::Author;
use warpfleet_store::{Connection, SqlResult, alerts, provenance, runs, series};
use warpfleet_wording::not_among;

use super::History;
use super::alerts::require_short_note;
use crate::error::{Error, ErrorKind, Result};

fn require_regression(alert: &Alert) -> Result<()> {
    if alert.kind != AlertKind::Regression {
        return Err(Error::invalid(format!(
            "alert {} is of the kind `{}`, and only a regression can be bisected",
            alert.id, alert.kind
        )));
    }
    if alert.cell_count == 0 {
        return Err(Error::invalid(format!(
            "alert {} has no cells left, since they were withdrawn or have moved to another alert",
            alert.id
        )));
    }
    Ok(())
}

fn run_is_lost(alert: AlertId) -> Error {
    Error::new(
        ErrorKind::DataLoss,
        format!("the run of alert {alert} is not stored whole"),
    )
}

/// The names that the commits of the result's time use. Its series may have been renamed since.
fn identity_as_measured(
    connection: &Connection,
    key: ResultKey,
) -> SqlResult<Option<SeriesIdentity>> {
    let Some(ResultInSeries { result, .. }) = browse::result_of(connection, key)? else {
        return Ok(None);
    };
    let targets = runs::targets(connection, key.cell.run)?;
    let benchmarks = runs::benchmarks(connection, key.cell.run)?;
    let Some(stored) = targets.get(result.target as usize) else {
        return Ok(None);
    };
    let benchmark = benchmarks.iter().find(|own| own.name == result.benchmark);

    Ok(benchmark.map(|benchmark| SeriesIdentity {
        project: String::new(),
        benchmark: result.benchmark,
        axes: benchmark.series_axes(&result.axes),
        target: stored.target.name.clone(),
        method: result.method,
    }))
}

impl History {
    /// Chooses the alert's first cell of `benchmark`, or its first cell of all if no benchmark is given.
    /// `alert_reports::cells` defines the order.
    pub async fn bisection(&self, id: AlertId, benchmark: Option<String>) -> Result<Bisection> {
        let alert = self.alert(id).await?;
        require_regression(&alert)?;
        let StoredAlertCell {
            mut cell, result, ..
        } = self.cell_to_bisect(&alert, benchmark).await?;

        let series_id = cell.series;
        let series = self
            .store
            .read(move |connection| series::get(connection, series_id))
            .await?;
        let result = self
            .store
            .read(move |connection| provenance::of_result(connection, result))
            .await?;
        let run = self
            .fleet
            .reload(result.cell.run)
            .await?
            .ok_or_else(|| run_is_lost(id))?;

        let key = result.key();
        let measured = self
            .store
            .read(move |connection| identity_as_measured(connection, key))
            .await?
            .ok_or_else(|| run_is_lost(id))?;
        cell.benchmark = measured.benchmark;
        cell.target.clone_from(&measured.target);

        let cells = &run.matrix.cells;
        let origin = cells.origin_of(result.cell.number);
        let mut repositories = run.submission.repositories;
        repositories.retain(|repository| origin == Some(&repository.origin()));
        let submission = Submission {
            roots: run.submission.roots,
            documents: run.submission.documents,
            axes: run.submission.axes,
            checkout_roots: run.submission.checkout_roots,
            repositories,
            targets: vec![measured.target],
            only: Some(Narrowing {
                benchmark: cells.benchmark_of(result.cell.number).into(),
                axes: measured.axes,
                uuid: result.fact("uuid").map(String::from),
            }),
            ..Submission::default()
        };
        Ok(Bisection {
            alert,
            cell,
            submission,
            method: measured.method,
            threshold: series.threshold,
        })
    }

    async fn cell_to_bisect(
        &self,
        alert: &Alert,
        benchmark: Option<String>,
    ) -> Result<StoredAlertCell> {
        let id = alert.id;
        let count = if benchmark.is_some() {
            alert.cell_count as usize
        } else {
            1
        };
        let mut cells = self
            .store
            .read(move |connection| alert_reports::cells(connection, id, 0..count))
            .await?;
        if let Some(wanted) = benchmark {
            let known: IndexSet<_> = cells.iter().map(|report| &report.cell.benchmark).collect();
            if !known.contains(&wanted) {
                return Err(Error::invalid(not_among("benchmark", &wanted, known)));
            }
            cells.retain(|report| report.cell.benchmark == wanted);
        }
        cells.into_iter().next().ok_or_else(|| run_is_lost(id))
    }

    /// `commit` is the one commit to blame, if the bisection has found one.
    pub async fn record_bisection(
        &self,
        id: AlertId,
        commit: Option<String>,
        note: String,
        author: Author,
    ) -> Result<Alert> {
        require_short_note(&note)?;
        if commit.as_deref().is_some_and(|commit| !is_commit(commit)) {
            return Err(Error::invalid("a commit must be a whole hash"));
        }
        require_regression(&self.alert(id).await?)?;
        self.store
            .write(move |connection| {
                alerts::note_bisection(connection, id, commit.as_deref(), &note, &author)
            })
            .await?;
        self.alert(id).await
    }
}
