//! One benchmark of one run across its targets: a line for each, and the same figures in a grid.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use serde_json::{Value, json};
use warpfleet_matrix::number::{count, counted, duration, rounded};
use warpfleet_matrix::{Metric, describe_cell};
use warpfleet_results::{Cell, Results, plain, plain_axes};

use super::chart::{Chart, Dot, Line, Mark, Scale, Unit};
use super::{heat_map, words};
use crate::dashboard::view::{Medium, View, cell_address};
use crate::scheduler::CellId;
use crate::store::results::ResultKey;

/// So many positions can be told apart on the x axis.
const MOST_POSITIONS: usize = 24;
const MOST_REASONS: usize = 8;
const MOST_WINNERS: usize = 100;

pub struct Sweep<'a> {
    results: &'a Results,
    pub cells: Vec<&'a Cell>,
    /// Each with its values in the matrix's order.
    pub axes: IndexMap<&'a str, IndexSet<String>>,
}

pub struct Settings<'a> {
    /// `None` if no axis varies.
    pub x: Option<&'a str>,
    /// The other axes that vary, each with its one value, or `None` to set all of them side by side.
    pub others: IndexMap<&'a str, Option<String>>,
    pub metric: Metric,
    /// To the first figure of each stretch along `x`.
    pub is_relative: bool,
    pub is_log: bool,
}

/// The cells that the settings choose, by the values of the axes that are side by side, then by that of `x`.
type Layout<'a> = IndexMap<Vec<String>, IndexMap<String, HashMap<u32, &'a Cell>>>;

fn value(cell: &Cell, axis: &str) -> String {
    cell.axes.get(axis).map(plain).unwrap_or_default()
}

impl<'a> Sweep<'a> {
    pub fn new(results: &'a Results, benchmark: &str) -> Self {
        let cells: Vec<_> = results
            .cells
            .iter()
            .filter(|cell| cell.result.benchmark == benchmark)
            .collect();
        let mut axes = IndexMap::<_, IndexSet<_>>::new();
        for (axis, value) in cells.iter().flat_map(|cell| cell.axes.iter()) {
            axes.entry(axis.as_str()).or_default().insert(plain(value));
        }
        Self {
            results,
            cells,
            axes,
        }
    }

    pub fn varying(&self) -> impl DoubleEndedIterator<Item = (&'a str, &IndexSet<String>)> {
        self.axes
            .iter()
            .filter(|(_, values)| values.len() > 1)
            .map(|(&axis, values)| (axis, values))
    }

