//! An anomaly: a point that departs from its series' past, and so deserves a second measurement.

use warpfleet_analysis::Spread;
use warpfleet_model::{AlertId, ResultId, UtcTime};
use warpfleet_store::alerts::AlertedCell;
use warpfleet_store::points::StoredPoint;
use warpfleet_store::series::StoredSeries;

/// What seems to have happened. Measuring again confirms or refutes it.
#[derive(Clone, Debug)]
pub enum Claim {
    /// This one result is far above the series' level.
    Jumped,
    /// The series has a lasting step that no single result showed.
    Stepped,
    /// The series has been rising gradually.
    Drifted,
    /// The launch has changed, and the series cannot rule out that it is slower. Only measuring both revisions can.
    MayBeSlower,
    /// The launch has changed, and seems to be faster.
    MayBeFaster,
    /// This card is slower than another card of its model.
    CardLags,
    /// An earlier result raised an alert, but could not be measured again then.
    Unconfirmed {
        cell: AlertedCell,
        /// The results since then have been just as slow.
        has_lasted: bool,
    },
    /// A series that is in an alert about its environment or its card is back at its old level.
    LevelRecovered(AlertedCell),
    /// A launch that had got slower may be as fast as it was before that.
    LaunchRecovered(LaunchRecovery),
}

#[derive(Clone, Debug)]
pub struct LaunchRecovery {
    pub cell: AlertedCell,
    /// The series' last results show the recovery well enough, if nothing can be measured again.
    pub is_evident: bool,
    /// The series' other slowdowns of the launch that have not recovered.
    pub other_cells: Vec<AlertedCell>,
}

#[derive(Clone, Debug)]
pub struct Anomaly {
    pub series: StoredSeries,
    pub claim: Claim,
    pub point: StoredPoint,
    /// The point's index in the series' history.
    pub index: usize,
    pub result: ResultId,
    /// It is infinite if the series' past predicts no time for this point.
    pub expected_ns: f64,
    pub seen_ns: f64,
    /// A new measurement at or above this time shows that the level has risen, and one at or below it shows a
    /// recovery. For a slowdown it is infinite if the level rests on too little evidence.
    pub limit_ns: f64,
    /// The median of the series' recent results, on any card and with any driver, as far as the code is as fast as it
    /// is now. A time that the series has mostly had lately is no news unless something explains it.
    pub recent_ns: Option<f64>,
    pub noise: Noise,
    /// The series has no earlier result from this card.
    pub is_new_card: bool,
    /// The card's results have been disturbed for several runs, so that is its normal condition.
    pub is_always_disturbed: bool,
    /// The result before this one was far above the level too.
    pub is_repeated: bool,
    /// An active alert of unknown cause that the series is in already.
    pub unexplained_alert: Option<AlertId>,
    /// The position at which the new level began, if the claim holds.
    pub since: UtcTime,
    /// The index of the last point that surely still had the old level.
    pub last_good: Option<usize>,
    /// The position at which a new emulator, profile or timer gave its first time, if no review has settled that.
    pub upgrade: Option<UtcTime>,
    /// The other cards with results in the series. The most useful one to compare with comes first.
    pub siblings: Vec<Sibling>,
    /// These cards have alerts of their own, so they are of no use for comparison.
    pub blamed_cards: Vec<String>,
}

/// The relative standard deviation of one result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    /// This errs on the high side, for judging a result by the level.
    pub cautious: f64,
    /// This is the best estimate, for comparing two revisions.
    pub likely: Spread,
    /// The series is long enough to show its own noise.
    pub is_known: bool,
}

/// Another card of the same model.
#[derive(Clone, Debug)]
pub struct Sibling {
    pub uuid: String,
    /// What the card should measure if nothing has changed for it.
    pub expected_ns: Option<f64>,
}
