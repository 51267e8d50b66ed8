//! What has happened in the simulated years, and how the reviews have done.

use std::collections::BTreeMap;
use std::fmt;

/// Something that the years must bring about, or they would prove little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Year,
    /// A year of a series that has noise.
    SeriesYear,
    CountedRun,
    RunOfOtherCode,
    RunOfOlderCommit,
    Measurement,
    RepeatedMeasurement,
    NightWithMissingResults,
    /// A planted regression that its series have shown on two nights.
    Regression,
    /// One of those that is of exactly 3%, in a single series with noise.
    HardRegression,
    /// One of those that came in the same night as a new card, driver, compiler, timer or emulator.
    RegressionWithUpgrade,
    /// A regression that a fix, a speed-up or a compiler in the same night has made up for, so that no launch shows it.
    MaskedRegression,
    CodeAlert,
    RecoveredCodeAlert,
    TrueEnvironmentAlert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A `code` alert names a range that has no planted regression.
    InnocentRange,
    /// A `code` alert has recovered while its regression is on the branch.
    EarlyRecovery,
    /// A run of another branch, a dirty tree or an older commit has counted, or has touched an alert.
    CountedWrongRun,
    /// Results were missing, and no alert told of that.
    QuietNight,
    /// `changes` lacks a slowdown that an alert has just told of.
    AlertWithoutChange,
    /// A regression did not have exactly one alert by its second night, or got a second one later.
    MissedRegression,
    MissedHardRegression,
    MissedRegressionWithUpgrade,
    FalseAlert,
    /// The newest commit of the branch was taken for an older one.
    RefusedRightRun,
    /// A `code` alert was still open at the end of the year, ten nights after its regressions had been fixed.
    StaleAlert,
}

const MOST_EXAMPLES: usize = 12;

#[derive(Default)]
pub struct Tally {
    events: BTreeMap<Event, u64>,
    /// Each fault has a line that says where it happened.
    faults: BTreeMap<Fault, Vec<String>>,
}

impl Tally {
    pub fn count(&mut self, event: Event, times: usize) {
        *self.events.entry(event).or_default() += times as u64;
    }

    pub fn note(&mut self, fault: Fault, place: String) {
        self.faults.entry(fault).or_default().push(place);
    }

    pub fn add(&mut self, other: Self) {
        for (event, times) in other.events {
            *self.events.entry(event).or_default() += times;
        }
        for (fault, places) in other.faults {
            self.faults.entry(fault).or_default().extend(places);
        }
    }

    fn events(&self, event: Event) -> f64 {
        self.events.get(&event).copied().unwrap_or(0) as f64
    }

    pub fn faults(&self, fault: Fault) -> f64 {
        self.faults.get(&fault).map_or(0, Vec::len) as f64
    }

    pub fn assert_targets_are_met(&self) {
        for event in [
            Event::RunOfOtherCode,
            Event::RunOfOlderCommit,
            Event::NightWithMissingResults,
            Event::HardRegression,
            Event::RegressionWithUpgrade,
            Event::RecoveredCodeAlert,
        ] {
            assert!(self.events(event) > 0.0, "no {event:?} has come about");
        }
        for fault in [
            Fault::InnocentRange,
            Fault::EarlyRecovery,
            Fault::CountedWrongRun,
            Fault::QuietNight,
            Fault::AlertWithoutChange,
        ] {
            assert_eq!(self.faults(fault), 0.0, "{fault:?}");
        }
        assert!(self.faults(Fault::MissedRegression) <= 0.01 * self.events(Event::Regression));
        assert!(self.faults(Fault::FalseAlert) <= self.events(Event::SeriesYear) / 100.0);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (event, times) in &self.events {
            writeln!(formatter, "{event:?}: {times}")?;
        }
        for (fault, places) in &self.faults {
            writeln!(formatter, "{fault:?}: {}", places.len())?;
            for place in places.iter().take(MOST_EXAMPLES) {
                writeln!(formatter, "    {place}")?;
            }
        }
        Ok(())
    }
}
