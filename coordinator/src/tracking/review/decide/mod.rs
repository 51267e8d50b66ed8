//! The decisions of a review, as pure functions: no database, no clock and no fleet.
//!
//! In the order in which a review takes them:
//!
//! 1. `tuning` says which series each of the run's results joins.
//! 2. `compare` compares the run's points with one series' `history`, and finds anomalies.
//! 3. `suspect` joins an anomaly to the results around it, and `screening` collects the suspects.
//! 4. `confirmation` says what to measure again, and takes the medians of the new measurements.
//! 5. `verdict` says whether a suspect is real, and `cause` says why.
//! 6. `conclusion` says which alerts to raise and to close, with the help of `grouping` and `gaps`.

mod cause;
mod compare;
mod conclusion;
mod confirmation;
mod gaps;
mod grouping;
mod history;
mod screening;
mod suspect;
#[cfg(test)]
mod tests;
mod tuning;
mod verdict;

pub use self::compare::{Anomaly, Expectation, compare};
pub use self::conclusion::{Conclusion, NewLevel, conclude};
pub use self::confirmation::{
    ConfirmationPlan, Obstacle, Remeasurement, RepeatedResults, targets_to_wait_for,
};
pub use self::gaps::incomplete_run_alert;
pub use self::history::SeriesHistory;
pub use self::screening::{RunScreening, SeriesScreening};
pub use self::suspect::{KnownResults, Suspect};
pub use self::tuning::{Placement, TuningWinners};

/// Healthy cards of one model differ by a few percent. One that is slower than another by this share lags.
const CARD_TOLERANCE: f64 = 0.05;
