//! Line charts, with a line for each target.

mod options;
mod scale;
mod svg;
mod time_scale;

use maud::{Markup, html};

pub use self::options::{Scaling, ValueMode};
pub use self::scale::{Scale, Unit};
use crate::html::values;

/// The style sheet has the classes `c0` to `c11`.
const COLOURS: usize = 12;
/// No scale can be laid out for a value above this, or below its reciprocal.
const LARGEST_VALUE: f64 = 1e30;

pub struct Chart {
    /// A text for those who cannot see the chart.
    pub description: String,
    pub x_scale: Scale,
    pub x_title: String,
    pub y_title: String,
    pub y_unit: Unit,
    pub y_scaling: Scaling,
    /// This holds only for a linear scale.
    pub y_starts_at_zero: bool,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
}

pub struct Line {
    pub target: String,
    /// The dots of one segment are joined to each other, but not to those of the next.
    pub segments: Vec<Vec<Dot>>,
}

impl Line {
    pub fn dots(&self) -> impl DoubleEndedIterator<Item = &Dot> {
        self.segments.iter().flatten()
    }

    fn is_emulated(&self) -> bool {
        values::is_emulated(&self.target)
    }
}

#[derive(Default)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    /// Half the width of the confidence interval of `y`.
    pub margin: f64,
    /// A dot without a tooltip gets no circle, and is only a corner of its line.
    pub tooltip: String,
    pub url: Option<String>,
}

impl Dot {
    /// The lower end of the dot's interval, which is cut off so that it stays above zero.
    fn lower_bound(&self) -> f64 {
        (self.y - self.margin).max(self.y / 2.0)
    }

    fn is_drawable(&self, scaling: Scaling) -> bool {
        if self.y == 0.0 {
            return scaling == Scaling::Linear;
        }
        1.0 / LARGEST_VALUE < self.y && self.y < LARGEST_VALUE
    }
}

/// Something that is noted at one position on the x axis.
pub struct Mark {
    pub x: f64,
    pub kind: MarkKind,
    pub label: String,
    pub tooltip: String,
}

/// Each kind is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MarkKind {
    Change,
    Driver,
    Commit,
    /// The title over a group of positions.
    Group,
    /// The line between two groups.
    Rule,
}

/// The kinds of mark that the legend explains, each with its words.
const MARKS_IN_LEGEND: [(MarkKind, &str); 3] = [
    (MarkKind::Change, "change"),
    (MarkKind::Driver, "new driver"),
    (MarkKind::Commit, "new commit"),
];

impl Chart {
    /// Returns `None` if no dot can be drawn.
    pub fn draw(mut self) -> Option<Markup> {
        self.remove_undrawable_dots();
        if self.lines.is_empty() {
            return None;
        }

        let y_scale = self.y_scale();
        Some(html! {
            figure.chart {
                @for layout in &svg::LAYOUTS {
                    (svg::draw(&self, layout, &y_scale).unwrap_or_default())
                }
                (self.legend())
            }
        })
    }

    fn dots(&self) -> impl Iterator<Item = &Dot> {
        self.lines.iter().flat_map(Line::dots)
    }

    fn remove_undrawable_dots(&mut self) {
        for line in &mut self.lines {
            for segment in &mut line.segments {
                segment.retain(|dot| dot.is_drawable(self.y_scaling));
            }
        }
        self.lines.retain(|line| line.dots().next().is_some());
    }

    /// The scale covers each dot's confidence interval, but only from half to twice the dot's
    /// value, so that one very wide interval does not flatten the chart.
    fn y_scale(&self) -> Scale {
        let mut lowest = f64::INFINITY;
        let mut highest = f64::NEG_INFINITY;
        for dot in self.dots() {
            lowest = lowest.min(dot.lower_bound());
            highest = highest.max((dot.y + dot.margin).min(dot.y * 2.0));
        }

        match self.y_scaling {
            Scaling::Logarithmic => Scale::logarithmic(lowest..highest, self.y_unit),
            Scaling::Linear if self.y_starts_at_zero => Scale::linear(0.0..highest, self.y_unit),
            Scaling::Linear => Scale::linear(lowest..highest, self.y_unit),
        }
    }

    /// If a chart has emulated lines, its first measured line is drawn in the colour of text to
    /// stand out.
    fn highlighted_line(&self) -> Option<usize> {
        if !self.lines.iter().any(Line::is_emulated) {
            return None;
        }
        self.lines.iter().position(|line| !line.is_emulated())
    }

    /// The classes that give a line its dashes and its colour.
    fn classes_of_line(&self, index: usize) -> String {
        let kind = if self.lines[index].is_emulated() {
            "emulated"
        } else {
            "measured"
        };
        let colour = match self.highlighted_line() {
            Some(highlighted) if highlighted == index => return format!("line {kind} ink"),
            // The highlighted line uses up no colour.
            Some(highlighted) if highlighted < index => index - 1,
            _ => index,
        };
        format!("line {kind} c{}", colour % COLOURS)
    }

    /// The narrow layout has no room to name the lines at their ends, so its legend names them.
    fn legend(&self) -> Markup {
        html! {
            figcaption {
                @for (index, line) in self.lines.iter().enumerate() {
                    span.narrow {
                        (swatch(&self.classes_of_line(index)))
                        (values::target(&line.target))
                    }
                }
                @if !self.lines.iter().all(Line::is_emulated) {
                    span.wide { (swatch("line measured")) "measured" }
                }
                @if self.lines.iter().any(Line::is_emulated) {
                    span.wide { (swatch("line emulated")) "emulated" }
                }
                @if self.dots().any(|dot| dot.margin > 0.0) {
                    span { i.key.band {} "95% interval" }
                }
                @for (kind, words) in MARKS_IN_LEGEND {
                    @if self.marks.iter().any(|mark| mark.kind == kind) {
                        span { i class={ "key " (kind) } {} (words) }
                    }
                }
            }
        }
    }
}

fn swatch(classes: &str) -> Markup {
    html! {
        svg class={ "swatch " (classes) } viewBox="0 0 28 10" aria-hidden="true" {
            polyline points="0,5 28,5" {}
            circle cx="14" cy="5" r="3" {}
        }
    }
}
