//! What is known of a change's cause, as the last columns of a table of changes.

use serde::Serialize;
use warpfleet_model::{AlertId, Change, ChangeCause, Novelty};

use crate::html::url;
use crate::view::{Column, Field};

#[derive(Serialize)]
pub struct CauseFields {
    coincides_with: Option<Novelty>,
    cause: Option<ChangeCause>,
    alert: Option<AlertId>,
}

impl CauseFields {
    pub fn new(change: &Change) -> Self {
        Self {
            coincides_with: change.coincides_with.clone(),
            cause: change.cause.clone(),
            alert: change.alert,
        }
    }
}

pub fn columns<R: AsRef<CauseFields>>() -> [Column<R>; 3] {
    [
        Column::new("With a new", "coincides_with", |row| {
            Field::optional_text(row.as_ref().coincides_with.as_ref())
        }),
        Column::new("Cause", "cause", |row| {
            Field::optional_text(row.as_ref().cause.as_ref())
        }),
        Column::new("Alert", "alert", |row| {
            let alert = row.as_ref().alert;
            Field::optional_text(alert).link(&alert.map(url::alert))
        }),
    ]
}
