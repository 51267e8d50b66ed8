//! What the coordinator tells `warpfleet bisect` about an alert.

use crate::{Alert, AlertCell, Method, Submission};

/// Each run of a bisection has a label of this name, whose value is the alert's number.
pub const BISECTION_LABEL: &str = "bisects_alert";

/// What it takes to measure one of an alert's cells at other commits.
pub struct Bisection {
    pub alert: Alert,
    pub cell: AlertCell,
    /// The files and options of the run that raised the alert, narrowed to the cell's series. It has no
    /// modules or data, since those differ from commit to commit.
    pub submission: Submission,
    pub method: Method,
    /// The least change that matters, as a share of the time.
    pub threshold: f64,
}
