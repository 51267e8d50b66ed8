//! One benchmark's results with the targets side by side, before any layout.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use warpfleet_matrix::number::{self, counted};
use warpfleet_matrix::{Metric, MetricSource};
use warpfleet_model::Target;
use warpfleet_proto::v1;
use warpfleet_results::{Cell, Measurement, Results, plain};

const MOST_REASONS: usize = 8;
const ANY: &str = "any";
const BEST: &str = "best";
const DISTURBED: &str = "!";
const IMPRECISE: &str = "~";

pub struct Comparison {
    pub name: String,
    pub description: String,
    /// The axes that have one value, as `name=value`.
    pub fixed: Vec<String>,
    /// The names of the others.
    pub axes: Vec<String>,
    pub columns: Vec<Column>,
    pub sections: Vec<Section>,
    pub notes: Vec<Note>,
}

pub struct Note {
    pub text: String,
    /// The end of what a program printed, if that is the subject.
    pub log: String,
}

pub struct Column {
    /// The target without its kind.
    pub model: String,
    /// `emulated` or `measured`.
    pub kind: &'static str,
}

/// One metric.
pub struct Section {
    pub title: String,
    /// From the axes' values to a text for each column, which is empty where there is nothing to say.
    pub rows: IndexMap<Vec<String>, Vec<String>>,
}

fn full_name(target: &Target) -> String {
    match &target.uuid {
        Some(uuid) => format!(
            "{}-{}",
            target.name,
            uuid.chars().take(8).collect::<String>()
        ),
        None => target.name.clone(),
    }
}

impl Comparison {
    /// `None` if none of the benchmark's cells has ended.
    pub fn new(results: &Results, benchmark: &v1::Presentation, show: &[Metric]) -> Option<Self> {
        let cells: Vec<_> = results
            .cells
            .iter()
            .filter(|cell| cell.result.benchmark == benchmark.name)
            .collect();
        let first = &cells.first()?.axes;
        let (axes, fixed): (Vec<_>, Vec<_>) =
            IndexSet::<_>::from_iter(cells.iter().flat_map(|cell| cell.axes.keys()))
                .into_iter()
                .cloned()
                .partition(|axis| {
                    cells
                        .iter()
                        .any(|cell| cell.axes.get(axis) != first.get(axis))
                });
        let targets: IndexSet<_> = BTreeSet::from_iter(cells.iter().map(|cell| cell.result.target))
            .into_iter()
            .collect();
        let column = |&index: &u32| {
            let target = &results.targets[index as usize];
            let model = full_name(target)
                .split_once(':')
                .map(|(_, model)| model.into())
                .unwrap_or_default();
            Column {
                model,
                kind: if target.is_emulated() {
                    "emulated"
                } else {
                    "measured"
                },
            }
        };
        let own: Vec<_> = benchmark
            .show
            .iter()
            .filter_map(|name| Metric::named(name).ok())
            .collect();
        let metrics = if show.is_empty() { &own } else { show };
        let grid = Grid {
            results,
            cells: &cells,
            axes: &axes,
            targets: &targets,
        };
        let sections = metrics
            .iter()
            .enumerate()
            .filter_map(|(index, &metric)| grid.section(metric, index == 0));
        let sections = sections.chain(grid.winners()).collect();
        Some(Self {
            name: benchmark.name.clone(),
            description: benchmark.description.clone(),
            fixed: fixed
                .iter()
                .map(|axis| format!("{axis}={}", plain(&first[axis])))
                .collect(),
            columns: targets.iter().map(column).collect(),
            sections,
            notes: grid.notes(),
            axes,
        })
    }
}

struct Grid<'a> {
    results: &'a Results,
    cells: &'a [&'a Cell],
    axes: &'a [String],
    targets: &'a IndexSet<u32>,
}

