//! Which cells and which figure of a sweep are shown, and how.

use indexmap::IndexMap;
use warpfleet_model::{DerivedMetric, Metric};
use warpfleet_wording::{count, duration, rounded};

use crate::chart::{Scaling, Unit, ValueMode};

#[derive(Clone)]
pub struct Settings<'a> {
    /// It is `None` if no axis varies.
    pub x_axis: Option<&'a str>,
    /// The other axes that vary. Each is held at one value, or is `None` and so is free to take
    /// them all.
    pub other_axes: IndexMap<&'a str, Option<String>>,
    pub metric: Metric,
    /// In relative mode, each figure is divided by the same target's first figure in the same
    /// group.
    pub value_mode: ValueMode,
    pub scaling: Scaling,
}

impl Settings<'_> {
    pub(super) fn free_axes(&self) -> impl Iterator<Item = &str> {
        let free = self.other_axes.iter().filter(|(_, held)| held.is_none());
        free.map(|(&axis, _)| axis)
    }

    /// Each axis that is held, with its value.
    pub(super) fn held_axes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.other_axes
            .iter()
            .filter_map(|(&axis, held)| Some((axis, held.as_deref()?)))
    }

    pub(super) fn is_relative(&self) -> bool {
        self.value_mode == ValueMode::Relative
    }

    pub(super) fn unit(&self) -> Unit {
        if self.is_relative() {
            return Unit::Factor;
        }
        match self.metric {
            Metric::Derived(DerivedMetric::Slowdown) => Unit::Factor,
            Metric::Derived(DerivedMetric::Time) => Unit::Nanoseconds,
            _ => Unit::Plain,
        }
    }

    pub(super) fn figure_title(&self) -> String {
        let title = self.metric.title();
        if self.is_relative() {
            format!("{title}, relative to the first")
        } else {
            title.into()
        }
    }

    pub(super) fn figure_text(&self, figure: f64) -> String {
        match self.unit() {
            Unit::Nanoseconds => duration(figure),
            Unit::Factor => rounded(figure) + "×",
            Unit::Plain => count(figure),
        }
    }
}
