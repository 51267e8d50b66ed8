//! Draws a chart as SVG.
//!
//! Plotters lays out the axes. The data is set over them as elements of our own, because each needs
//! a class, a tooltip or a link.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::CoordTranslate;
use plotters::coord::cartesian::Cartesian2d;
use plotters::prelude::{BLACK, ChartBuilder, IntoDrawingArea, SVGBackend, TRANSPARENT};

use super::{Chart, Dot, Line, Mark, MarkKind, Scale, Scaling};
use crate::html::values;

/// These two sizes are in pixels.
const CHARACTER_WIDTH: usize = 7;
const LABEL_HEIGHT: i32 = 15;
const MAX_LINE_NAME_CHARACTERS: usize = 24;
/// A line with more dots than this gets small dots in the wide layout, and none in the narrow one.
const MAX_LARGE_DOTS: usize = 45;

pub(super) struct Layout {
    class: &'static str,
    width: u32,
    height: u32,
    /// There is room to name the lines at their ends, and to draw every dot.
    is_wide: bool,
}

/// Every chart is drawn in both layouts. The style sheet shows the one that fits the screen, so
/// that text has the same size on a phone and on a desktop.
pub(super) const LAYOUTS: [Layout; 2] = [
    Layout {
        class: "wide",
        width: 1040,
        height: 420,
        is_wide: true,
    },
    Layout {
        class: "narrow",
        width: 360,
        height: 300,
        is_wide: false,
    },
];

#[derive(Clone, Copy, Default)]
struct Pixel {
    x: i32,
    y: i32,
}

/// Returns `None` if Plotters fails.
pub(super) fn draw(chart: &Chart, layout: &Layout, y_scale: &Scale) -> Option<Markup> {
    let line_names = line_names(chart, layout);
    let right_margin = if line_names.is_empty() {
        14
    } else {
        widest_text(&line_names) * 9 / 8 + 30
    };
    let plot = Plot::lay_out(chart, layout, y_scale, right_margin)?;

    Some(html! {
        svg class=(layout.class) viewBox={ "0 0 " (layout.width) " " (layout.height) }
            role="group" aria-label=(chart.description)
        {
            g.frame aria-hidden="true" { (PreEscaped(&plot.axes_svg)) }
            (plot.marks())
            @for (index, line) in chart.lines.iter().enumerate() {
                g class=(chart.classes_of_line(index)) { (plot.line(line)) }
            }
            @if !line_names.is_empty() {
                (plot.names_at_ends(&line_names))
            }
        }
    })
}

/// The names to write at the ends of the lines. There are none for a single line, or if they do not
/// fit.
fn line_names(chart: &Chart, layout: &Layout) -> Vec<String> {
    let room_for_names = (layout.height as i32 - 60) / LABEL_HEIGHT;
    if !layout.is_wide || !(2..room_for_names).contains(&(chart.lines.len() as i32)) {
        return Vec::new();
    }

    let mut names = Vec::new();
    for line in &chart.lines {
        let name = values::model_name(&line.target);
        names.push(name.chars().take(MAX_LINE_NAME_CHARACTERS).collect());
    }
    names
}

fn text_width(text: &str) -> usize {
    text.chars().count() * CHARACTER_WIDTH
}

fn widest_text<'a>(texts: impl IntoIterator<Item = &'a String>) -> u32 {
    let widths = texts.into_iter().map(|text| text_width(text));
    widths.max().unwrap_or(0) as u32
}

/// A chart whose axes have been laid out, so that its values have their pixels.
struct Plot<'a> {
    chart: &'a Chart,
    layout: &'a Layout,
    y_scale: &'a Scale,
    axes_svg: String,
    coordinates: Cartesian2d<Scale, Scale>,
    /// The pixels of the area between the axes, from left to right.
    columns: Range<i32>,
    /// The pixels of that area from top to bottom.
    rows: Range<i32>,
}

impl<'a> Plot<'a> {
    fn lay_out(
        chart: &'a Chart,
        layout: &'a Layout,
        y_scale: &'a Scale,
        right_margin: u32,
    ) -> Option<Self> {
        let left_margin = widest_text(y_scale.ticks.iter().map(|tick| &tick.label)) + 34;
        let inner_width = layout
            .width
            .saturating_sub(left_margin + right_margin)
            .max(100);
        let x_scale = chart
            .x_scale
            .thinned(inner_width as usize / CHARACTER_WIDTH);

        let mut axes_svg = String::new();
        let size = (layout.width, layout.height);
        let area = SVGBackend::with_string(&mut axes_svg, size).into_drawing_area();
        let mut context = ChartBuilder::on(&area)
            .margin_top(22)
            .margin_right(right_margin)
            .x_label_area_size(44)
            .y_label_area_size(left_margin)
            .build_cartesian_2d(x_scale, y_scale.clone())
            .ok()?;
        context
            .configure_mesh()
            .disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK)
            .set_all_tick_mark_size(4)
            .label_style(("sans-serif", 15))
            .x_desc(&chart.x_title)
            .y_desc(&chart.y_title)
            .draw()
            .ok()?;

