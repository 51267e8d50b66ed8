//! The calls about alerts and their bisection.

use warpfleet_model::{Alert, AlertId, AlertState, Bisection, RunId};
use warpfleet_proto::{convert_all, v1};

use super::{Client, convert_field};
use crate::failure::Failure;

impl Client {
    /// Returns the newest alert first.
    pub async fn alerts(&self, with_closed: bool) -> Result<Vec<Alert>, Failure> {
        self.list_alerts(v1::ListAlertsRequest {
            all: with_closed,
            run: None,
            before: None,
        })
        .await
    }

    /// Returns the alerts that the run raised, extended or closed, oldest first.
    pub async fn alerts_of_run(&self, run: RunId) -> Result<Vec<Alert>, Failure> {
        let request = v1::ListAlertsRequest {
            all: true,
            run: Some(run.0),
            before: None,
        };
        let mut alerts = self.list_alerts(request).await?;
        alerts.reverse();
        Ok(alerts)
    }

    async fn list_alerts(&self, mut request: v1::ListAlertsRequest) -> Result<Vec<Alert>, Failure> {
        let mut alerts = Vec::new();
        loop {
            let page = self
                .history_service()
                .list_alerts(request)
                .await?
                .into_inner();
            let Some(oldest) = page.alerts.last() else {
                return Ok(alerts);
            };
            request.before = Some(oldest.id);
            alerts.append(&mut convert_all(page.alerts)?);
        }
    }

    pub async fn alert(&self, alert: AlertId) -> Result<Alert, Failure> {
        let request = v1::GetAlertRequest { alert: alert.0 };
        let response = self.history_service().get_alert(request).await?;
        convert_field(response.into_inner().alert, "alert")
    }

    pub async fn triage_alert(
        &self,
        alert: AlertId,
        state: AlertState,
        note: String,
    ) -> Result<Alert, Failure> {
        let request = v1::TriageAlertRequest {
            alert: alert.0,
            state: state.to_string(),
            note,
        };
        let response = self.history_service().triage_alert(request).await?;
        convert_field(response.into_inner().alert, "alert")
    }

    /// Fetches what it takes to bisect one cell of the alert. That is the worst cell of `benchmark`, or the
    /// alert's first cell if no benchmark is given.
    pub async fn bisection(
        &self,
        alert: AlertId,
        benchmark: Option<String>,
    ) -> Result<Bisection, Failure> {
        let request = v1::GetBisectionRequest {
            alert: alert.0,
            benchmark,
        };
        let response = self
            .history_service()
            .get_bisection(request)
            .await?
            .into_inner();
        Ok(Bisection {
            alert: convert_field(response.alert, "alert")?,
            submission: convert_field(response.submission, "submission")?,
            cell: convert_field(response.cell, "alert's cell")?,
            method: response.method.as_str().into(),
            threshold: response.threshold,
        })
    }

    pub async fn record_bisection(
        &self,
        alert: AlertId,
        blamed_commit: Option<String>,
        note: String,
    ) -> Result<(), Failure> {
        let request = v1::RecordBisectionRequest {
            alert: alert.0,
            commit: blamed_commit,
            note,
        };
        self.history_service().record_bisection(request).await?;
        Ok(())
    }
}
