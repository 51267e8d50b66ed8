//! Benchmarks against targets, each tile with how its cells did.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use rusqlite::Connection;
use serde_json::json;
use warpfleet_matrix::number::{counted, percent, signed_percent};
use warpfleet_model::Target;
use warpfleet_proto::v1;

use super::words;
use crate::dashboard::view::{Problem, View, address};
use crate::store::browse::{self, Alarm, Tally};
use crate::store::runs;

/// The shades of a tile begin at these changes.
const SHADES: [f64; 3] = [0.01, 0.05, 0.25];
/// A cell that is so much slower is not left to vanish in a mean.
const STRIKING: f64 = 0.05;

/// With the start of its UUID, where a run asked for each card.
pub fn card_name(target: &Target) -> String {
    target.uuid.as_ref().map_or_else(
        || target.name.clone(),
        |uuid| {
            format!(
                "{} {}",
                target.name,
                String::from_iter(uuid.chars().take(8))
            )
        },
    )
}

/// Two rows: whether the targets are emulated or measured, and their models.
pub fn heading(corner: &[&str], targets: &[&str]) -> Markup {
    html! { thead {
        tr.kinds {
            @if !corner.is_empty() { td colspan=(corner.len()) {} }
            @for alike in targets.chunk_by(|a, b| words::is_emulated(a) == words::is_emulated(b)) {
                @let is_emulated = words::is_emulated(alike[0]);
                th.emulated[is_emulated] colspan=(alike.len()) scope="colgroup" { span { @if is_emulated { "emulated" } @else { "measured" } } }
            }
        }
        tr {
            @for title in corner { th scope="col" { (title) } }
            @for target in targets { th.model.emulated[words::is_emulated(target)] scope="col" title=(target) { (words::model(target)) } }
        }
    } }
}

#[derive(Default)]
struct Tile {
    tally: Tally,
    run: i64,
    alarm: Option<Alarm>,
}

#[derive(Default)]
pub struct HeatMap {
    /// By project and benchmark, then by target.
    rows: IndexMap<(String, String), HashMap<String, Tile>>,
    targets: Vec<Target>,
    has_projects: bool,
}

impl HeatMap {
    pub fn of(connection: &Connection, runs: &[v1::Run]) -> Result<Self, Problem> {
        let mut map = Self {
            has_projects: runs.iter().any(|run| run.project != runs[0].project),
            ..Self::default()
        };
        for run in runs {
            let targets: Vec<_> = runs::targets(connection, run.id)?
                .into_iter()
                .map(|(target, _)| target)
                .collect();
            for ((benchmark, position), tally) in browse::tallies(connection, run.id)? {
                let Some(target) = targets.get(position) else {
                    continue;
                };
                let tile = map
                    .rows
                    .entry((run.project.clone(), benchmark))
                    .or_default()
                    .entry(target.name.clone())
                    .or_default();
                (tile.run, tile.tally) = (run.id, tile.tally + tally);
            }
            map.targets.extend(targets);
        }
        map.targets
            .sort_by_cached_key(|target| (target.is_emulated(), target.age()));
        Ok(map)
    }

    /// Marks the tiles that open alerts are about, and moves their rows to the top.
    pub fn with_alarms(mut self, connection: &Connection) -> Result<Self, Problem> {
        for ((project, benchmark, target), alarm) in browse::alarms(connection)? {
            if let Some(tile) = self
                .rows
                .get_mut(&(project, benchmark))
                .and_then(|row| row.get_mut(&target))
            {
                tile.alarm = Some(alarm);
            }
        }
        self.rows.sort_by_cached_key(|_, row| {
            !row.values()
                .any(|tile| tile.alarm.is_some() || tile.tally.failed > 0)
        });
        Ok(self)
    }

    /// By how much the worst cell of the alert's first tile is slower in its newest result.
    pub fn newest_change(&self, alert: &v1::Alert) -> Option<f64> {
        let cell = alert.cells.first()?;
        let alarm = self
            .rows
            .get(&(alert.project.clone(), cell.benchmark.clone()))?
            .get(&cell.target)?
            .alarm?;
        alarm.change.filter(|_| alarm.alert == alert.id)
    }

