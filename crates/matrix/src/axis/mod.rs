//! A benchmark's axes: which of them move together, how they are overridden, and their combinations.

mod setting;

use std::collections::HashSet;

use setting::{Column, Values};
pub(crate) use setting::{RANGE_KEYS, Setting};

use crate::benchmark::Benchmark;
use crate::error::{Location, Result, not_among};
use crate::expression::Names;
use crate::value::Value;

pub(crate) const MAX_AXES: usize = 32;

#[derive(Clone, Debug)]
struct Axis {
    column: Column,
    /// The benchmark's own values decide this, so that `4` and `4.0` give one launch, as they are one series.
    is_real: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Axes {
    axes: Vec<Axis>,
    /// The indices of axes that move together. The last group varies fastest.
    groups: Vec<Vec<usize>>,
}

impl Axes {
    pub fn define(settings: Vec<Setting>, names: &mut Names) -> Result<Self> {
        let mut axes = Self::default();
        for setting in settings {
            let first = axes.axes.len();
            for column in setting.columns {
                names
                    .admit(&column.name)
                    .map_err(|message| setting.at.error(message))?;
                if names.axes.len() == MAX_AXES {
                    return Err(setting
                        .at
                        .error(format!("a benchmark may have {MAX_AXES} axes at most")));
                }
                names.axes.push(column.name.clone());
                let is_real = column
                    .values
                    .examples()
                    .all(|value| matches!(value, Value::Real(_)))
                    || column
                        .values
                        .examples()
                        .any(|value| matches!(value.canonical(), Value::Real(_)));
                axes.axes.push(Axis { column, is_real });
            }
            axes.groups.push((first..axes.axes.len()).collect());
        }
        axes.drop_repeats();
        Ok(axes)
    }

    /// The axes with other values. A lone axis out of several that move together picks their rows.
    pub fn overridden(&self, settings: &[Setting], benchmark: &Benchmark) -> Result<Self> {
        let names = &benchmark.names;
        let mut new = self.clone();
        let mut lone: Vec<Option<(&Values, &Location)>> = vec![None; self.axes.len()];
        let mut seen = HashSet::new();
        for setting in settings {
            let mut group = Vec::new();
            for column in &setting.columns {
                let index = names.axes.iter().position(|name| *name == column.name);
                let index = index.or_else(|| {
                    names
                        .axes
                        .iter()
                        .position(|name| name.eq_ignore_ascii_case(&column.name))
                });
                let unknown = || {
                    setting
                        .at
                        .error(not_among("axis", &column.name, &names.axes))
                };
                let index = index.ok_or_else(unknown)?;
                if !seen.insert(index) {
                    return Err(setting
                        .at
                        .error(format!("the axis `{}` is given twice", column.name)));
                }
                benchmark
                    .axes
                    .admit_texts(index, column, names)
                    .map_err(|message| setting.at.error(message))?;
                match setting.columns.len() {
                    1 => lone[index] = Some((&column.values, &setting.at)),
                    _ => new.axes[index].column.values = column.values.clone(),
                }
                group.push(index);
            }
            if group.len() > 1 {
                new.groups
                    .iter_mut()
                    .for_each(|old| old.retain(|index| !group.contains(index)));
                new.groups.retain(|old| !old.is_empty());
                new.groups.push(group);
            }
        }
        for group in new.groups.clone() {
            new.set_group(&group, &lone)?;
        }
        new.groups.sort();
        new.drop_repeats();
        Ok(new)
    }

    /// A misspelt value would fail every comparison, and so be timed as some other case.
    fn admit_texts(&self, axis: usize, column: &Column, names: &Names) -> Result<(), String> {
        let compared = names
            .compared_texts
            .iter()
            .filter(|(index, _)| *index == axis);
        let mut known: Vec<_> = compared.map(|(_, text)| text.to_string()).collect();
        if known.is_empty() {
            return Ok(());
        }
        let texts = |values: &Values| -> Vec<_> {
            values
                .examples()
                .filter(|value| matches!(value, Value::Text(_)))
                .map(|value| value.to_string())
                .collect()
        };
        known.extend(texts(&self.axes[axis].column.values));
        known.sort();
        known.dedup();
        match texts(&column.values)
            .into_iter()
            .find(|text| known.binary_search(text).is_err())
        {
            Some(text) => Err(not_among(&column.name, &text, known)),
            None => Ok(()),
        }
    }

