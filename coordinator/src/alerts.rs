//! Raises and closes alerts. Both the fleet and tracking do that, inside transactions of their own.

use warpfleet_model::{AlertId, RunId};
use warpfleet_store::alerts::{self, NewAlert};
use warpfleet_store::{Connection, SqlResult};
use warpfleet_wording::counted;

/// Extends the active alert on the same topic if there is one, so that one cause raises one alert.
pub fn raise(connection: &Connection, new: &NewAlert) -> SqlResult<AlertId> {
    let Some(active) = alerts::find_active(connection, &new.project, &new.kind, &new.topic)? else {
        return alerts::insert(connection, new);
    };
    let note = match new.cells.len() {
        0 => new.statement.clone(),
        count => format!("{} got slower.", counted(count, "cell")),
    };
    alerts::extend(connection, active, new, &note)?;
    Ok(active)
}

/// Closes an alert because the given run shows that all is well again.
pub fn close_as_recovered(connection: &Connection, alert: AlertId, run: RunId) -> SqlResult<()> {
    let note = format!("Run {run} is as it should be.");
    alerts::close(connection, alert, Some(run), &note)
}
