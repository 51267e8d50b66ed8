//! The records and the columns of a table of alerts.

use serde::Serialize;
use warpfleet_model::Alert;

use super::alert_card;
use crate::html::url;
use crate::view::{Column, Field};

#[derive(Serialize)]
pub struct AlertRecord {
    #[serde(flatten)]
    alert: Alert,
    change: Option<f64>,
    url: String,
}

pub fn records(alerts: Vec<Alert>) -> Vec<AlertRecord> {
    let mut records = Vec::new();
    for alert in alerts {
        records.push(AlertRecord {
            change: alert_card::slowdown(&alert),
            url: url::alert(alert.id),
            alert,
        });
    }
    records
}

pub fn columns() -> Vec<Column<AlertRecord>> {
    vec![
        Column::new("Alert", "id", |row| {
            Field::text(row.alert.id).link(&row.url)
        }),
        Column::new("State", "state", |row| Field::badge(row.alert.state)),
        Column::new("Change", "change", |row| Field::change(row.change)),
        Column::new("Summary", "summary", |row| {
            Field::text(&row.alert.summary).link(&row.url)
        }),
        Column::new("Raised", "raised_at", |row| {
            Field::time_of_day(row.alert.raised_at)
        }),
    ]
}