    fn set_group(&mut self, group: &[usize], lone: &[Option<(&Values, &Location)>]) -> Result<()> {
        let given: Vec<_> = group
            .iter()
            .filter_map(|&index| lone[index].map(|(values, at)| (index, values, at)))
            .collect();
        let key = group
            .iter()
            .map(|&index| self.axes[index].column.name.as_str())
            .collect::<Vec<_>>()
            .join(",");
        if given.len() == group.len() {
            for &(index, values, at) in &given {
                if values.len() != given[0].1.len() {
                    return Err(at.error(format!(
                        "`{key}` move together, so they need equally many values"
                    )));
                }
                self.axes[index].column.values = values.clone();
            }
            return Ok(());
        }
        for (index, values, at) in given {
            let spelt = |values: &Values| {
                (0..values.len())
                    .map(|row| values.get(row).to_string())
                    .collect::<Vec<_>>()
            };
            let (present, wanted) = (spelt(&self.axes[index].column.values), spelt(values));
            let known: HashSet<_> = present.iter().collect();
            if let Some(missing) = wanted.iter().find(|value| !known.contains(value)) {
                let name = &self.axes[index].column.name;
                return Err(at.error(format!(
                    "`{key}` move together, and no row has {name} = {missing}: set them all"
                )));
            }
            let wanted: HashSet<_> = wanted.iter().collect();
            self.keep_rows(
                group,
                &(0..present.len())
                    .filter(|&row| wanted.contains(&present[row]))
                    .collect::<Vec<_>>(),
            );
        }
        Ok(())
    }

    fn keep_rows(&mut self, group: &[usize], rows: &[usize]) {
        for &index in group {
            let values = &mut self.axes[index].column.values;
            *values = Values::Listed(rows.iter().map(|&row| values.get(row)).collect());
        }
    }

    fn drop_repeats(&mut self) {
        for group in self.groups.clone() {
            let columns: Vec<_> = group
                .iter()
                .map(|&index| &self.axes[index].column.values)
                .collect();
            if columns
                .iter()
                .all(|values| matches!(values, Values::Listed(_)))
            {
                let mut seen = HashSet::new();
                let spelt = |row| {
                    columns
                        .iter()
                        .map(|values| values.get(row).to_string())
                        .collect::<Vec<_>>()
                };
                let rows: Vec<_> = (0..columns[0].len())
                    .filter(|&row| seen.insert(spelt(row)))
                    .collect();
                if rows.len() < columns[0].len() {
                    self.keep_rows(&group, &rows);
                }
            }
        }
    }

    fn rows(&self, group: &[usize]) -> usize {
        self.axes[group[0]].column.values.len()
    }

    /// Saturates.
    pub fn combinations(&self) -> u64 {
        self.groups.iter().fold(1, |count, group| {
            count.saturating_mul(self.rows(group) as u64)
        })
    }

    /// Each axis's value.
    pub fn combination(&self, mut index: usize) -> Vec<Value> {
        let mut values = vec![Value::Bool(false); self.axes.len()];
        for group in self.groups.iter().rev() {
            let rows = self.rows(group);
            for &axis in group {
                values[axis] = match self.axes[axis].column.values.get(index % rows).canonical() {
                    Value::Integer(value) if self.axes[axis].is_real => Value::Real(value as f64),
                    value => value,
                };
            }
            index /= rows;
        }
        values
    }

    /// Each axis's name and values, for people to read.
    pub fn listing(&self) -> Vec<(String, Vec<serde_json::Value>)> {
        let listed = |values: &Values| {
            (0..values.len())
                .map(|row| values.get(row).to_json())
                .collect()
        };
        self.axes
            .iter()
            .map(|axis| (axis.column.name.clone(), listed(&axis.column.values)))
            .collect()
    }
}
