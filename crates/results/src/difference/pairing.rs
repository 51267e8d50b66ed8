//! Which cell of one side stands for which of the other.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use warpfleet_matrix::{Error, Lineage, Moved, axes_key, describe_cell, moved_metrics};

use crate::{Cell, Measurement, Results};

pub struct Side<'a> {
    pub name: String,
    pub results: &'a Results,
    pub cells: Vec<&'a Cell>,
}

impl<'a> Side<'a> {
    pub fn whole(results: &'a Results, name: String) -> Self {
        Self {
            name,
            results,
            cells: results.cells.iter().collect(),
        }
    }
}

#[derive(Clone)]
pub struct Pair<'a> {
    pub benchmark: &'a str,
    /// Without what tells the sides apart.
    pub axes: Arc<Map<String, Value>>,
    pub target: String,
    /// The baseline's first. At least one is there.
    pub cells: [Option<&'a Cell>; 2],
    /// Further times of both, where they were interleaved.
    pub rounds_ns: Vec<[f64; 2]>,
    /// The values of each side's tuning axes, where its cell stands for others as their fastest.
    pub best: [Option<Box<Map<String, Value>>>; 2],
}

impl<'a> Pair<'a> {
    pub fn both(&self) -> Option<[&'a Cell; 2]> {
        Some([self.cells[0]?, self.cells[1]?])
    }

    pub fn measurements(&self) -> Option<[&'a Measurement; 2]> {
        let [before, after] = self.both()?;
        Some([before.outcome.measurement()?, after.outcome.measurement()?])
    }

    /// The counters and resources that differ, from the largest factor down.
    pub fn moved(&self) -> Vec<Moved> {
        let Some(both @ [before, after]) = self.measurements() else {
            return Vec::new();
        };
        if before.counters == after.counters && before.resources == after.resources {
            return Vec::new();
        }
        let counters = both.map(|side| side.counters.to_map(|&count| count));
        let resources = both.map(|side| side.resources.to_map(|&value| value));
        moved_metrics(counters.each_ref(), resources.each_ref())
    }

    pub fn describe(&self) -> String {
        describe_cell(self.benchmark, &self.axes)
    }
}

/// `differing` is the axis, or `target`, that tells the sides of one run apart.
pub fn pair_up<'a>(sides: &[Side<'a>; 2], differing: Option<&str>) -> Result<Vec<Pair<'a>>, Error> {
    let is_across_targets = differing == Some("target");
    // Cards are matched one to one only if both runs asked for each.
    let is_by_card = sides.iter().all(|side| {
        side.results
            .targets
            .iter()
            .any(|target| target.uuid.is_some())
    });
    let mut lineages = sides[0].results.lineages();
    lineages.extend(sides[1].results.lineages());
    let mut pairs = IndexMap::new();
    for (index, side) in sides.iter().enumerate().rev() {
        for &cell in &side.cells {
            let benchmark = cell.result.benchmark.as_str();
            let axes = paired_axes(
                cell,
                lineages.get(benchmark),
                differing.filter(|_| !is_across_targets),
            );
            let target = side.results.target_of(cell);
            let target = match target.uuid.as_ref().filter(|_| is_by_card) {
                _ if is_across_targets => String::new(),
                Some(uuid) => format!("{} {uuid}", target.name),
                None => target.name.clone(),
            };
            let key = (
                benchmark,
                axes_key(&axes),
                target.clone(),
                &cell.result.method,
            );
            let pair = pairs.entry(key).or_insert(Pair {
                benchmark,
                axes,
                target,
                cells: [None; 2],
                rounds_ns: Vec::new(),
                best: [None, None],
            });
            if pair.cells[index].replace(cell).is_some() {
                return Err(Error::new(format!(
                    "{} has several results for {}; each side needs one, from one target or card",
                    side.name,
                    pair.describe()
                )));
            }
        }
    }
    Ok(follow_the_best(
        pairs
            .into_iter()
            .map(|((.., method), pair)| (method.as_str(), pair)),
        &lineages,
    ))
}

/// The cell's axes with those that it is too old to have, and without `differing`. They are copied only if they change.
fn paired_axes(
    cell: &Cell,
    lineage: Option<&Lineage>,
    differing: Option<&str>,
) -> Arc<Map<String, Value>> {
    let mut axes = cell.axes.clone();
    for (axis, value) in lineage
        .into_iter()
        .flat_map(|lineage| &lineage.earlier_axes)
    {
        if !axes.contains_key(axis) {
            Arc::make_mut(&mut axes).insert(axis.clone(), value.clone());
        }
    }
    if let Some(name) = differing {
        Arc::make_mut(&mut axes).retain(|axis, _| !axis.eq_ignore_ascii_case(name));
    }
    axes
}

/// Joins the pairs that differ in tuning axes alone. A configuration that newly fails beside others that run stays too.
fn follow_the_best<'a>(
    pairs: impl Iterator<Item = (&'a str, Pair<'a>)>,
    lineages: &HashMap<String, Lineage>,
) -> Vec<Pair<'a>> {
    let (mut joined, mut families) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
    for (method, pair) in pairs {
        match lineages
            .get(pair.benchmark)
            .filter(|lineage| !lineage.tuning.is_empty())
        {
            Some(lineage) => {
                let key = (
                    pair.benchmark,
                    lineage.series_key(&pair.axes),
                    pair.target.clone(),
                    method,
                );
                families.entry(key).or_default().push(pair);
            }
            None => joined.push(pair),
        }
    }
    let has_failed =
        |cell: Option<&Cell>| cell.is_some_and(|cell| cell.outcome.status() == "failed");
    let rank = |cell: &Cell| {
        (
            cell.time_ns().unwrap_or(f64::INFINITY),
            !has_failed(Some(cell)),
        )
    };
    for family in families.into_values() {
        let lineage = &lineages[family[0].benchmark];
        let cells = [0, 1].map(|side| {
            family
                .iter()
                .filter_map(|pair| pair.cells[side])
                .reduce(|best, cell| if rank(cell) < rank(best) { cell } else { best })
        });
        let best = cells.map(|cell| {
            let [_, tuned] = lineage.split(&cell.filter(|cell| cell.time_ns().is_some())?.axes);
            (!tuned.is_empty()).then(|| tuned.into())
        });
        let [axes, _] = lineage.split(&family[0].axes);
        joined.push(Pair {
            axes: axes.into(),
            cells,
            best,
            ..family[0].clone()
        });
        let is_news = |pair: &Pair<'_>| {
            has_failed(pair.cells[1]) && !has_failed(pair.cells[0]) && !has_failed(cells[1])
        };
        joined.extend(family.into_iter().filter(is_news));
    }
    joined
}
