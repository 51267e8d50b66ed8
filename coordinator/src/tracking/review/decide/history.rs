//! The recent history of one series: its points, the changes among them, and its entries in alerts.

use warpfleet_analysis::{self as analysis, Levels};
use warpfleet_model::{ChangeCause, UtcTime};
use warpfleet_store::alerts::AlertedCell;
use warpfleet_store::changes::StoredChange;
use warpfleet_store::points::{Place, Readings, StoredPoint};
use warpfleet_store::series::StoredSeries;
use warpfleet_store::steps::Step;

use crate::tracking::detection::{
    IndexedStep, detect, list_changes, usable_values, values_of_timer,
};

/// A change within this many points of the window's start has too few points before it to be found reliably,
/// so the stored changes are kept there.
const UNRELIABLE_POINTS: usize = 200;
/// Two analyses may place one change this many points apart.
const PLACEMENT_TOLERANCE: usize = 10;

pub struct SeriesHistory {
    pub series: StoredSeries,
    /// The oldest point comes first. Other fields and methods name points by their index in this list.
    pub points: Vec<StoredPoint>,
    /// What the detector finds, whether or not a review has settled it.
    pub changes: Vec<analysis::Change>,
    /// The steps that reviews have settled, oldest first.
    pub steps: Vec<IndexedStep>,
    /// The series' entries in alerts, as far as they have not recovered. The oldest comes first.
    pub alerted_cells: Vec<AlertedCell>,
    readings: Readings,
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

fn index_of(points: &[StoredPoint], position: UtcTime) -> usize {
    points.partition_point(|point| point.position < position)
}

impl SeriesHistory {
    /// A review looks at this many points, which keeps its cost from growing with the years.
    pub const WINDOW: u32 = 1000;

    pub fn new(
        series: StoredSeries,
        points: Vec<StoredPoint>,
        steps: Vec<Step>,
        alerted_cells: Vec<AlertedCell>,
    ) -> Self {
        let readings = Readings::of(&points);
        let values = usable_values(&readings);
        let steps = steps.into_iter().map(|step| IndexedStep {
            index: index_of(&points, step.position),
            step,
        });
        Self {
            changes: detect(&series, &readings, &values),
            steps: steps.collect(),
            series,
            points,
            alerted_cells,
            readings,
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

    /// The number by which `Levels` knows the card of this point.
    pub fn source_of(&self, index: usize) -> u32 {
        self.values[index].source
    }

    /// The index of the first point at or after a position.
    pub fn index_of(&self, position: UtcTime) -> usize {
        index_of(&self.points, position)
    }

    /// The last settled step that has given the whole series a new level.
    pub fn last_step(&self) -> Option<&IndexedStep> {
        self.steps.iter().rfind(|indexed| !indexed.step.is_of_card)
    }

    /// No earlier point is a measure for a new one, since reviews have dealt with the steps before this index.
    pub fn settled_start(&self) -> usize {
        self.last_step().map_or(0, |indexed| indexed.index)
    }

    /// The index at which the level of the points before `end` began.
    pub fn level_start(&self, end: usize) -> usize {
        let detected = self.changes.iter().map(|change| change.index);
        let last_detected = detected.filter(|&index| index < end).max();
        self.settled_start().max(last_detected.unwrap_or(0))
    }

    /// What the points before `end` lead one to expect of results from the timer of the point `same_timer_as`.
    pub fn levels(&self, end: usize, same_timer_as: usize) -> Option<Levels> {
        let timer = &self.points[same_timer_as].source.timer;
        let values = values_of_timer(&self.readings, &self.values[..end], timer);
        Levels::new(&values, self.level_start(end))
    }

    /// The factor by which the settled steps after the point `index` have moved the time, as far as their causes
    /// are among `causes`.
    pub fn moved_since(&self, index: usize, causes: &[ChangeCause]) -> f64 {
        let mut factor = 1.0;
        for later in self.steps.iter().filter(|later| later.index > index) {
            if let Some(settlement) = &later.step.settlement
                && causes.contains(&settlement.cause)
            {
                factor *= settlement.times_ns.after / settlement.times_ns.before;
            }
        }
        factor
    }

    /// The steady time of each card that has taken turns with others, relative to the fastest of them. Only the
    /// timer of the point `same_timer_as` counts.
    pub fn steady_card_times(&self, same_timer_as: usize) -> Vec<CardTime> {
        let timer = &self.points[same_timer_as].source.timer;
        let values = values_of_timer(&self.readings, &self.values, timer);
        let mut times = Vec::new();
        for (source, time) in analysis::offsets(&values) {
            if let Some(index) = values.iter().rposition(|value| value.source == source) {
                times.push(CardTime { index, time });
            }
        }
        times
    }

    /// All of the series' changes: the `stored` ones from before the window, and those just found within it.
    pub fn revise_changes(&self, stored: &[StoredChange]) -> Vec<StoredChange> {
        let boundary = self.first_reliable_index(stored);
        let mut changes = stored.to_vec();
        changes.retain(|change| self.index_of(change.position) < boundary);

        let found = list_changes(
            &self.series,
            &self.readings,
            &self.values,
            &self.changes,
            &self.steps,
        );
        for change in found.into_iter().filter(|change| change.index >= boundary) {
            let place = self.place_of(change.index);
            changes.push(change.at(place));
        }
        changes
    }

    /// The index from which the changes that were found in the window replace the stored ones.
    fn first_reliable_index(&self, stored: &[StoredChange]) -> usize {
        let is_whole_series = self.points.len() < Self::WINDOW as usize;
        if is_whole_series {
            return 0;
        }
        let mut change_indices: Vec<_> = stored
            .iter()
            .map(|change| self.index_of(change.position))
            .collect();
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

    fn place_of(&self, index: usize) -> Place {
        let point = &self.points[index];
        let previous = self.points[..index].last();
        Place {
            position: point.position,
            at: point.at,
            commit: point.commit.clone(),
            previous_commit: previous.and_then(|previous| previous.commit.clone()),
        }
    }
}
