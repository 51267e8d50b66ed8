//! `alerts`: lists, shows and triages alerts.

use warpfleet_model::{Alert, AlertState};

use crate::arguments::{AlertAction, Alerts, Triage};
use crate::client::Client;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Format, Listing, print_alert};

pub async fn alerts(context: &Context, options: Alerts) -> Result<(), Failure> {
    let client = context.client().await?;
    let alert = match options.action.unwrap_or(AlertAction::List) {
        AlertAction::List => return list(&client, options.all, context.format).await,
        AlertAction::Show { alert } => client.alert(alert).await?,
        AlertAction::Acknowledge(triage) => {
            set_state(&client, triage, AlertState::Acknowledged).await?
        }
        AlertAction::Accept(triage) => set_state(&client, triage, AlertState::Accepted).await?,
        AlertAction::Dismiss(triage) => set_state(&client, triage, AlertState::Dismissed).await?,
        AlertAction::Reopen(triage) => set_state(&client, triage, AlertState::Open).await?,
    };
    Ok(print_alert(&alert, context.format)?)
}

async fn set_state(client: &Client, triage: Triage, state: AlertState) -> Result<Alert, Failure> {
    client.triage_alert(triage.alert, state, triage.note).await
}

async fn list(client: &Client, with_closed: bool, format: Format) -> Result<(), Failure> {
    let listing = Listing::<Alert> {
        name: "alerts",
        columns: vec![
            Column::new("id", |alert| Field::number(alert.id)),
            Column::new("state", |alert| Field::text(alert.state)),
            Column::named("raised", "raised_at", |alert| {
                Field::TimeOfDay(alert.raised_at)
            }),
            Column::new("project", |alert| Field::text(&alert.project)),
            Column::new("summary", |alert| Field::text(&alert.summary)),
        ],
        if_empty: if with_closed {
            "No alerts. Only scheduled and --track runs raise them."
        } else {
            "No open alerts."
        },
    };
    Ok(listing.print(&client.alerts(with_closed).await?, format)?)
}
