//! What `warpfleet bisect` needs to know of an alert. The search is the submitter's, since it compiles.

use indexmap::IndexSet;
use prost::Message;
use tonic::Status;
use warpfleet_matrix::not_among;
use warpfleet_proto::v1;

use crate::coordinator::Core;
use crate::store::{alert_reports, provenance, runs, series};
use crate::submission::origin_of;

pub fn require_regression(alert: &v1::Alert) -> Result<(), Status> {
    match alert.kind.as_str() {
        "regression" => Ok(()),
        kind => Err(Status::invalid_argument(format!(
            "alert {} is of the kind `{kind}`, and only a regression can be bisected",
            alert.id
        ))),
    }
}

impl Core {
    pub async fn bisection(
        &self,
        alert: v1::Alert,
        benchmark: Option<String>,
    ) -> Result<v1::GetBisectionResponse, Status> {
        require_regression(&alert)?;
        let (id, count) = (
            alert.id,
            if benchmark.is_some() {
                alert.cell_count as usize
            } else {
                1
            },
        );
        let mut cells = self
            .store
            .read(move |connection| alert_reports::cells(connection, id, 0..count))
            .await?;
        let lost = || Status::data_loss(format!("the run of alert {id} is not stored whole"));
        if let Some(wanted) = benchmark {
            let known =
                IndexSet::<_>::from_iter(cells.iter().map(|(cell, _)| cell.benchmark.clone()));
            if !known.contains(&wanted) {
                return Err(Status::invalid_argument(not_among(
                    "benchmark",
                    &wanted,
                    &known,
                )));
            }
            cells.retain(|(cell, _)| cell.benchmark == wanted);
        }
        let (cell, witness) = cells.into_iter().next().ok_or_else(lost)?;
        let found = self.store.read(move |connection| {
            let (series, result) = (
                series::get(connection, cell.series)?,
                provenance::of_result(connection, witness.result)?,
            );
            Ok(runs::submission(connection, result.cell.run)?
                .map(|stored| (series, result, stored)))
        });
        let (series, result, stored) = found.await?.ok_or_else(lost)?;
        let (submitted, _) = self.reload(result.cell.run).await?.ok_or_else(lost)?;
        let v1::Submission {
            roots,
            documents,
            axes,
            checkout_roots,
            mut repositories,
            ..
        } = v1::Submission::decode(&stored[..]).map_err(|_| lost())?;
        let number = result.cell.number;
        repositories
            .retain(|repository| submitted.cells.origin_of(number) == Some(&origin_of(repository)));
        let only = Some(v1::Narrowing {
            benchmark: submitted.cells.benchmark_of(number).into(),
            axes_json: serde_json::Value::from(series.identity.axes).to_string(),
            uuid: result.fact("uuid").map(Into::into),
        });
        let targets = vec![series.identity.target];
        let submission = v1::Submission {
            roots,
            documents,
            axes,
            checkout_roots,
            repositories,
            only,
            targets,
            ..Default::default()
        };
        Ok(v1::GetBisectionResponse {
            alert: Some(alert),
            submission: Some(submission),
            method: series.identity.method,
            threshold: series.threshold,
            cell: Some(cell),
        })
    }
}
