//! Line charts. Plotters lays out the frame; the data is set over it as elements, because each needs a class, a title or a link.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::{BLACK, ChartBuilder, IntoDrawingArea, SVGBackend, TRANSPARENT};

pub use super::scale::{Scale, Unit};
use super::words;

const COLOURS: usize = 12;
const CHARACTER_WIDTH: usize = 7;
const LABEL_HEIGHT: i32 = 15;
const LONGEST_LABEL: usize = 24;
/// With more points than this, a line's dots shrink.
const FEW_DOTS: usize = 45;
/// Beyond this no scale can be laid out.
const LARGEST: f64 = 1e30;

pub struct Chart {
    /// For those who cannot see it.
    pub description: String,
    pub x: Scale,
    pub x_title: String,
    pub y_title: String,
    pub unit: Unit,
    pub is_log: bool,
    pub starts_at_zero: bool,
    pub lines: Vec<Line>,
    pub marks: Vec<Mark>,
}

pub struct Line {
    pub target: String,
    /// Not joined to each other.
    pub pieces: Vec<Vec<Dot>>,
}

#[derive(Default)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    /// Half the width of its interval.
    pub margin: f64,
    pub title: String,
    pub address: Option<String>,
}

/// Something that happened at `x`.
pub struct Mark {
    pub x: f64,
    /// Its class in the style sheet: `change`, `driver`, `commit`, `group` or `rule`.
    pub kind: &'static str,
    pub label: String,
    pub title: String,
}

impl Mark {
    /// A title over each group of positions 0, 1, 2 and so on, and a rule between groups.
    pub fn of_groups(groups: impl Iterator<Item = (String, usize)>) -> Vec<Self> {
        let (mut marks, mut start) = (Vec::new(), -0.5);
        for (label, positions) in groups {
            marks.extend((start > 0.0).then(|| Self {
                x: start,
                kind: "rule",
                label: String::new(),
                title: String::new(),
            }));
            marks.push(Self {
                x: start + positions as f64 / 2.0,
                kind: "group",
                title: label.clone(),
                label,
            });
            start += positions as f64;
        }
        marks
    }
}

struct Layout {
    class: &'static str,
    size: (u32, u32),
    /// Lines are named at their ends, and dots are links.
    is_roomy: bool,
}

/// The style sheet shows one of them, so that text is of one size on a phone and on a desk.
const LAYOUTS: [Layout; 2] = [
    Layout {
        class: "wide",
        size: (1040, 420),
        is_roomy: true,
    },
    Layout {
        class: "narrow",
        size: (360, 300),
        is_roomy: false,
    },
];

type Pixel = (i32, i32);

fn points(pixels: impl Iterator<Item = Pixel>) -> String {
    String::from_iter(pixels.map(|(x, y)| format!("{x},{y} ")))
}

/// Moves heights apart so that their labels do not touch, and keeps their order.
fn spread(mut heights: Vec<(usize, i32)>, bottom: i32) -> Vec<(usize, i32)> {
    heights.sort_by_key(|&(_, height)| height);
    (1..heights.len())
        .for_each(|at| heights[at].1 = heights[at].1.max(heights[at - 1].1 + LABEL_HEIGHT));
    heights.iter_mut().rev().fold(bottom, |limit, (_, height)| {
        *height = limit.min(*height);
        *height - LABEL_HEIGHT
    });
    heights
}

impl Chart {
    fn is_drawable(&self, dot: &Dot) -> bool {
        dot.y < LARGEST && (dot.y > 1.0 / LARGEST || (!self.is_log && dot.y == 0.0))
    }

