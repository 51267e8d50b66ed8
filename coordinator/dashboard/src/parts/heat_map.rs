//! A grid of benchmarks against targets, in which each tile says how its cells did.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::{Alert, AlertId, Run, RunId, Target};
use warpfleet_store::browse::{self, Alarm, Tally};
use warpfleet_store::{Connection, SqlResult};
use warpfleet_wording::{counted, percent, signed_percent};

use super::target_heading::target_heading;
use crate::html::{url, values};
use crate::kernel::targets_of_run;
use crate::problem::Problem;
use crate::view::View;

/// A tile's shade gets one step deeper at each of these changes.
const SHADE_THRESHOLDS: [f64; 3] = [0.01, 0.05, 0.25];
/// A tile shows its worst cell in place of its mean if that cell is this much slower.
const STRIKING_CHANGE: f64 = 0.05;

#[derive(Default)]
pub struct HeatMap {
    rows: IndexMap<RowKey, TilesByTarget>,
    /// Measured targets come before emulated ones, and within each kind the oldest architecture
    /// comes first. A name may occur several times.
    targets: Vec<Target>,
    has_several_projects: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct RowKey {
    project: String,
    benchmark: String,
}

type TilesByTarget = HashMap<String, Tile>;

struct Tile {
    tally: Tally,
    /// The last run that added to the tally.
    run: RunId,
    alarm: Option<Alarm>,
}

#[derive(Serialize)]
struct TileRecord<'a> {
    project: &'a str,
    benchmark: &'a str,
    target: &'a str,
    emulated: bool,
    run: RunId,
    cells: u32,
    skipped: u32,
    failed: u32,
    change: Option<f64>,
    worst_change: Option<f64>,
    alert: Option<AlertId>,
    alert_change: Option<f64>,
}

impl HeatMap {
    pub fn of_runs(connection: &Connection, runs: &[Run]) -> SqlResult<Self> {
        let mut map = Self {
            has_several_projects: runs.iter().any(|run| run.project != runs[0].project),
            ..Self::default()
        };
        for run in runs {
            map.add_run(connection, run)?;
        }
        map.targets
            .sort_by_cached_key(|target| (target.is_emulated(), target.age()));
        Ok(map)
    }

    fn add_run(&mut self, connection: &Connection, run: &Run) -> SqlResult<()> {
        let targets = targets_of_run(connection, run.id)?;
        for (key, mut tally) in browse::tallies(connection, run.id)? {
            let Some(target) = targets.get(key.target) else {
                continue;
            };
            let row_key = RowKey {
                project: run.project.clone(),
                benchmark: key.benchmark,
            };
            let tiles = self.rows.entry(row_key).or_default();
            if let Some(earlier) = tiles.get(&target.name) {
                tally = earlier.tally + tally;
            }
            tiles.insert(
                target.name.clone(),
                Tile {
                    tally,
                    run: run.id,
                    alarm: None,
                },
            );
        }
        self.targets.extend(targets);
        Ok(())
    }

    /// Marks the tiles that active alerts are about, and moves the rows with alerts or failures to
    /// the top.
    pub fn mark_alerts(&mut self, connection: &Connection) -> SqlResult<()> {
        for (key, alarm) in browse::alarms(connection)? {
            let row_key = RowKey {
                project: key.project,
                benchmark: key.benchmark,
            };
            if let Some(tiles) = self.rows.get_mut(&row_key)
                && let Some(tile) = tiles.get_mut(&key.target)
            {
                tile.alarm = Some(alarm);
            }
        }
        self.rows
            .sort_by_cached_key(|_, tiles| !tiles.values().any(Tile::needs_attention));
        Ok(())
    }

    /// The current slowdown of the worst alerted cell in the tile that holds the alert's first
    /// cell. Returns `None` if that worst cell belongs to another alert.
    pub fn newest_change(&self, alert: &Alert) -> Option<f64> {
        let cell = alert.cells.first()?;
        let row_key = RowKey {
            project: alert.project.clone(),
            benchmark: cell.benchmark.clone(),
        };
        let alarm = self.rows.get(&row_key)?.get(&cell.target)?.alarm?;
        if alarm.alert == alert.id {
            alarm.change
        } else {
            None
        }
    }

    pub fn total(&self) -> Tally {
        self.tiles()
            .fold(Tally::default(), |total, tile| total + tile.tally)
    }

    fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.rows.values().flat_map(HashMap::values)
    }

    fn target_names(&self) -> Vec<&str> {
        let names: IndexSet<&str> = self
            .targets
            .iter()
            .map(|target| target.name.as_str())
            .collect();
        names.into_iter().collect()
    }

    /// The heat map under its heading. Nothing is shown if no cell has ended.
    pub fn section(&self, view: &View) -> Result<Markup, Problem> {
        let targets = self.target_names();
        let export_links = view.offer("heat-map", &["benchmark", "target"], || {
            self.records(&targets)
        })?;
        if self.rows.is_empty() {
            return Ok(html! {});
        }

        Ok(html! {
            h2 { "Benchmarks against architectures" }
            div.scroll tabindex="0" role="region" aria-label="Heat map" {
                table.grid.heat {
                    (target_heading(&["benchmark"], &targets))
                    tbody {
                        @for (key, tiles) in &self.rows {
                            (self.row(key, tiles, &targets))
                        }
                    }
                }
            }
            p.below {
                (self.caption())
                (export_links)
            }
        })
    }

    fn row(&self, key: &RowKey, tiles: &TilesByTarget, targets: &[&str]) -> Markup {
        let newest_run = tiles.values().map(|tile| tile.run).max();
        let url = newest_run.map(|run| url::architectures(&key.benchmark, run));
        html! {
            tr {
                th scope="row" {
                    @if self.has_several_projects {
                        span.muted { (key.project) " " }
                    }
                    (values::optional_link(url.as_deref(), &key.benchmark))
                }
                @for &target in targets {
                    @if let Some(tile) = tiles.get(target) {
                        (tile.draw(&key.benchmark, target))
                    } @else {
                        td {}
                    }
                }
            }
        }
    }

    fn caption(&self) -> Markup {
        html! {
            span {
                @if self.total().compared > 0 {
                    "A tile has the mean change of its cells against their recent level, "
                    "or that of the worst if it is " (percent(STRIKING_CHANGE)) " slower or more. "
                }
                @if self.tiles().any(|tile| tile.alarm.is_some()) {
                    "With ▲, it has its worst cell in an open alert."
                }
            }
        }
    }

    fn records<'a>(&'a self, targets: &[&'a str]) -> Vec<TileRecord<'a>> {
        let mut records = Vec::new();
        for (key, tiles) in &self.rows {
            for &target in targets {
                let Some(Tile { tally, run, alarm }) = tiles.get(target) else {
                    continue;
                };
                records.push(TileRecord {
                    project: &key.project,
                    benchmark: &key.benchmark,
                    target,
                    emulated: values::is_emulated(target),
                    run: *run,
                    cells: tally.cells,
                    skipped: tally.skipped,
                    failed: tally.failed,
                    change: tally.change(),
                    worst_change: (tally.compared > 0).then_some(tally.worst),
                    alert: alarm.map(|alarm| alarm.alert),
                    alert_change: alarm.and_then(|alarm| alarm.change),
                });
            }
        }
        records
    }
}

/// How a tile looks.
struct Appearance {
    classes: String,
    text: String,
}

impl Appearance {
    fn new(classes: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            classes: classes.into(),
            text: text.into(),
        }
    }
}

impl Tile {
    fn needs_attention(&self) -> bool {
        self.alarm.is_some() || self.tally.failed > 0
    }

    fn draw(&self, benchmark: &str, target: &str) -> Markup {
        let Appearance { classes, text } = self.appearance();
        let url = match self.alarm {
            Some(alarm) => url::alert(alarm.alert),
            None => {
                let options = [("benchmark", benchmark), ("target", target)];
                url::with_query(&url::run(self.run), options) + "#results"
            }
        };
        let cells = counted(self.tally.cells as usize, "cell");
        html! {
            td class=(classes) {
                a href=(url) title={ (benchmark) " on " (target) ": " (cells) } { (text) }
            }
        }
    }

    /// Failures take precedence over alerts, and alerts over other changes.
    fn appearance(&self) -> Appearance {
        let tally = &self.tally;
        if tally.failed > 0 {
            return Appearance::new("failed", format!("✕ {} failed", tally.failed));
        }
        if let Some(change) = self.alarm.and_then(|alarm| alarm.change) {
            return Appearance::new(
                shade(change) + " alarm",
                format!("▲ {}", signed_percent(change)),
            );
        }
        if tally.skipped == tally.cells {
            let class = if self.alarm.is_some() {
                "failed"
            } else {
                "none"
            };
            return Appearance::new(class, "skipped");
        }
        if self.alarm.is_some() && tally.skipped > 0 {
            return Appearance::new("failed", format!("▲ {} skipped", tally.skipped));
        }
        if tally.worst >= STRIKING_CHANGE {
            return Appearance::new(shade(tally.worst), signed_percent(tally.worst));
        }
        match tally.change() {
            Some(change) => Appearance::new(shade(change), signed_percent(change)),
            None => Appearance::new("steady", format!("{} ok", tally.cells - tally.skipped)),
        }
    }
}

/// The classes that colour a tile by its change.
fn shade(change: f64) -> String {
    let depth = SHADE_THRESHOLDS
        .iter()
        .filter(|&&threshold| change.abs() >= threshold)
        .count();
    if depth == 0 {
        return "steady".into();
    }
    let direction = if change > 0.0 { "up" } else { "down" };
    format!("{direction} depth{depth}")
}
