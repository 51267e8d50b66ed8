//! A sweep's figures and its best configurations as grids, with a column for each target.

use std::collections::HashMap;

use indexmap::IndexMap;
use maud::{Markup, Render, html};
use serde::Serialize;
use warpfleet_model::{Axes, Measurement, ResultStatus};
use warpfleet_results::Cell;
use warpfleet_wording::duration;

use super::{Entry, Groups, Settings, Sweep, SweepTarget, position_count};
use crate::html::{Badge, values};
use crate::parts::target_heading::target_heading;
use crate::view::View;

const MAX_WINNER_ROWS: usize = 100;

/// One position of one group.
struct GridRow<'a> {
    /// The row's value on each free axis, and then on the x axis.
    axis_values: Vec<&'a String>,
    /// There is one entry for each target.
    entries: Vec<Option<Entry<'a>>>,
}

#[derive(Serialize)]
pub struct FigureRecord<'a> {
    benchmark: &'a str,
    axes: &'a Axes,
    target: &'a str,
    emulated: bool,
    uuid: Option<&'a str>,
    status: ResultStatus,
    time_ns: Option<f64>,
    metric: &'static str,
    relative: bool,
    value: Option<f64>,
    reason: Option<&'a str>,
}

/// The fastest of the cells that differ in their tuning axes alone.
struct Winner<'a> {
    cell: &'a Cell,
    tuning_values: &'a Axes,
}

impl<'a> Sweep<'a> {
    pub fn grid(&self, view: &View, settings: &Settings<'_>, max_rows: usize) -> Markup {
        let groups = self.groups(settings);
        let targets = self.targets();
        let row_titles: Vec<&str> = settings.free_axes().chain(settings.x_axis).collect();

        html! {
            div.scroll tabindex="0" role="region" aria-label=(settings.figure_title()) {
                table.grid {
                    (heading(&row_titles, &targets))
                    tbody {
                        @for row in self.grid_rows(settings, &groups, &targets, max_rows) {
                            (self.grid_row(view, settings, row))
                        }
                    }
                }
            }
            (truncation_notice(max_rows, position_count(&groups)))
        }
    }