    /// Among emulated lines, the first measured one stands out in the colour of text.
    fn class(&self, index: usize) -> String {
        let is_emulated = |line: &Line| words::is_emulated(&line.target);
        let inked = self
            .lines
            .iter()
            .position(|line| !is_emulated(line))
            .filter(|_| self.lines.iter().any(is_emulated));
        let kind = if is_emulated(&self.lines[index]) {
            "emulated"
        } else {
            "measured"
        };
        match inked {
            Some(inked) if inked == index => format!("line {kind} ink"),
            _ => format!(
                "line {kind} c{}",
                (index - usize::from(inked.is_some_and(|inked| inked < index))) % COLOURS
            ),
        }
    }

    fn position(&self, value: f64) -> f64 {
        if self.is_log { value.log10() } else { value }
    }

    /// Nothing if it has no dot.
    pub fn draw(mut self) -> Markup {
        let mut lines = std::mem::take(&mut self.lines);
        lines
            .iter_mut()
            .flat_map(|line| &mut line.pieces)
            .for_each(|piece| piece.retain(|dot| self.is_drawable(dot)));
        self.lines = lines
            .into_iter()
            .filter(|line| line.pieces.iter().any(|piece| !piece.is_empty()))
            .collect();
        let dots = self.lines.iter().flat_map(|line| &line.pieces).flatten();
        let bounds = dots.map(|dot| {
            (
                (dot.y - dot.margin).max(dot.y / 2.0),
                (dot.y + dot.margin).min(dot.y * 2.0),
            )
        });
        let Some((least, most)) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
            return html! {};
        };
        let y = match self.is_log {
            true => Scale::logarithmic(least..most, self.unit),
            false => Scale::linear(
                if self.starts_at_zero { 0.0 } else { least }..most,
                self.unit,
            ),
        };
        let has = |is_emulated| {
            self.lines
                .iter()
                .any(|line| words::is_emulated(&line.target) == is_emulated)
        };
        let swatch = |class: &str| html! { svg class={ "swatch " (class) } viewBox="0 0 28 10" aria-hidden="true" { polyline points="0,5 28,5" {} circle cx="14" cy="5" r="3" {} } };
        html! {
            figure.chart {
                @for layout in &LAYOUTS { (self.svg(layout, &y).unwrap_or_default()) }
                figcaption {
                    @for (index, line) in self.lines.iter().enumerate() { span.narrow { (swatch(&self.class(index))) (words::target(&line.target)) } }
                    @if has(false) { span.wide { (swatch("line measured")) "measured" } }
                    @if has(true) { span.wide { (swatch("line emulated")) "emulated" } }
                    @if self.lines.iter().flat_map(|line| &line.pieces).flatten().any(|dot| dot.margin > 0.0) { span { i.key.band {} "95% interval" } }
                    @for (kind, words) in [("change", "change"), ("driver", "new driver"), ("commit", "new commit")] {
                        @if self.marks.iter().any(|mark| mark.kind == kind) { span { i class={ "key " (kind) } {} (words) } }
                    }
                }
            }
        }
    }

    fn svg(&self, layout: &Layout, y: &Scale) -> Option<Markup> {
        let (width, height) = layout.size;
        let names: Vec<String> = self
            .lines
            .iter()
            .map(|line| {
                words::model(&line.target)
                    .chars()
                    .take(LONGEST_LABEL)
                    .collect()
            })
            .collect();
        let is_named = layout.is_roomy
            && (2..(height as i32 - 60) / LABEL_HEIGHT).contains(&(names.len() as i32));
        let text_width = |texts: &mut dyn Iterator<Item = &String>| {
            texts
                .map(|text| text.chars().count() * CHARACTER_WIDTH)
                .max()
                .unwrap_or(0) as u32
        };
        let right = if is_named {
            text_width(&mut names.iter()) * 9 / 8 + 30
        } else {
            14
        };
        let left = text_width(&mut y.ticks.iter().map(|(_, label)| label)) + 34;
        let x = self
            .x
            .thinned(width.saturating_sub(left + right).max(100) as usize / CHARACTER_WIDTH);

        let mut frame = String::new();
        let area = SVGBackend::with_string(&mut frame, layout.size).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder
            .margin_top(22)
            .margin_right(right)
            .x_label_area_size(44)
            .y_label_area_size(left);
        let mut plot = builder.build_cartesian_2d(x, y.clone()).ok()?;
        let mut mesh = plot.configure_mesh();
        mesh.disable_x_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK)
            .set_all_tick_mark_size(4);
        mesh.label_style(("sans-serif", 15))
            .x_desc(&self.x_title)
            .y_desc(&self.y_title)
            .draw()
            .ok()?;
        let (across, down) = plot.plotting_area().get_pixel_range();
        let pixel = |x: f64, value: f64| {
            plot.backend_coord(&(x, self.position(value).clamp(y.range.start, y.range.end)))
        };
        let end_of = |line: &Line| {
            line.pieces
                .iter()
                .flatten()
                .last()
                .map(|dot| pixel(dot.x, dot.y))
                .unwrap_or_default()
        };
        let mut free_from = [0; 2];
        let data = html! {
            @for mark in &self.marks {
                @let (x, row) = (pixel(mark.x, 1.0).0, usize::from(mark.kind == "driver"));
                g class={ "mark " (mark.kind) } {
                    title { (mark.title) }
                    line x1=(x) x2=(x) y1=(if mark.kind == "commit" { down.end - 7 } else { down.start }) y2=(down.end) {}
                    @let half = (mark.label.chars().count() * CHARACTER_WIDTH / 2) as i32 + 3;
                    @let centre = x.min(width as i32 - half);
                    @if !mark.label.is_empty() && centre - half >= free_from[row] {
                        @let () = free_from[row] = centre + half;
                        text x=(centre) y=(if row == 0 { down.start - 6 } else { down.end - 14 }) { (mark.label) }
                    }
                }
            }
            @for (index, line) in self.lines.iter().enumerate() { g class=(self.class(index)) { (self.line(line, layout, &pixel)) } }
            @if is_named {
                @for (index, height) in spread(self.lines.iter().map(|line| end_of(line).1).enumerate().collect(), down.end) {
                    g class=(self.class(index)) {
                        polyline.leader points=(points([end_of(&self.lines[index]), (across.end + 14, height)].into_iter())) {}
                        text x=(across.end + 18) y=(height + 4) { title { (self.lines[index].target) } (names[index]) }
                    }
                }
            }
        };
        drop(plot);
        drop(area);
        Some(html! {
            svg class=(layout.class) viewBox={ "0 0 " (width) " " (height) } role="group" aria-label=(self.description) {
                g.frame aria-hidden="true" { (PreEscaped(frame)) }
                (data)
            }
        })
    }

    fn line(&self, line: &Line, layout: &Layout, pixel: &impl Fn(f64, f64) -> Pixel) -> Markup {
        let is_sparse = line.pieces.iter().map(Vec::len).sum::<usize>() <= FEW_DOTS;
        html! {
            @for piece in &line.pieces {
                @if piece.iter().any(|dot| dot.margin > 0.0) {
                    @let upper = piece.iter().map(|dot| pixel(dot.x, dot.y + dot.margin));
                    polygon points=(points(upper.chain(piece.iter().rev().map(|dot| pixel(dot.x, (dot.y - dot.margin).max(dot.y / 2.0)))))) {}
                }
                polyline points=(points(piece.iter().map(|dot| pixel(dot.x, dot.y)))) {}
                @for dot in piece.iter().filter(|dot| (layout.is_roomy || is_sparse) && !dot.title.is_empty()) {
                    @let (x, y) = pixel(dot.x, dot.y);
                    @let circle = html! { circle cx=(x) cy=(y) r=(if is_sparse { 3.5 } else { 2.0 }) { title { (dot.title) } } };
                    // The table below has the same links, in an order that suits a keyboard.
                    @if let Some(address) = &dot.address { a href=(address) tabindex="-1" { (circle) } } @else { (circle) }
                }
            }
        }
    }
}