    pub fn total(&self) -> Tally {
        self.rows
            .values()
            .flat_map(HashMap::values)
            .fold(Tally::default(), |total, tile| total + tile.tally)
    }

    pub fn draw(&self, view: &View) -> Result<Markup, Problem> {
        let targets = Vec::from_iter(IndexSet::<_>::from_iter(
            self.targets.iter().map(|target| target.name.as_str()),
        ));
        let exports = view.offer("heat-map", vec!["benchmark", "target"], || {
            let tiles = self.rows.iter().flat_map(|(row, tiles)| targets.iter().filter_map(move |&target| Some((row, target, tiles.get(target)?))));
            Ok(Vec::from_iter(tiles.map(|((project, benchmark), target, Tile { tally, run, alarm })| json!({
                "project": project, "benchmark": benchmark, "target": target, "emulated": words::is_emulated(target), "run": run,
                "cells": tally.cells, "skipped": tally.skipped, "failed": tally.failed, "change": tally.change(), "worst_change": tally.change().map(|_| tally.worst),
                "alert": alarm.map(|alarm| alarm.alert), "alert_change": alarm.and_then(|alarm| alarm.change),
            }))))
        })?;
        Ok(html! { @if !self.rows.is_empty() {
            div.scroll tabindex="0" role="region" aria-label="Heat map" { table.grid.heat {
                (heading(&["benchmark"], &targets))
                tbody { @for ((project, benchmark), tiles) in &self.rows { tr {
                    @let run = tiles.values().map(|tile| tile.run).max().unwrap_or_default().to_string();
                    th scope="row" {
                        @if self.has_projects { span.muted { (project) " " } }
                        a href=(address("/architectures", [("benchmark", benchmark.as_str()), ("run", &run)])) { (benchmark) }
                    }
                    @for &target in &targets { @if let Some(tile) = tiles.get(target) { (tile.draw(benchmark, target)) } @else { td {} } }
                } } }
            } }
            p.below {
                span {
                    @if self.total().compared > 0 { "A tile has the mean change of its cells against their recent level, or that of the worst if it is " (percent(STRIKING)) " slower or more. " }
                    @if self.rows.values().flat_map(HashMap::values).any(|tile| tile.alarm.is_some()) { "With ▲, it has its worst cell in an open alert." }
                }
                (exports)
            }
        } })
    }
}

impl Tile {
    fn draw(&self, benchmark: &str, target: &str) -> Markup {
        let Self { tally, run, alarm } = self;
        let shade = |change: f64| match SHADES.iter().filter(|&&from| change.abs() >= from).count()
        {
            0 => "steady".into(),
            depth => format!("{} depth{depth}", if change > 0.0 { "up" } else { "down" }),
        };
        let (class, text) = match (alarm.and_then(|alarm| alarm.change), tally.change()) {
            _ if tally.failed > 0 => ("failed".into(), format!("✕ {} failed", tally.failed)),
            (Some(change), _) => (
                shade(change) + " alarm",
                format!("▲ {}", signed_percent(change)),
            ),
            _ if tally.skipped == tally.cells => (
                if alarm.is_some() { "failed" } else { "none" }.into(),
                "skipped".into(),
            ),
            _ if alarm.is_some() && tally.skipped > 0 => {
                ("failed".into(), format!("▲ {} skipped", tally.skipped))
            }
            _ if tally.worst >= STRIKING => (shade(tally.worst), signed_percent(tally.worst)),
            (None, Some(change)) => (shade(change), signed_percent(change)),
            (None, None) => (
                "steady".into(),
                format!("{} ok", tally.cells - tally.skipped),
            ),
        };
        let cells = || {
            address(
                &format!("/runs/{run}"),
                [("benchmark", benchmark), ("target", target)],
            ) + "#results"
        };
        let title = format!(
            "{benchmark} on {target}: {}",
            counted(tally.cells as usize, "cell")
        );
        html! { td class=(class) { a href=(alarm.map_or_else(cells, |alarm| format!("/alerts/{}", alarm.alert))) title=(title) { (text) } } }
    }
}
