//! What clients call about series and alerts.

use tonic::{Request, Response, Status, Streaming};
use warpfleet_matrix::{AxisFilter, matches_target};
use warpfleet_model::is_commit;
use warpfleet_proto::v1;
use warpfleet_proto::v1::history_server::History;

use super::Reply;
use crate::Coordinator;
use crate::access::Caller;
use crate::bisection::require_regression;
use crate::coordinator::Core;
use crate::store::alert_reports::{self, MANY_CELLS};
use crate::store::alerts::{self, AlertId};
use crate::store::history_pages;
use crate::store::series::Series;

const MAX_FILTERS: usize = 256;
const MAX_NOTE_BYTES: usize = 4000;

#[tonic::async_trait]
impl History for Coordinator {
    async fn list_series(
        &self,
        request: Request<v1::ListSeriesRequest>,
    ) -> Reply<v1::ListSeriesResponse> {
        let request = request.into_inner();
        let is_wanted = series_filter(&request)?;
        self.0.analyse_imports().await?;
        let page = self
            .0
            .store
            .read(move |connection| history_pages::series(connection, &request, is_wanted));
        Ok(Response::new(page.await?))
    }

    async fn list_points(
        &self,
        request: Request<v1::ListPointsRequest>,
    ) -> Reply<v1::ListPointsResponse> {
        let v1::ListPointsRequest { series, skipped } = request.into_inner();
        let points = self
            .0
            .store
            .read(move |connection| history_pages::points(connection, series, skipped))
            .await?;
        Ok(Response::new(v1::ListPointsResponse { points }))
    }

    async fn list_history(
        &self,
        request: Request<v1::ListHistoryRequest>,
    ) -> Reply<v1::ListHistoryResponse> {
        let v1::ListHistoryRequest { filter, cursor } = request.into_inner();
        let filter = filter.unwrap_or_default();
        let is_wanted = series_filter(&filter)?;
        self.0.analyse_imports().await?;
        let page = self
            .0
            .store
            .read(move |connection| history_pages::history(connection, &filter, cursor, is_wanted));
        Ok(Response::new(page.await?))
    }

    async fn import(
        &self,
        request: Request<Streaming<v1::ImportRequest>>,
    ) -> Reply<v1::ImportResponse> {
        self.receive_import(request).await
    }

    async fn list_alerts(
        &self,
        request: Request<v1::ListAlertsRequest>,
    ) -> Reply<v1::ListAlertsResponse> {
        let request = request.into_inner();
        let alerts = self
            .0
            .store
            .read(move |connection| alert_reports::page(connection, request))
            .await?;
        Ok(Response::new(v1::ListAlertsResponse { alerts }))
    }

    async fn get_alert(
        &self,
        request: Request<v1::GetAlertRequest>,
    ) -> Reply<v1::GetAlertResponse> {
        Ok(Response::new(v1::GetAlertResponse {
            alert: Some(self.0.alert(request.get_ref().alert).await?),
        }))
    }

    async fn triage_alert(
        &self,
        request: Request<v1::TriageAlertRequest>,
    ) -> Reply<v1::TriageAlertResponse> {
        let author = self.0.author(Caller::of(&request))?;
        let v1::TriageAlertRequest { alert, state, note } = request.into_inner();
        let unknown = |_| {
            Status::invalid_argument(
                "an alert can be made open, acknowledged, accepted or dismissed",
            )
        };
        let triage = state.parse().map_err(unknown)?;
        require_note(&note)?;
        let is_done = self
            .0
            .store
            .write(move |connection| alerts::triage(connection, alert, triage, &note, &author))
            .await?;
        match self.0.alert(alert).await? {
            alert if is_done => Ok(Response::new(v1::TriageAlertResponse {
                alert: Some(alert),
            })),
            _ => Err(Status::failed_precondition(format!(
                "alert {alert} has recovered, and stays closed"
            ))),
        }
    }

    async fn get_bisection(
        &self,
        request: Request<v1::GetBisectionRequest>,
    ) -> Reply<v1::GetBisectionResponse> {
        let v1::GetBisectionRequest { alert, benchmark } = request.into_inner();
        Ok(Response::new(
            self.0
                .bisection(self.0.alert(alert).await?, benchmark)
                .await?,
        ))
    }

    async fn record_bisection(
        &self,
        request: Request<v1::RecordBisectionRequest>,
    ) -> Reply<v1::RecordBisectionResponse> {
        let author = self.0.author(Caller::of(&request))?;
        let v1::RecordBisectionRequest {
            alert,
            commit,
            note,
        } = request.into_inner();
        require_note(&note)?;
        if commit.as_deref().is_some_and(|commit| !is_commit(commit)) {
            return Err(Status::invalid_argument("a commit must be a whole hash"));
        }
        require_regression(&self.0.alert(alert).await?)?;
        self.0
            .store
            .write(move |connection| {
                alerts::note_bisection(connection, alert, commit.as_deref(), &note, &author)
            })
            .await?;
        Ok(Response::new(v1::RecordBisectionResponse {
            alert: Some(self.0.alert(alert).await?),
        }))
    }
}

/// The request's benchmarks, targets and axes as a test of a series.
fn series_filter(
    request: &v1::ListSeriesRequest,
) -> Result<impl Fn(&Series) -> bool + use<>, Status> {
    let v1::ListSeriesRequest {
        benchmarks,
        targets,
        axes,
        ..
    } = request.clone();
    if benchmarks.len() + targets.len() + axes.len() > MAX_FILTERS {
        return Err(Status::invalid_argument(format!(
            "there may be {MAX_FILTERS} filters at most"
        )));
    }
    let axes = axes
        .iter()
        .map(|axis| AxisFilter::parse(axis))
        .collect::<Result<Vec<_>, _>>();
    let axes = axes.map_err(|error| Status::invalid_argument(error.to_string()))?;
    Ok(move |Series { identity, .. }: &Series| {
        // A program's name stands for all of its rows.
        let program = identity.benchmark.split('/').next().unwrap_or_default();
        (admits(&benchmarks, &identity.benchmark) || admits(&benchmarks, program))
            && admits(&targets, &identity.target)
            && axes.iter().all(|axis| axis.admits(&identity.axes))
    })
}

fn admits(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| matches_target(pattern, name))
}

fn require_note(note: &str) -> Result<(), Status> {
    match note.len() {
        ..=MAX_NOTE_BYTES => Ok(()),
        _ => Err(Status::invalid_argument(format!(
            "a note may have {MAX_NOTE_BYTES} bytes at most"
        ))),
    }
}

impl Core {
    async fn alert(&self, id: AlertId) -> Result<v1::Alert, Status> {
        let alert = self
            .store
            .read(move |connection| alert_reports::get(connection, id, MANY_CELLS))
            .await?;
        alert.ok_or_else(|| {
            Status::not_found(format!(
                "there is no alert {id}; `warpfleet alerts --all` lists them"
            ))
        })
    }
}
