//! The recent history of one series: its points, the changes among them, and its entries in alerts.

use indexmap::IndexSet;
use warpfleet_analysis::{self as analysis, Level};
use warpfleet_model::{AlertId, BeforeAfter, Change};
use warpfleet_store::alerts::AlertedCell;
use warpfleet_store::points::{Reading, StoredPoint};
use warpfleet_store::series::StoredSeries;

use crate::tracking::detection::{find_changes, usable_values};

/// A change within this many points of the window's start has too few points before it to be found reliably,
/// so the stored changes are kept there.
const UNRELIABLE_POINTS: usize = 200;
/// Two analyses may place one change this many points apart.
const PLACEMENT_TOLERANCE: usize = 10;

pub struct SeriesHistory {
    pub series: StoredSeries,
    /// The oldest point comes first. Other fields and methods name points by their index in this list.
    pub points: Vec<StoredPoint>,
    pub changes: Vec<analysis::Change>,
    /// The series' entries in alerts, recovered or not.
    pub alerted_cells: Vec<AlertedCell>,
    /// The points as the analysis takes them.
    values: Vec<analysis::Point>,
}

/// How one card compares with the others of its model.
#[derive(Clone, Copy)]
pub struct CardTime {
    /// The index of the card's last point.
    pub index: usize,
    /// The card's time, in nanoseconds or as a ratio. All cards in one list use the same scale.
    pub time: f64,
}

/// What measured a point. The points from while an alert blames a card count as a separate source, so that
/// they do not move the card's usual level.
#[derive(PartialEq, Eq, Hash)]
struct Source<'a> {
    name: &'a str,
    card_alert: Option<AlertId>,
}

fn readings(points: &[StoredPoint]) -> Vec<Reading> {
    let mut sources = IndexSet::new();
    let mut readings = Vec::with_capacity(points.len());
    for point in points {
        let (number, _) = sources.insert_full(Source {
            name: &point.source,
            card_alert: point.card_alert,
        });
        readings.push(Reading {
            time_ns: point.time_ns,
            is_disturbed: point.is_disturbed,
            source: number as u32,
        });
    }
    readings
}

impl SeriesHistory {
    /// A review looks at this many points, which keeps its cost from growing with the years.
    pub const WINDOW: u32 = 1000;

    pub fn new(
        series: StoredSeries,
        points: Vec<StoredPoint>,
        alerted_cells: Vec<AlertedCell>,
    ) -> Self {
        let values = usable_values(readings(&points));
        Self {
            changes: find_changes(&series, &values),
            series,
            points,
            alerted_cells,
            values,
        }
    }

    pub fn is_emulated(&self) -> bool {
        self.series.identity.is_emulated()
    }

    /// A disturbed point is not usable, unless most points are disturbed.
    pub fn is_usable(&self, index: usize) -> bool {
        self.values[index].time_ns.is_finite()
    }

    pub fn unrecovered_cells(&self) -> impl Iterator<Item = &AlertedCell> {
        self.alerted_cells
            .iter()
            .filter(|alerted| !alerted.has_recovered)
    }

    /// What the points before `end` lead one to expect of the card that measured the point `same_card_as`.
    pub fn level(&self, end: usize, same_card_as: usize) -> Option<Level> {
        let last_confirmed = self
            .points
            .partition_point(|point| Some(point.at) < self.series.level_since);
        let last_detected = self
            .changes
            .iter()
            .map(|change| change.index)
            .rfind(|&index| index < end);
        let start = last_confirmed.max(last_detected.unwrap_or(0));
        analysis::level(&self.values[..end], start, self.values[same_card_as].source)
    }

    /// The steady time of each card that has taken turns with others, relative to the fastest of them.
    pub fn steady_card_times(&self) -> Vec<CardTime> {
        let mut times = Vec::new();
        for (source, time) in analysis::offsets(&self.values) {
            if let Some(index) = self.values.iter().rposition(|value| value.source == source) {
                times.push(CardTime { index, time });
            }
        }
        times
    }

    /// All of the series' changes: the `stored` ones from before the window, and those just found within it.
    pub fn revise_changes(&self, stored: &[Change]) -> Vec<Change> {
        let boundary = self.first_reliable_index(stored);
        let older = stored
            .iter()
            .filter(|change| self.index_of(change) < boundary);
        let found = self
            .changes
            .iter()
            .filter(|change| change.index >= boundary);
        older
            .cloned()
            .chain(found.map(|change| self.with_dates(change)))
            .collect()
    }

    /// The index from which the changes that were found in the window replace the stored ones.
    fn first_reliable_index(&self, stored: &[Change]) -> usize {
        let is_whole_series = self.points.len() < Self::WINDOW as usize;
        if is_whole_series {
            return 0;
        }
        let mut change_indices: Vec<_> =
            stored.iter().map(|change| self.index_of(change)).collect();
        change_indices.extend(self.changes.iter().map(|change| change.index));
        // Where no change is near the boundary, none can be lost or doubled.
        (UNRELIABLE_POINTS..3 * UNRELIABLE_POINTS)
            .find(|&boundary| {
                change_indices
                    .iter()
                    .all(|index| index.abs_diff(boundary) > PLACEMENT_TOLERANCE)
            })
            .unwrap_or(UNRELIABLE_POINTS)
    }

    fn index_of(&self, change: &Change) -> usize {
        self.points.partition_point(|point| point.at < change.at)
    }

    fn with_dates(&self, change: &analysis::Change) -> Change {
        let first = &self.points[change.index];
        let previous = self.points[..change.index].last();
        Change {
            at: first.at,
            times_ns: BeforeAfter {
                before: change.before_ns,
                after: change.after_ns,
            },
            is_drift: change.is_drift,
            commits: BeforeAfter {
                before: previous.and_then(|point| point.commit.clone()),
                after: first.commit.clone(),
            },
            coincides_with: None,
            cause: None,
            alert: None,
        }
    }
}