        let (columns, rows) = context.plotting_area().get_pixel_range();
        let coordinates = context.as_coord_spec().clone();
        // Plotters finishes the SVG when its last drawing area is dropped.
        drop(context);
        drop(area);
        Some(Self {
            chart,
            layout,
            y_scale,
            axes_svg,
            coordinates,
            columns,
            rows,
        })
    }

    fn pixel(&self, x: f64, value: f64) -> Pixel {
        let y = match self.chart.y_scaling {
            Scaling::Linear => value,
            Scaling::Logarithmic => value.log10(),
        };
        let y = y.clamp(self.y_scale.range.start, self.y_scale.range.end);
        let (x, y) = self.coordinates.translate(&(x, y));
        Pixel { x, y }
    }

    fn pixel_of(&self, dot: &Dot) -> Pixel {
        self.pixel(dot.x, dot.y)
    }

    /// The labels of drivers stand at the bottom, and all others at the top.
    fn marks(&self) -> Markup {
        let mut top_labels = LabelRow::new(self.rows.start - 6, self.layout);
        let mut bottom_labels = LabelRow::new(self.rows.end - 14, self.layout);

        html! {
            @for mark in &self.chart.marks {
                @if mark.kind == MarkKind::Driver {
                    (self.mark(mark, &mut bottom_labels))
                } @else {
                    (self.mark(mark, &mut top_labels))
                }
            }
        }
    }

    /// A commit is a short tick on the x axis. Any other mark spans the plot's height.
    fn mark(&self, mark: &Mark, labels: &mut LabelRow) -> Markup {
        let x = self.pixel(mark.x, 1.0).x;
        let top = if mark.kind == MarkKind::Commit {
            self.rows.end - 7
        } else {
            self.rows.start
        };
        html! {
            g class={ "mark " (mark.kind) } {
                title { (mark.tooltip) }
                line x1=(x) x2=(x) y1=(top) y2=(self.rows.end) {}
                @if let Some(centre) = labels.place(x, &mark.label) {
                    text x=(centre.x) y=(centre.y) { (mark.label) }
                }
            }
        }
    }

    fn line(&self, line: &Line) -> Markup {
        let is_sparse = line.dots().count() <= MAX_LARGE_DOTS;
        let has_circles = self.layout.is_wide || is_sparse;
        let radius = if is_sparse { 3.5 } else { 2.0 };

        html! {
            @for segment in &line.segments {
                @if segment.iter().any(|dot| dot.margin > 0.0) {
                    (self.confidence_band(segment))
                }
                polyline points=(point_list(segment.iter().map(|dot| self.pixel_of(dot)))) {}
                @for dot in segment {
                    @if has_circles && !dot.tooltip.is_empty() {
                        (self.circle(dot, radius))
                    }
                }
            }
        }
    }

    fn confidence_band(&self, segment: &[Dot]) -> Markup {
        let upper_edge = segment
            .iter()
            .map(|dot| self.pixel(dot.x, dot.y + dot.margin));
        let lower_edge = segment
            .iter()
            .map(|dot| self.pixel(dot.x, dot.lower_bound()));
        html! {
            polygon points=(point_list(upper_edge.chain(lower_edge.rev()))) {}
        }
    }

    fn circle(&self, dot: &Dot, radius: f64) -> Markup {
        let centre = self.pixel_of(dot);
        let circle = html! {
            circle cx=(centre.x) cy=(centre.y) r=(radius) {
                title { (dot.tooltip) }
            }
        };
        let Some(url) = &dot.url else {
            return circle;
        };
        // The tab key skips these links, since the table below has them in an order that suits a
        // keyboard.
        html! {
            a href=(url) tabindex="-1" { (circle) }
        }
    }

    fn names_at_ends(&self, names: &[String]) -> Markup {
        let mut labels = Vec::new();
        for (index, line) in self.chart.lines.iter().enumerate() {
            let last_dot = line.dots().next_back();
            let line_end = last_dot.map(|dot| self.pixel_of(dot)).unwrap_or_default();
            labels.push(EndLabel {
                line: index,
                line_end,
                y: line_end.y,
            });
        }
        spread_out(&mut labels, self.rows.end);

        html! {
            @for label in labels {
                @let leader_end = Pixel { x: self.columns.end + 14, y: label.y };
                g class=(self.chart.classes_of_line(label.line)) {
                    polyline.leader points=(point_list([label.line_end, leader_end])) {}
                    text x=(self.columns.end + 18) y=(label.y + 4) {
                        title { (self.chart.lines[label.line].target) }
                        (names[label.line])
                    }
                }
            }
        }
    }
}

/// The value of a `points` attribute.
fn point_list(pixels: impl IntoIterator<Item = Pixel>) -> String {
    pixels
        .into_iter()
        .map(|Pixel { x, y }| format!("{x},{y} "))
        .collect()
}

/// A row of marks' labels, which is filled from left to right.
struct LabelRow {
    y: i32,
    /// The part of the row that is still free.
    free: Range<i32>,
}

impl LabelRow {
    fn new(y: i32, layout: &Layout) -> Self {
        Self {
            y,
            free: 0..layout.width as i32,
        }
    }

    /// Takes room for a label near `x`, and returns its centre. Returns `None` if the room is
    /// taken.
    fn place(&mut self, x: i32, label: &str) -> Option<Pixel> {
        let half_width = (text_width(label) / 2) as i32 + 3;
        let centre = x.min(self.free.end - half_width);
        if label.is_empty() || centre - half_width < self.free.start {
            return None;
        }
        self.free.start = centre + half_width;
        Some(Pixel {
            x: centre,
            y: self.y,
        })
    }
}

/// A line's name, to the right of the plot.
struct EndLabel {
    /// An index into the chart's lines.
    line: usize,
    line_end: Pixel,
    y: i32,
}

/// Sorts the labels from top to bottom, and moves them so that none touches another or lies below
/// `bottom`.
fn spread_out(labels: &mut [EndLabel], bottom: i32) {
    labels.sort_by_key(|label| label.y);

    let mut highest_free = i32::MIN;
    for label in labels.iter_mut() {
        label.y = label.y.max(highest_free);
        highest_free = label.y + LABEL_HEIGHT;
    }

    let mut lowest_free = bottom;
    for label in labels.iter_mut().rev() {
        label.y = label.y.min(lowest_free);
        lowest_free = label.y - LABEL_HEIGHT;
    }
}
