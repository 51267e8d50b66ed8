//! A benchmark's axes with all of their values, and the numbering of their combinations.

mod overrides;
mod range;
mod setting;
mod values;

use std::collections::HashSet;

use warpfleet_model::AxisValue;

pub(crate) use self::range::RANGE_KEYS;
pub(crate) use self::setting::Setting;
use self::values::Values;
use crate::error::Result;
use crate::expression::Names;
use crate::value::Value;

/// The most cells that a matrix may have. They are counted before `where` leaves any out.
pub const MAX_CELLS: u64 = 1_000_000;
pub(crate) const MAX_AXES: usize = 32;

/// An axis with all of its values, for people to read.
#[derive(Clone, Debug, PartialEq)]
pub struct AxisListing {
    pub name: String,
    pub values: Vec<AxisValue>,
}

#[derive(Clone, Debug)]
struct Axis {
    name: String,
    values: Values,
    /// Whether expressions see the values as reals. The benchmark's own values decide this, so that
    /// overriding them with `4` or with `4.0` gives the same launch, as both give the same series.
    is_real: bool,
}

/// The axes of a benchmark. Each combination of their values is a cell.
#[derive(Clone, Debug, Default)]
pub(crate) struct AxisSpace {
    axes: Vec<Axis>,
    /// Each group holds the indices of axes that move together, like the columns of a table. A single
    /// axis is a group of one. The last group varies fastest.
    groups: Vec<Vec<usize>>,
}

impl AxisSpace {
    /// Adds the axes' names to `names`.
    pub fn define(settings: Vec<Setting>, names: &mut Names) -> Result<Self> {
        let mut space = Self::default();
        for setting in settings {
            let mut group = Vec::new();
            for column in setting.columns {
                names
                    .check_new_name(&column.name)
                    .map_err(|message| setting.at.error(message))?;
                if names.axes.len() == MAX_AXES {
                    return Err(setting
                        .at
                        .error(format!("a benchmark may have {MAX_AXES} axes at most")));
                }
                names.axes.push(column.name.clone());

                group.push(space.axes.len());
                space.axes.push(Axis {
                    name: column.name,
                    is_real: column.values.are_real(),
                    values: column.values,
                });
            }
            space.groups.push(group);
        }
        space.drop_repeated_rows();
        Ok(space)
    }

    fn row_count(&self, group: &[usize]) -> usize {
        self.axes[group[0]].values.len()
    }

    fn keep_rows(&mut self, group: &[usize], rows: &[usize]) {
        for &axis in group {
            let values = &mut self.axes[axis].values;
            *values = Values::Listed(rows.iter().map(|&row| values.get(row)).collect());
        }
    }

    fn drop_repeated_rows(&mut self) {
        for group in self.groups.clone() {
            // A range has no repeats, and may be too long to walk.
            if group.iter().any(|&axis| self.axes[axis].values.is_range()) {
                continue;
            }
            let rows = self.distinct_rows(&group);
            if rows.len() < self.row_count(&group) {
                self.keep_rows(&group, &rows);
            }
        }
    }

    /// The indices of the group's rows, without any row that is spelt like an earlier one.
    fn distinct_rows(&self, group: &[usize]) -> Vec<usize> {
        let mut seen = HashSet::new();
        let mut rows = Vec::new();
        for row in 0..self.row_count(group) {
            let texts: Vec<String> = group
                .iter()
                .map(|&axis| self.axes[axis].values.get(row).to_string())
                .collect();
            if seen.insert(texts) {
                rows.push(row);
            }
        }
        rows
    }

    /// The count saturates, so that an absurd matrix is simply over the limit.
    pub fn combination_count(&self) -> u64 {
        let row_counts = self.groups.iter().map(|group| self.row_count(group) as u64);
        row_counts.fold(1, u64::saturating_mul)
    }

    /// The value of each axis in the combination with this number.
    pub fn combination(&self, mut number: usize) -> Vec<Value> {
        // Every axis is in a group, so none of the placeholders stays.
        let mut values = vec![Value::Bool(false); self.axes.len()];
        for group in self.groups.iter().rev() {
            let row_count = self.row_count(group);
            for &axis in group {
                values[axis] = self.axes[axis].value_in_row(number % row_count);
            }
            number /= row_count;
        }
        values
    }

    pub fn listing(&self) -> Vec<AxisListing> {
        self.axes.iter().map(Axis::listing).collect()
    }
}

impl Axis {
    fn value_in_row(&self, row: usize) -> Value {
        match self.values.get(row).normalized() {
            Value::Integer(integer) if self.is_real => Value::Real(integer as f64),
            value => value,
        }
    }

    fn listing(&self) -> AxisListing {
        AxisListing {
            name: self.name.clone(),
            values: self
                .values
                .iter()
                .map(|value| value.to_axis_value())
                .collect(),
        }
    }
}
