//! `alerts`: list, show and triage.

use serde_json::json;
use warpfleet_proto::{Channel, required, v1};

use crate::arguments::{AlertAction, Alerts, Global};
use crate::connection::{self, History};
use crate::failure::Failure;
use crate::output::{Listing, print_alert};

const COLUMNS: &[&str] = &["id", "state", "raised_at", "project", "summary"];

pub async fn alerts(global: &Global, Alerts { action, all }: Alerts) -> Result<(), Failure> {
    let mut client = global.history().await?;
    let (state, triage) = match action.unwrap_or(AlertAction::List) {
        AlertAction::List => {
            let records = list(
                &mut client,
                v1::ListAlertsRequest {
                    all,
                    ..Default::default()
                },
            )
            .await?;
            let if_empty = if all {
                "No alerts. Only scheduled and --track runs raise them."
            } else {
                "No open alerts."
            };
            let records = records.iter().map(|alert| json!(alert)).collect();
            return Ok(Listing {
                name: "alerts",
                columns: COLUMNS,
                records,
                if_empty,
            }
            .print(global.format)?);
        }
        AlertAction::Show { alert } => {
            let alert = required(
                client
                    .get_alert(v1::GetAlertRequest { alert })
                    .await?
                    .into_inner()
                    .alert,
                "alert",
            )?;
            return Ok(print_alert(&alert, global.format)?);
        }
        AlertAction::Acknowledge(triage) => ("acknowledged", triage),
        AlertAction::Accept(triage) => ("accepted", triage),
        AlertAction::Dismiss(triage) => ("dismissed", triage),
        AlertAction::Reopen(triage) => ("open", triage),
    };
    let request = v1::TriageAlertRequest {
        alert: triage.alert,
        state: state.into(),
        note: triage.note,
    };
    Ok(print_alert(
        &required(
            client.triage_alert(request).await?.into_inner().alert,
            "alert",
        )?,
        global.format,
    )?)
}

async fn list(
    client: &mut History,
    request: v1::ListAlertsRequest,
) -> Result<Vec<v1::Alert>, Failure> {
    let mut alerts = Vec::<v1::Alert>::new();
    loop {
        let before = alerts.last().map(|alert| alert.id);
        match client
            .list_alerts(v1::ListAlertsRequest { before, ..request })
            .await?
            .into_inner()
            .alerts
        {
            page if page.is_empty() => return Ok(alerts),
            page => alerts.extend(page),
        }
    }
}

/// Those that the run raised, extended or closed, oldest first.
pub async fn of_run(channel: Channel, run: i64) -> Result<Vec<v1::Alert>, Failure> {
    let request = v1::ListAlertsRequest {
        all: true,
        run: Some(run),
        before: None,
    };
    Ok(list(&mut connection::history(channel), request)
        .await?
        .into_iter()
        .rev()
        .collect())
}