    /// Along the axis with the most values.
    pub fn everything(&self, metric: Metric) -> Settings<'a> {
        self.along(
            self.varying()
                .rev()
                .max_by_key(|(_, values)| values.len())
                .map(|(axis, _)| axis),
            metric,
        )
    }

    pub fn along(&self, x: Option<&'a str>, metric: Metric) -> Settings<'a> {
        let others = self
            .varying()
            .filter(|&(axis, _)| Some(axis) != x)
            .map(|(axis, _)| (axis, None))
            .collect();
        Settings {
            x,
            others,
            metric,
            is_relative: false,
            is_log: false,
        }
    }

    /// Holds axes at their first values until the rest fit side by side.
    pub fn narrowed(
        &self,
        mut settings: Settings<'a>,
        may_hold: impl Fn(&str) -> bool,
    ) -> Settings<'a> {
        for axis in Vec::from_iter(
            settings
                .others
                .keys()
                .copied()
                .rev()
                .filter(|axis| may_hold(axis)),
        ) {
            if self
                .layout(&settings)
                .values()
                .map(IndexMap::len)
                .sum::<usize>()
                > MOST_POSITIONS
            {
                settings.others[axis] = self.axes[axis].first().cloned();
            }
        }
        settings
    }

    pub fn as_much_as_fits(&self) -> Settings<'a> {
        self.narrowed(self.everything(Metric::TIME), |_| true)
    }

    fn layout(&self, settings: &Settings<'_>) -> Layout<'a> {
        let is_chosen = |cell: &Cell| {
            settings
                .others
                .iter()
                .all(|(axis, held)| held.as_ref().is_none_or(|held| *held == value(cell, axis)))
        };
        let mut layout = Layout::new();
        for &cell in self.cells.iter().filter(|cell| is_chosen(cell)) {
            let group = settings
                .others
                .iter()
                .filter(|(_, held)| held.is_none())
                .map(|(axis, _)| value(cell, axis))
                .collect();
            let x = settings.x.map(|axis| value(cell, axis)).unwrap_or_default();
            layout
                .entry(group)
                .or_default()
                .entry(x)
                .or_default()
                .insert(cell.result.target, cell);
        }
        layout
    }

    /// Oldest first.
    fn targets(&self) -> Vec<(u32, String)> {
        let used = IndexSet::<_>::from_iter(self.cells.iter().map(|cell| cell.result.target));
        let targets = (0..)
            .zip(&self.results.targets)
            .filter(|(position, _)| used.contains(position));
        targets
            .map(|(position, target)| (position, heat_map::card_name(target)))
            .collect()
    }

    /// Of one target along one stretch, in the stretch's order.
    fn figures(
        &self,
        settings: &Settings<'_>,
        stretch: &IndexMap<String, HashMap<u32, &'a Cell>>,
        target: u32,
    ) -> Vec<(Option<&'a Cell>, Option<f64>)> {
        let figure = |cell: Option<&Cell>| self.results.figure(cell?, settings.metric);
        let cells: Vec<_> = stretch
            .values()
            .map(|cells| cells.get(&target).copied())
            .collect();
        let base = if settings.is_relative {
            figure(cells[0])
        } else {
            Some(1.0)
        };
        cells
            .into_iter()
            .map(|cell| {
                (
                    cell,
                    figure(cell)
                        .zip(base)
                        .map(|(own, base)| own / base)
                        .filter(|it| it.is_finite()),
                )
            })
            .collect()
    }

    fn address(&self, view: &View, cell: &Cell) -> Option<String> {
        let key = ResultKey {
            cell: CellId {
                run: self.results.run.id,
                number: cell.result.cell,
            },
            row: cell.result.row,
        };
        (view.medium != Medium::File).then(|| cell_address(key))
    }

    pub fn chart(&self, view: &View, settings: &Settings<'_>) -> Markup {
        let layout = self.layout(settings);
        let free: Vec<_> = settings
            .others
            .iter()
            .filter(|(_, held)| held.is_none())
            .map(|(&axis, _)| axis)
            .collect();
        let line = |(position, target): (u32, String)| {
            let mut next = 0.0;
            let piece = |stretch| {
                let dot = |(cell, figure): (Option<&Cell>, Option<f64>)| {
                    next += 1.0;
                    let (cell, y) = cell.zip(figure)?;
                    let title = format!(
                        "{} on {target}: {}",
                        describe_cell(&cell.result.benchmark, &cell.axes),
                        settings.text(y)
                    );
                    Some(Dot {
                        x: next - 1.0,
                        y,
                        margin: 0.0,
                        title,
                        address: self.address(view, cell),
                    })
                };
                self.figures(settings, stretch, position)
                    .into_iter()
                    .filter_map(dot)
                    .collect()
            };
            Line {
                pieces: layout.values().map(piece).collect(),
                target,
            }
        };
        let group = |values: &Vec<String>| {
            Vec::from_iter(
                free.iter()
                    .zip(values)
                    .map(|(axis, value)| format!("{axis}={value}")),
            )
            .join(" ")
        };
        let groups = layout
            .iter()
            .map(|(values, stretch)| (group(values), stretch.len()))
            .filter(|_| !free.is_empty());
        let held = settings
            .others
            .iter()
            .filter_map(|(axis, held)| Some(format!("{axis}={}", held.as_ref()?)));
        let fixed = self
            .axes
            .iter()
            .filter(|(_, values)| values.len() == 1)
            .map(|(axis, values)| format!("{axis}={}", values[0]));
        let (x_title, y_title) = (settings.x.unwrap_or_default().to_owned(), settings.title());
        let chart = Chart {
            description: format!("{y_title} against {x_title}, with a line for each target"),
            x: Scale::of_labels(layout.values().flat_map(|stretch| stretch.keys().cloned())),
            x_title,
            y_title,
            unit: settings.unit(),
            is_log: settings.is_log,
            starts_at_zero: true,
            lines: self.targets().into_iter().map(line).collect(),
            marks: Mark::of_groups(groups),
        };
        let at = Vec::from_iter(held.chain(fixed)).join(", ");
        html! { (chart.draw()) @if !at.is_empty() { p.muted { "At " (at) "." } } }
    }

    pub fn records(&self, settings: &Settings<'_>) -> Vec<Value> {
        let mut records = Vec::new();
        for (stretch, (position, _)) in self.layout(settings).values().flat_map(|stretch| {
            self.targets()
                .into_iter()
                .map(move |target| (stretch, target))
        }) {
            records.extend(self.figures(settings, stretch, position).into_iter().filter_map(|(cell, figure)| {
                let (cell, target) = (cell?, self.results.target_of(cell?));
                Some(json!({
                    "benchmark": cell.result.benchmark, "axes": *cell.axes, "target": target.name, "emulated": target.is_emulated(),
                    "uuid": target.uuid, "status": cell.outcome.status(), "time_ns": cell.time_ns(), "metric": settings.metric.name,
                    "relative": settings.is_relative, "value": figure, "reason": cell.outcome.reason().map(|reason| &reason.text),
                }))
            }));
        }
        records
    }

    pub fn grid(&self, view: &View, settings: &Settings<'_>, most_rows: usize) -> Markup {
        let (layout, targets) = (self.layout(settings), self.targets());
        let axes: Vec<_> = settings
            .others
            .iter()
            .filter(|(_, held)| held.is_none())
            .map(|(&axis, _)| axis)
            .chain(settings.x)
            .collect();
        let rows = layout.iter().flat_map(|(group, stretch)| {
            let columns: Vec<_> = targets
                .iter()
                .map(|&(position, _)| self.figures(settings, stretch, position))
                .collect();
            stretch.keys().enumerate().map(move |(row, x)| {
                (
                    group,
                    x,
                    Vec::from_iter(columns.iter().map(|column| column[row])),
                )
            })
        });
        let total: usize = layout.values().map(IndexMap::len).sum();
        html! {
            div.scroll tabindex="0" role="region" aria-label=(settings.title()) { table.grid {
                (heat_map::heading(&axes, &Vec::from_iter(targets.iter().map(|(_, name)| name.as_str()))))
                tbody { @for (group, x, figures) in rows.take(most_rows) { tr {
                    @for value in group.iter().chain(settings.x.map(|_| x)) { th scope="row" { (value) } }
                    @for (cell, figure) in figures { td.figure { @if let Some(cell) = cell {
                        @let text = match (figure, cell.outcome.status()) {
                            (Some(figure), _) => html! { (settings.text(figure)) },
                            (None, "failed") => words::badge("failed"),
                            (None, status) => html! { span.muted { @if status == "ok" { "–" } @else { (status) } } },
                        };
                        @if let Some(address) = self.address(view, cell) { a href=(address) { (text) } } @else { (text) }
                        @if cell.sampling().is_some_and(|sampling| sampling.disturbance.is_some()) { " " (words::badge("disturbed")) }
                    } } }
                } } }
            } }
            @if total > most_rows { p.muted { "These are the first " (most_rows) " of " (total) " rows." } }
        }
    }

    /// Each target's fastest configuration, if the benchmark has tuning axes.
    pub fn winners(&self, view: &View) -> Markup {
        let (targets, mut rows) = (self.targets(), IndexMap::<_, HashMap<_, _>>::new());
        for (&cell, best) in self
            .cells
            .iter()
            .filter_map(|cell| Some((cell, cell.best.as_ref()?)))
        {
            let mut others = (*cell.axes).clone();
            others.retain(|axis, _| !best.contains_key(axis) && self.axes[axis.as_str()].len() > 1);
            rows.entry(plain_axes(&others))
                .or_default()
                .insert(cell.result.target, (cell, plain_axes(best)));
        }
        html! { @if !rows.is_empty() {
            h3 { "The best configuration of each architecture" }
            div.scroll #winners tabindex="0" role="region" aria-label="Best configurations" { table.grid {
                (heat_map::heading(&["cell"], &Vec::from_iter(targets.iter().map(|(_, name)| name.as_str()))))
                tbody { @for (others, winners) in rows.iter().take(MOST_WINNERS) { tr {
                    th scope="row" { (others) }
                    @for (position, _) in &targets { td.figure { @if let Some((cell, best)) = winners.get(position) {
                        @if let Some(address) = self.address(view, cell) { a href=(address) { (best) } } @else { (best) }
                        br; span.muted { (cell.time_ns().map(duration).unwrap_or_default()) }
                    } } }
                } } }
            } }
            @if rows.len() > MOST_WINNERS { p.muted { "These are the first " (MOST_WINNERS) " of " (rows.len()) " rows." } }
        } }
    }

    /// Why cells have no time, failures first.
    pub fn reasons(&self) -> Markup {
        let mut reasons = IndexMap::new();
        for (cell, reason) in self
            .cells
            .iter()
            .filter_map(|cell| Some((cell, cell.outcome.reason()?)))
        {
            reasons
                .entry((cell.outcome.status(), &reason.text))
                .or_insert((reason, IndexSet::new()))
                .1
                .insert(self.results.target_of(cell).name.as_str());
        }
        reasons.sort_by_key(|&(status, _), _| status);
        html! { @if !reasons.is_empty() { ul.muted {
            @for ((status, text), (first, targets)) in reasons.iter().take(MOST_REASONS) {
                li { (status) " on " (Vec::from_iter(targets.iter().copied()).join(", ")) ": " (text) (words::log(first)) }
            }
            @if reasons.len() > MOST_REASONS { li { "and " (counted(reasons.len() - MOST_REASONS, "further reason")) } }
        } } }
    }
}

impl Settings<'_> {
    fn unit(&self) -> Unit {
        match self.metric.name {
            _ if self.is_relative => Unit::Factor,
            "slowdown" => Unit::Factor,
            "time" => Unit::Nanoseconds,
            _ => Unit::Plain,
        }
    }

    fn title(&self) -> String {
        format!(
            "{}{}",
            self.metric.title,
            if self.is_relative {
                ", relative to the first"
            } else {
                ""
            }
        )
    }

    fn text(&self, figure: f64) -> String {
        match self.unit() {
            Unit::Nanoseconds => duration(figure),
            Unit::Factor => rounded(figure) + "×",
            Unit::Plain => count(figure),
        }
    }
}
