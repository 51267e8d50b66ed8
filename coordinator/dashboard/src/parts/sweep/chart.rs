//! A sweep as a chart, with a line for each target.

use maud::{Markup, html};
use warpfleet_model::describe_cell;

use super::{Entry, Groups, Settings, Sweep, SweepTarget};
use crate::chart::{Chart, Dot, Line, Mark, MarkKind, Scale};
use crate::view::View;

impl<'a> Sweep<'a> {
    /// Returns `None` if no cell has a figure that can be drawn.
    pub fn chart(&self, view: &View, settings: &Settings<'_>) -> Option<Markup> {
        let groups = self.groups(settings);
        let mut lines = Vec::new();
        for target in self.targets() {
            lines.push(self.line(view, settings, &groups, target));
        }

        let x_title = settings.x_axis.unwrap_or_default().to_owned();
        let y_title = settings.figure_title();
        let x_labels = groups.values().flat_map(|group| group.keys().cloned());
        let chart = Chart {
            description: format!("{y_title} against {x_title}, with a line for each target"),
            x_scale: Scale::of_labels(x_labels),
            x_title,
            y_title,
            y_unit: settings.unit(),
            y_scaling: settings.scaling,
            y_starts_at_zero: true,
            lines,
            marks: group_marks(settings, &groups),
        };
        chart.draw()
    }

    /// The line has a segment for each group.
    fn line(
        &self,
        view: &View,
        settings: &Settings<'_>,
        groups: &Groups<'a>,
        target: SweepTarget,
    ) -> Line {
        let mut segments = Vec::new();
        let mut group_start = 0;
        for group in groups.values() {
            let mut dots = Vec::new();
            for (position, entry) in self
                .entries(settings, group, &target)
                .into_iter()
                .enumerate()
            {
                let Some(Entry {
                    cell,
                    figure: Some(figure),
                }) = entry
                else {
                    continue;
                };
                let cell_name = describe_cell(&cell.result.benchmark, &cell.result.axes);
                dots.push(Dot {
                    x: (group_start + position) as f64,
                    y: figure,
                    margin: 0.0,
                    tooltip: format!(
                        "{cell_name} on {}: {}",
                        target.name,
                        settings.figure_text(figure)
                    ),
                    url: self.url_of(view, cell),
                });
            }
            segments.push(dots);
            group_start += group.len();
        }
        Line {
            target: target.name,
            segments,
        }
    }

    /// A sentence that names the axes that have the same value throughout the chart.
    pub fn constant_axes(&self, settings: &Settings<'_>) -> Markup {
        let mut constants = Vec::new();
        for (axis, value) in settings.held_axes() {
            constants.push(format!("{axis}={value}"));
        }
        for (axis, values) in &self.axes {
            if values.len() == 1 {
                constants.push(format!("{axis}={}", values[0]));
            }
        }

        html! {
            @if !constants.is_empty() {
                p.muted { "At " (constants.join(", ")) "." }
            }
        }
    }
}

/// A title over each group, and a rule between one group and the next.
fn group_marks(settings: &Settings<'_>, groups: &Groups<'_>) -> Vec<Mark> {
    let mut marks = Vec::new();
    if settings.free_axes().next().is_none() {
        return marks;
    }

    let mut left_edge = -0.5;
    for (free_values, group) in groups {
        if !marks.is_empty() {
            marks.push(Mark {
                x: left_edge,
                kind: MarkKind::Rule,
                label: String::new(),
                tooltip: String::new(),
            });
        }

        let title = group_title(settings, free_values);
        let width = group.len() as f64;
        marks.push(Mark {
            x: left_edge + width / 2.0,
            kind: MarkKind::Group,
            label: title.clone(),
            tooltip: title,
        });
        left_edge += width;
    }
    marks
}

fn group_title(settings: &Settings<'_>, free_values: &[String]) -> String {
    let mut parts = Vec::new();
    for (axis, value) in settings.free_axes().zip(free_values) {
        parts.push(format!("{axis}={value}"));
    }
    parts.join(" ")
}
