//! Which cell of one side stands for which of the other.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use warpfleet_matrix::{Error, axes_key, describe_cell};
use warpfleet_proto::v1;

use crate::{Cell, Results};

pub struct Side<'a> {
    pub name: String,
    pub results: &'a Results,
    pub cells: Vec<&'a Cell>,
}

impl<'a> Side<'a> {
    pub fn whole(results: &'a Results, name: String) -> Self {
        Self { name, results, cells: results.cells.iter().collect() }
    }
}

#[derive(Clone)]
pub struct Pair<'a> {
    pub benchmark: &'a str,
    /// Without what tells the sides apart.
    pub axes: Map<String, Value>,
    pub target: String,
    /// The baseline's first. At least one is there.
    pub cells: [Option<&'a Cell>; 2],
    /// Further times of both, where they were interleaved.
    pub rounds_ns: Vec<[f64; 2]>,
}

impl<'a> Pair<'a> {
    pub fn both(&self) -> Option<[&'a Cell; 2]> {
        Some([self.cells[0]?, self.cells[1]?])
    }

    pub fn measurements(&self) -> Option<[&'a v1::Measurement; 2]> {
        let [before, after] = self.both()?;
        Some([before.outcome.measurement()?, after.outcome.measurement()?])
    }

    pub fn describe(&self) -> String {
        describe_cell(self.benchmark, &self.axes)
    }
}

/// `differing` is the axis, or `target`, that tells the sides of one run apart.
pub fn pair_up<'a>(sides: &[Side<'a>; 2], differing: Option<&str>) -> Result<Vec<Pair<'a>>, Error> {
    let is_across_targets = differing == Some("target");
    // Cards are matched one to one only if both runs asked for each.
    let is_by_card = sides.iter().all(|side| side.results.targets.iter().any(|target| target.uuid.is_some()));
    let earlier_axes = |benchmark: &str| {
        let presentation = sides[1].results.benchmarks.iter().find(|presentation| presentation.name == benchmark);
        presentation.and_then(|it| serde_json::from_str::<Map<_, _>>(&it.earlier_axes_json).ok()).unwrap_or_default()
    };
    let mut pairs = IndexMap::new();
    for (index, side) in sides.iter().enumerate().rev() {
        for &cell in &side.cells {
            let (benchmark, target, mut axes) =
                (cell.result.benchmark.as_str(), side.results.target_of(cell), cell.axes.clone());
            earlier_axes(benchmark).into_iter().for_each(|(axis, value)| _ = axes.entry(axis).or_insert(value));
            axes.retain(|axis, _| is_across_targets || differing.is_none_or(|name| !axis.eq_ignore_ascii_case(name)));
            let target = match target.uuid.as_ref().filter(|_| is_by_card) {
                _ if is_across_targets => String::new(),
                Some(uuid) => format!("{} {uuid}", target.name),
                None => target.name.clone(),
            };
            let key = (benchmark, axes_key(&axes), target.clone(), &cell.result.method);
            let pair =
                pairs.entry(key).or_insert(Pair { benchmark, axes, target, cells: [None; 2], rounds_ns: Vec::new() });
            if pair.cells[index].replace(cell).is_some() {
                return Err(Error::new(format!(
                    "{} has several results for {}; each side needs one, from one target or card",
                    side.name,
                    pair.describe()
                )));
            }
        }
    }
    Ok(pairs.into_values().collect())
}