    fn grid_rows<'g>(
        &self,
        settings: &Settings<'_>,
        groups: &'g Groups<'a>,
        targets: &[SweepTarget],
        max_rows: usize,
    ) -> Vec<GridRow<'g>> {
        let mut rows = Vec::new();
        for (free_values, group) in groups {
            let columns: Vec<_> = targets
                .iter()
                .map(|target| self.entries(settings, group, target))
                .collect();
            for (position, x_value) in group.keys().enumerate() {
                if rows.len() == max_rows {
                    return rows;
                }
                let mut axis_values: Vec<&String> = free_values.iter().collect();
                if settings.x_axis.is_some() {
                    axis_values.push(x_value);
                }
                let entries = columns.iter().map(|column| column[position]).collect();
                rows.push(GridRow {
                    axis_values,
                    entries,
                });
            }
        }
        rows
    }

    fn grid_row(&self, view: &View, settings: &Settings<'_>, row: GridRow<'_>) -> Markup {
        html! {
            tr {
                @for value in row.axis_values {
                    th scope="row" { (value) }
                }
                @for entry in row.entries {
                    td.figure {
                        @if let Some(entry) = entry {
                            (self.grid_entry(view, settings, entry))
                        }
                    }
                }
            }
        }
    }

    fn grid_entry(&self, view: &View, settings: &Settings<'_>, entry: Entry<'_>) -> Markup {
        let result = &entry.cell.result;
        let content = match (entry.figure, result.status()) {
            (Some(figure), _) => settings.figure_text(figure).render(),
            (None, ResultStatus::Ok) => html! { span.muted { "–" } },
            (None, ResultStatus::Skipped) => html! { span.muted { "skipped" } },
            (None, ResultStatus::Failed) => Badge::from(ResultStatus::Failed).render(),
        };
        html! {
            (values::optional_link(self.url_of(view, entry.cell).as_deref(), content))
            @if result.measurement().and_then(Measurement::disturbance).is_some() {
                " " (Badge::disturbed())
            }
        }
    }

    /// A record for each cell of the grid.
    pub fn records(&self, settings: &Settings<'_>) -> Vec<FigureRecord<'a>> {
        let targets = self.targets();
        let mut records = Vec::new();
        for group in self.groups(settings).values() {
            for target in &targets {
                for entry in self.entries(settings, group, target).into_iter().flatten() {
                    records.push(self.record(settings, entry));
                }
            }
        }
        records
    }

    fn record(&self, settings: &Settings<'_>, entry: Entry<'a>) -> FigureRecord<'a> {
        let result = &entry.cell.result;
        let target = self.results.target_of(entry.cell);
        FigureRecord {
            benchmark: &result.benchmark,
            axes: &result.axes,
            target: &target.name,
            emulated: target.is_emulated(),
            uuid: target.uuid.as_deref(),
            status: result.status(),
            time_ns: result.time_ns(),
            metric: settings.metric.name(),
            relative: settings.is_relative(),
            value: entry.figure,
            reason: result.reason().map(|reason| reason.text.as_str()),
        }
    }

    /// Each target's fastest configuration. Nothing is shown unless the benchmark has tuning axes.
    pub fn winners(&self, view: &View) -> Markup {
        let rows = self.winners_by_row();
        if rows.is_empty() {
            return html! {};
        }

        let targets = self.targets();
        html! {
            h3 { "The best configuration of each architecture" }
            div.scroll #winners tabindex="0" role="region" aria-label="Best configurations" {
                table.grid {
                    (heading(&["cell"], &targets))
                    tbody {
                        @for (title, winners) in rows.iter().take(MAX_WINNER_ROWS) {
                            tr {
                                th scope="row" { (title) }
                                @for target in &targets {
                                    (self.winner_entry(view, winners.get(&target.index)))
                                }
                            }
                        }
                    }
                }
            }
            (truncation_notice(MAX_WINNER_ROWS, rows.len()))
        }
    }

    /// A row's title has the values of the axes that vary and are not tuned. Its winners are keyed
    /// by their targets' indices.
    fn winners_by_row(&self) -> IndexMap<String, HashMap<u32, Winner<'a>>> {
        let mut rows: IndexMap<String, HashMap<u32, Winner<'a>>> = IndexMap::new();
        for &cell in &self.cells {
            let Some(tuning_values) = cell.best.as_deref() else {
                continue;
            };
            let mut row_axes = Axes::clone(&cell.result.axes);
            row_axes.retain(|axis, _| {
                !tuning_values.contains_key(axis) && self.axes[axis.as_str()].len() > 1
            });

            let winners = rows.entry(row_axes.to_string()).or_default();
            winners.insert(
                cell.result.target,
                Winner {
                    cell,
                    tuning_values,
                },
            );
        }
        rows
    }

    fn winner_entry(&self, view: &View, winner: Option<&Winner<'_>>) -> Markup {
        html! {
            td.figure {
                @if let Some(Winner { cell, tuning_values }) = winner {
                    @let url = self.url_of(view, cell);
                    (values::optional_link(url.as_deref(), tuning_values.to_string()))
                    br;
                    span.muted { (cell.result.time_ns().map(duration).unwrap_or_default()) }
                }
            }
        }
    }
}

fn heading(row_titles: &[&str], targets: &[SweepTarget]) -> Markup {
    let names: Vec<&str> = targets.iter().map(|target| target.name.as_str()).collect();
    target_heading(row_titles, &names)
}

fn truncation_notice(max_rows: usize, total_rows: usize) -> Markup {
    html! {
        @if total_rows > max_rows {
            p.muted { "These are the first " (max_rows) " of " (total_rows) " rows." }
        }
    }
}
