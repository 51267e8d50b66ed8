//! An anomaly: a new point that departs from its series' past, and so deserves a second measurement.

use warpfleet_model::{AlertCellId, ResultId, UtcTime};
use warpfleet_store::points::StoredPoint;
use warpfleet_store::series::StoredSeries;

/// What seems to have happened. Measuring again confirms or refutes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// This one result is far above the series' level.
    Jumped,
    /// The series has a lasting step or drift that no single result showed.
    Stepped,
    /// The emulator has changed, and perhaps the kernel too. Only running the previous kernel on the new
    /// emulator can tell whether the kernel got slower.
    EmulatorChanged,
    /// This card is slower than another card of its model.
    CardLags,
    /// A series that is in an alert is back at its old level.
    Recovered {
        cell: AlertCellId,
        /// The alert blamed one card, and not the series as a whole.
        is_of_card: bool,
        /// The last result before the slowdown, for an emulated series only. If the new result has the same
        /// launch, the series has recovered whatever its time.
        last_good_result: Option<ResultId>,
    },
}

#[derive(Clone, Debug)]
pub struct Anomaly {
    pub series: StoredSeries,
    pub claim: Claim,
    pub point: StoredPoint,
    /// The point's index in the series' history.
    pub index: usize,
    pub result: ResultId,
    pub expected_ns: f64,
    pub seen_ns: f64,
    /// A new measurement confirms a slowdown at or above this time, and a recovery at or below it.
    pub limit_ns: f64,
    /// The relative standard deviation of one result.
    pub noise: f64,
    /// The series has no earlier result from this card.
    pub is_new_card: bool,
    /// The card's results have been disturbed for several runs, so that is its normal condition.
    pub is_always_disturbed: bool,
    /// The topic of an active alert of unknown cause that the series is in already.
    pub open_topic: Option<String>,
    /// When the new level began, if the claim holds.
    pub since: UtcTime,
    /// The index of the last point that still had the old level.
    pub last_good: Option<usize>,
    /// The other cards with results in the series. The most useful one to compare with comes first.
    pub siblings: Vec<Sibling>,
    /// These cards have alerts of their own, so they are of no use for comparison.
    pub blamed_cards: Vec<String>,
}

/// Another card of the same model.
#[derive(Clone, Debug)]
pub struct Sibling {
    pub uuid: String,
    /// What the card should measure if nothing has changed for it.
    pub expected_ns: Option<f64>,
}
