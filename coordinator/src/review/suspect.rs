//! A result that deserves a second measurement, with all that is needed to judge it.

use crate::store::points::Point;
use crate::store::provenance::Provenance;
use crate::store::series::Series;

/// Healthy cards of one model differ by a few percent.
pub const LAG: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// This one result is far above the series' level.
    Jumped,
    /// The series has a lasting step or drift that no single result showed.
    Stepped,
    /// The kernel and the emulator changed at once, so only a run of the previous kernel can tell.
    Rebuilt,
    Lags,
    Recovered {
        hit: i64,
        is_of_card: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub series: Series,
    pub claim: Claim,
    pub point: Point,
    pub now: Provenance,
    /// What the time should be, and what it seems to be.
    pub expected_ns: f64,
    pub seen_ns: f64,
    /// A new measurement confirms the claim from here up or, for a recovery, from here down.
    pub limit_ns: f64,
    /// The relative deviation of one result.
    pub noise: f64,
    pub is_new_card: bool,
    /// The card's results have been disturbed for some runs, so that is its condition and no accident.
    pub is_always_disturbed: bool,
    /// That of an open alert of unknown cause which the series is in.
    pub open_topic: Option<String>,
    /// When the new level began, if the claim holds.
    pub since: String,
    pub past: Option<Past>,
    /// Other cards with results in the series, the best witness first, each with what it should measure.
    pub siblings: Vec<(String, Option<f64>)>,
    /// Cards that have an alert of their own, and so are no witnesses.
    pub ailing: Vec<String>,
}

/// The results around the moment that it went wrong. An imported point has no provenance.
#[derive(Clone, Debug)]
pub struct Past {
    pub last_good: Point,
    pub of_last_good: Option<Provenance>,
    /// The same, but from the suspect's own card if it had any.
    pub on_card: Option<Provenance>,
    /// The first with the suspect's launch.
    pub first_bad: Provenance,
    /// The suspect's run's result with the last good one's tuning axes, if others have won since.
    pub rival: Option<Provenance>,
}

impl Suspect {
    /// The last good result, if its launch was another than that of the same configuration now.
    pub fn previous_revision(&self) -> Option<&Provenance> {
        let past = self.past.as_ref()?;
        past.of_last_good.as_ref().filter(|earlier| {
            earlier.launch_hash != past.rival.as_ref().unwrap_or(&self.now).launch_hash
        })
    }
}
