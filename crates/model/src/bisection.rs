//! What the coordinator tells `warpfleet bisect` about an alert.

use crate::{Alert, AlertCell, Method, Submission};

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
