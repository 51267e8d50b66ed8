//! The options of a series' page: read from the address, and set by controls.

use jiff::SignedDuration;
use maud::{Markup, html};
use warpfleet_model::UtcTime;
use warpfleet_store::series::StoredSeries;

use crate::chart::{Scaling, ValueMode};
use crate::html::values;
use crate::problem::Problem;
use crate::view::controls::{self, Choice};
use crate::view::{OptionValue, View};

pub struct Options {
    pub range: TimeRange,
    pub value_mode: ValueMode,
    pub scaling: Scaling,
    /// The targets whose series are laid over the page's own.
    pub overlaid_targets: Vec<String>,
}

/// How far the chart reaches back from the series' newest point.
#[derive(Clone, Copy)]
pub struct TimeRange {
    days: Option<i64>,
    text: &'static str,
    label: &'static str,
}

const RANGES: [TimeRange; 4] = [
    TimeRange {
        days: Some(60),
        text: "60",
        label: "60 days",
    },
    TimeRange {
        days: Some(180),
        text: "180",
        label: "half a year",
    },
    TimeRange {
        days: Some(365),
        text: "365",
        label: "a year",
    },
    TimeRange {
        days: None,
        text: "all",
        label: "all",
    },
];

impl TimeRange {
    /// Returns `None` if the range has no start.
    pub fn start_before(self, end: UtcTime) -> Option<UtcTime> {
        let length = SignedDuration::from_hours(24 * self.days?);
        let start = end.timestamp().checked_sub(length).ok()?;
        Some(start.into())
    }
}

impl OptionValue for TimeRange {
    fn text(&self) -> &str {
        self.text
    }

    fn label(&self) -> &str {
        self.label
    }
}

impl Options {
    pub fn read(view: &View, other_targets: &[StoredSeries]) -> Result<Self, Problem> {
        let options = Self {
            range: view.choice("days", &RANGES)?,
            value_mode: ValueMode::of(view)?,
            scaling: Scaling::of(view, Scaling::Linear)?,
            overlaid_targets: view.all_values("with").map(String::from).collect(),
        };
        for target in &options.overlaid_targets {
            if !other_targets
                .iter()
                .any(|other| other.identity.target == *target)
            {
                return Err(Problem::bad_request(format!(
                    "This cell has no other series on “{target}”."
                )));
            }
        }
        Ok(options)
    }

    pub fn controls(&self, view: &View, other_targets: &[StoredSeries]) -> Markup {
        let overlays: Vec<Choice> = other_targets
            .iter()
            .map(|other| self.overlay_toggle(view, &other.identity.target))
            .collect();
        html! {
            div.controls {
                (controls::switch(view, "Range", "days", self.range, &RANGES))
                (self.value_mode.control(view))
                (self.scaling.control(view))
            }
            (controls::choices("Lay over", &overlays))
        }
    }

    /// A link that lays the target's series over the chart, or takes it off if it is there.
    fn overlay_toggle(&self, view: &View, target: &str) -> Choice {
        let mut targets: Vec<&str> = self.overlaid_targets.iter().map(String::as_str).collect();
        let is_chosen = targets.contains(&target);
        if is_chosen {
            targets.retain(|&other| other != target);
        } else {
            targets.push(target);
        }
        Choice {
            label: values::target(target),
            url: view.url_with("with", &targets),
            is_chosen,
        }
    }
}
