//! The service `History`, through which clients read series, and read and triage alerts.

use tonic::{Request, Response, Streaming};
use warpfleet_model::{AlertId, ImportId, RunId, SeriesId};
use warpfleet_proto::v1::history_server::History;
use warpfleet_proto::v1::list_history_response::Part;
use warpfleet_proto::{Malformed, parse_time, v1};
use warpfleet_store::alert_reports::{self, AlertQuery};
use warpfleet_store::history_pages::{self, HistoryCursor, SeriesQuery};

use super::{Reply, caller_of, import, to_messages};
use crate::coordinator::Coordinator;
use crate::error::Error;
use crate::tasks::run_to_completion;
use crate::tracking::SeriesFilter;

/// A page of series or of points ends soon after it has this size.
const PAGE_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl History for Coordinator {
    async fn list_series(
        &self,
        request: Request<v1::ListSeriesRequest>,
    ) -> Reply<v1::ListSeriesResponse> {
        let request = request.into_inner();
        let filter = SeriesFilter::new(&request.benchmarks, &request.targets, &request.axes)?;
        let query = series_query(request);
        self.history.analyse_pending().await.map_err(Error::from)?;

        let page = self.query(move |connection| {
            history_pages::series(connection, &query, PAGE_BYTES, |series| {
                filter.matches(&series.identity)
            })
        });
        let page = page.await?;
        Ok(Response::new(v1::ListSeriesResponse {
            series: to_messages(page.series),
            next_series: page.next_series.map(|series| series.0),
        }))
    }

    async fn list_points(
        &self,
        request: Request<v1::ListPointsRequest>,
    ) -> Reply<v1::ListPointsResponse> {
        let v1::ListPointsRequest { series, skipped } = request.into_inner();
        let points = self
            .query(move |connection| history_pages::points(connection, SeriesId(series), skipped))
            .await?;
        Ok(Response::new(v1::ListPointsResponse {
            points: to_messages(points),
        }))
    }

    async fn list_history(
        &self,
        request: Request<v1::ListHistoryRequest>,
    ) -> Reply<v1::ListHistoryResponse> {
        let request = request.into_inner();
        let cursor = request.cursor.map(read_cursor).transpose()?;
        let request = request.filter.unwrap_or_default();
        let filter = SeriesFilter::new(&request.benchmarks, &request.targets, &request.axes)?;
        let query = series_query(request);
        self.history.analyse_pending().await.map_err(Error::from)?;

        let page = self.query(move |connection| {
            history_pages::history(connection, &query, cursor, PAGE_BYTES, |series| {
                filter.matches(&series.identity)
            })
        });
        let page = page.await?;
        let parts = page.parts.into_iter().map(|part| Part {
            series: Some(part.series.into()),
            points: to_messages(part.points),
        });
        Ok(Response::new(v1::ListHistoryResponse {
            parts: parts.collect(),
            next: page.next.map(cursor_message),
        }))
    }

    async fn import(
        &self,
        request: Request<Streaming<v1::ImportRequest>>,
    ) -> Reply<v1::ImportResponse> {
        let author = self.access.author(caller_of(&request))?;
        let mut import = import::receive(request.into_inner()).await?;
        import.author = author.name;
        let history = self.history.clone();
        let summary =
            run_to_completion(async move { history.import(import).await.map_err(Error::from) })
                .await?;
        Ok(Response::new(v1::ImportResponse {
            added: summary.added as u64,
            already_known: summary.already_known as u64,
            series: summary.series as u64,
            import_id: (summary.added > 0).then_some(summary.id.0),
        }))
    }

    async fn list_alerts(
        &self,
        request: Request<v1::ListAlertsRequest>,
    ) -> Reply<v1::ListAlertsResponse> {
        let request = request.into_inner();
        let query = AlertQuery {
            all: request.all,
            run: request.run.map(RunId),
            before: request.before.map(AlertId),
        };
        let alerts = self
            .query(move |connection| alert_reports::page(connection, &query))
            .await?;
        Ok(Response::new(v1::ListAlertsResponse {
            alerts: to_messages(alerts),
        }))
    }

    async fn get_alert(
        &self,
        request: Request<v1::GetAlertRequest>,
    ) -> Reply<v1::GetAlertResponse> {
        let alert = self.history.alert(AlertId(request.get_ref().alert)).await?;
        Ok(Response::new(v1::GetAlertResponse {
            alert: Some(alert.into()),
        }))
    }

    async fn triage_alert(
        &self,
        request: Request<v1::TriageAlertRequest>,
    ) -> Reply<v1::TriageAlertResponse> {
        let author = self.access.author(caller_of(&request))?;
        let v1::TriageAlertRequest { alert, state, note } = request.into_inner();
        let alert = self
            .history
            .triage(AlertId(alert), &state, note, author)
            .await?;
        Ok(Response::new(v1::TriageAlertResponse {
            alert: Some(alert.into()),
        }))
    }

    async fn get_bisection(
        &self,
        request: Request<v1::GetBisectionRequest>,
    ) -> Reply<v1::GetBisectionResponse> {
        let v1::GetBisectionRequest { alert, benchmark } = request.into_inner();
        let bisection = self.history.bisection(AlertId(alert), benchmark).await?;
        Ok(Response::new(v1::GetBisectionResponse {
            alert: Some(bisection.alert.into()),
            submission: Some(bisection.submission.into()),
            method: bisection.method.to_string(),
            threshold: bisection.threshold,
            cell: Some(bisection.cell.into()),
        }))
    }

    async fn record_bisection(
        &self,
        request: Request<v1::RecordBisectionRequest>,
    ) -> Reply<v1::RecordBisectionResponse> {
        let author = self.access.author(caller_of(&request))?;
        let v1::RecordBisectionRequest {
            alert,
            commit,
            note,
        } = request.into_inner();
        let alert = self
            .history
            .record_bisection(AlertId(alert), commit, note, author)
            .await?;
        Ok(Response::new(v1::RecordBisectionResponse {
            alert: Some(alert.into()),
        }))
    }
}

fn series_query(request: v1::ListSeriesRequest) -> SeriesQuery {
    SeriesQuery {
        project: request.project,
        only_with_changes: request.only_with_changes,
        first_series: SeriesId(request.first_series),
    }
}

/// An empty time stands for the start of the cursor's series.
fn read_cursor(cursor: v1::HistoryCursor) -> Result<HistoryCursor, Malformed> {
    Ok(HistoryCursor {
        series: SeriesId(cursor.series),
        position: match cursor.at.as_str() {
            "" => None,
            at => Some(parse_time(at)?),
        },
        number: cursor.number,
        last_import: ImportId(cursor.last_import),
    })
}

fn cursor_message(cursor: HistoryCursor) -> v1::HistoryCursor {
    v1::HistoryCursor {
        series: cursor.series.0,
        at: cursor
            .position
            .map(|position| position.to_string())
            .unwrap_or_default(),
        number: cursor.number,
        last_import: cursor.last_import.0,
    }
}