impl Grid<'_> {
    fn key(&self, cell: &Cell) -> Vec<String> {
        self.axes
            .iter()
            .map(|axis| cell.axes.get(axis).map(plain).unwrap_or_default())
            .collect()
    }

    /// The first section also shows the cells that have no figure, and the doubts about those that do.
    fn section(&self, metric: Metric, is_first: bool) -> Option<Section> {
        let figures: Vec<_> = self
            .cells
            .iter()
            .map(|cell| self.results.figure(cell, metric))
            .collect();
        let least = figures
            .iter()
            .flatten()
            .copied()
            .reduce(f64::min)
            .or(is_first.then_some(0.0))?;
        let (unit, unit_ns) = number::time_unit(least);
        let is_count =
            metric.source != MetricSource::Derived || metric.name == "instructions_issued";
        let mut rows: IndexMap<_, Vec<String>> = IndexMap::new();
        for (cell, figure) in self.cells.iter().zip(figures) {
            let mark = match cell.sampling().filter(|_| is_first) {
                Some(v1::Sampling {
                    disturbance: Some(_),
                    ..
                }) => DISTURBED,
                Some(v1::Sampling {
                    precision_met: false,
                    ..
                }) => IMPRECISE,
                _ => "",
            };
            let text = match (figure, cell.outcome.status()) {
                (Some(time_ns), _) if metric.name == "time" => number::rounded(time_ns / unit_ns),
                (Some(figure), _) if is_count || figure == 0.0 => number::count(figure),
                (Some(figure), _) => number::rounded(figure),
                (None, "skipped") if is_first => "skip".into(),
                (None, "failed") if is_first => "FAIL".into(),
                (None, _) => String::new(),
            };
            let row = rows
                .entry(self.key(cell))
                .or_insert_with(|| vec![String::new(); self.targets.len()]);
            row[self.targets.get_index_of(&cell.result.target)?] = format!("{mark}{text}");
        }
        if !is_first && (is_count || metric.name.ends_with("_percent")) {
            (0..self.axes.len())
                .rev()
                .for_each(|axis| merge_across(&mut rows, axis));
        }
        Some(Section {
            title: if metric.name == "time" {
                format!("time, {unit}")
            } else {
                metric.title.into()
            },
            rows,
        })
    }

    /// Each target's fastest configuration, if the benchmark has tuning axes.
    fn winners(&self) -> Option<Section> {
        let (mut rows, mut tuning) = (IndexMap::<_, Vec<String>>::new(), IndexSet::new());
        let winners = Vec::from_iter(
            self.cells
                .iter()
                .filter_map(|cell| Some((cell, cell.best.as_ref()?))),
        );
        tuning.extend(
            winners
                .iter()
                .flat_map(|(_, best)| best.keys().map(String::as_str)),
        );
        for (cell, best) in winners {
            let key = self.axes.iter().zip(self.key(cell)).map(|(axis, value)| {
                if best.contains_key(axis) {
                    BEST.into()
                } else {
                    value
                }
            });
            let row = rows
                .entry(key.collect())
                .or_insert_with(|| vec![String::new(); self.targets.len()]);
            let values = tuning
                .iter()
                .map(|&axis| best.get(axis).map(plain).unwrap_or_default());
            row[self.targets.get_index_of(&cell.result.target)?] = Vec::from_iter(values).join(",");
        }
        (!rows.is_empty()).then(|| Section {
            title: format!("{BEST} {}", Vec::from_iter(tuning).join(",")),
            rows,
        })
    }

    fn notes(&self) -> Vec<Note> {
        let mut reasons: IndexMap<_, Vec<&Cell>> = IndexMap::new();
        for &cell in self.cells {
            let disturbance = || Some(("! disturbed", cell.sampling()?.disturbance.as_ref()?));
            let said = cell
                .outcome
                .reason()
                .map(|reason| (cell.outcome.status(), &reason.text))
                .or_else(disturbance);
            said.into_iter()
                .for_each(|said| reasons.entry(said).or_default().push(cell));
        }
        reasons.sort_by_key(|(status, _), _| *status != "failed");
        let reason = |((status, text), cells): (&(&str, &String), &Vec<&Cell>)| {
            let targets: IndexSet<_> = cells
                .iter()
                .map(|cell| full_name(self.results.target_of(cell)))
                .collect();
            let which = match &cells[..] {
                [cell] if !self.axes.is_empty() => self
                    .axes
                    .iter()
                    .zip(self.key(cell))
                    .map(|(axis, value)| format!("{axis}={value}"))
                    .collect::<Vec<_>>()
                    .join(" "),
                cells => counted(cells.len(), "cell"),
            };
            let log = cells[0]
                .outcome
                .reason()
                .map(|reason| reason.log.clone())
                .unwrap_or_default();
            Note {
                text: format!(
                    "{status} on {} ({which}): {text}",
                    Vec::from_iter(targets).join(", ")
                ),
                log,
            }
        };
        let mut notes = Vec::new();
        if reasons.len() > MOST_REASONS {
            notes.push(format!(
                "--format csv gives the other {}",
                counted(reasons.len() - MOST_REASONS, "reason")
            ));
        }
        if self
            .cells
            .iter()
            .filter_map(|cell| cell.sampling())
            .any(|sampling| !sampling.precision_met)
        {
            notes.push(format!(
                "{IMPRECISE} the budget ended before the precision was reached"
            ));
        }
        for (kind, is_emulated) in [("measured", false), ("emulated", true)] {
            let of_kind = self
                .cells
                .iter()
                .filter(|cell| self.results.target_of(cell).is_emulated() == is_emulated);
            let measurements: Vec<_> = of_kind
                .filter_map(|cell| cell.outcome.measurement())
                .collect();
            let share = |has: fn(&Measurement) -> bool, what: &str| match measurements
                .iter()
                .filter(|one| has(one))
                .count()
            {
                0 => None,
                count if count == measurements.len() => Some(format!("all {what}")),
                count => Some(format!("{count} {what}")),
            };
            let shares = [
                share(|one| one.checked, "checked"),
                share(|one| !one.checked, "unchecked"),
                share(
                    |one| one.extrapolated,
                    "extrapolated from a sample of the work",
                ),
            ];
            let shares: Vec<_> = shares.into_iter().flatten().collect();
            notes.extend(
                (!shares.is_empty())
                    .then(|| format!("{} {kind}: {}", measurements.len(), shares.join(", "))),
            );
        }
        let plain_notes = notes.into_iter().map(|text| Note {
            text,
            log: String::new(),
        });
        reasons
            .iter()
            .take(MOST_REASONS)
            .map(reason)
            .chain(plain_notes)
            .collect()
    }
}

/// Joins rows that differ in `axis` alone, if that axis never changes a figure.
fn merge_across(rows: &mut IndexMap<Vec<String>, Vec<String>>, axis: usize) {
    let general = |key: &Vec<String>| [&key[..axis], &[ANY.to_owned()], &key[axis + 1..]].concat();
    let mut seen = HashMap::new();
    if rows
        .iter()
        .all(|(key, texts)| *seen.entry(general(key)).or_insert(texts) == texts)
        && seen.len() < rows.len()
    {
        *rows = rows
            .drain(..)
            .map(|(key, texts)| (general(&key), texts))
            .collect();
    }
}
