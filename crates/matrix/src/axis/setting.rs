//! An axis's values as a file or the command line spells them: lists, ranges, and rows that move together.

use std::sync::Arc;

use warpfleet_model::Device;

use crate::MAX_CELLS;
use crate::document::Node;
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Scope};
use crate::value::Value;

const MAX_POWERS: usize = 4096;

#[derive(Clone, Debug)]
pub(super) enum Values {
    Listed(Arc<[Value]>),
    /// Not listed, so that a huge range costs nothing until it is refused.
    Steps {
        from: Value,
        step: Value,
        count: usize,
    },
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Listed(values) => values.len(),
            Self::Steps { count, .. } => *count,
        }
    }

    pub fn get(&self, index: usize) -> Value {
        match self {
            Self::Listed(values) => values[index].clone(),
            Self::Steps {
                from: Value::Integer(from),
                step: Value::Integer(step),
                ..
            } => Value::Integer(from + step * index as i128),
            Self::Steps { from, step, .. } => {
                let (from, step) = (
                    from.to_real().unwrap_or_default(),
                    step.to_real().unwrap_or_default(),
                );
                Value::Real(without_rounding_error(from + step * index as f64, step))
            }
        }
    }

    /// Those that show what kind of values these are.
    pub fn examples(&self) -> impl Iterator<Item = Value> {
        let count = if let Self::Steps { count, .. } = self {
            2.min(*count)
        } else {
            self.len()
        };
        (0..count).map(|index| self.get(index))
    }

    fn read(node: Node<'_>) -> Result<Self> {
        if !node.is_table() {
            return Ok(Self::Listed(
                node.items()
                    .into_iter()
                    .map(axis_value)
                    .collect::<Result<_>>()?,
            ));
        }
        let fields = node.fields(&[RANGE_KEYS])?;
        let number = |node| {
            let expression = Expression::read(node, &mut Names::default())?;
            if expression.reads_device() {
                return Err(node.error(
                    "an axis is the same on every target, so a range cannot read the device",
                ));
            }
            let value = expression.evaluate(&Scope::new(&[], &[], &Device::default()))?;
            value
                .to_real()
                .map(|real| (value, real))
                .map_err(|cause| node.error(cause))
        };
        let ((from, first), (to, last)) = (
            number(fields.require("from")?)?,
            number(fields.require("to")?)?,
        );
        if let Some(times) = fields.get("times") {
            fields.forbid(&["step"], "beside `times`")?;
            let (factor, ratio) = number(times)?;
            if ratio <= 1.0 || first <= 0.0 {
                return Err(times.error("`times` must be above 1, and `from` above 0"));
            }
            let next = |value: &Value| match (value, &factor) {
                (Value::Integer(value), Value::Integer(factor)) => {
                    value.checked_mul(*factor).and_then(Value::integer)
                }
                _ => value
                    .to_real()
                    .ok()
                    .and_then(|value| Value::real(without_rounding_error(value * ratio, value))),
            };
            let within = |value: &Value| value.to_real().is_ok_and(|value| value <= last);
            let values: Vec<_> = std::iter::successors(Some(from), next)
                .take_while(within)
                .take(MAX_POWERS + 1)
                .collect();
            if values.len() > MAX_POWERS {
                return Err(times.error(format!(
                    "a range with `times` may have {MAX_POWERS} values at most"
                )));
            }
            return Ok(Self::Listed(values.into()));
        }
        let (step, stride) = fields
            .optional("step", number)?
            .unwrap_or((Value::Integer(1), 1.0));
        if stride <= 0.0 {
            return Err(node.error("`step` must be above 0"));
        }
        let count = match (&from, &to, &step) {
            (Value::Integer(from), Value::Integer(to), Value::Integer(step)) => {
                ((to - from).div_euclid(*step) + 1) as f64
            }
            _ => ((last - first) / stride + 1e-9).floor() + 1.0,
        };
        if count > MAX_CELLS as f64 {
            return Err(node.error(format!(
                "`{}` has {count} values; a matrix may have {MAX_CELLS} cells at most",
                node.key
            )));
        }
        Ok(Self::Steps {
            from,
            step,
            count: count as usize,
        })
    }
}

pub(crate) const RANGE_KEYS: &[&str] = &["from", "to", "step", "times"];

/// So that three steps of 0.1 are 0.3, and name the same series as a listed 0.3.
fn without_rounding_error(value: f64, step: f64) -> f64 {
    if value.abs() < step * 1e-9 {
        0.0
    } else {
        format!("{value:.13e}").parse().unwrap_or(value)
    }
}

fn axis_value(node: Node<'_>) -> Result<Value> {
    match node.value()?.into_axis_value() {
        Value::Text(_) => node.name().map(|text| Value::Text(text.into())),
        value => Ok(value),
    }
}

/// Values for one axis, or for several that move together, as in `"rows,columns" = [[1, 2], [3, 4]]`.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub columns: Vec<Column>,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub(super) values: Values,
}

impl Setting {
    pub fn read(node: Node<'_>) -> Result<Self> {
        if !node.key.contains(',') {
            let column = Column {
                name: node.key.trim().into(),
                values: Values::read(node)?,
            };
            return Self {
                columns: vec![column],
                at: node.at(),
            }
            .unless_empty();
        }
        let row = |row: Node<'_>| row.items().into_iter().map(axis_value).collect();
        Self::of_rows(
            node.key,
            node.items().into_iter().map(row).collect::<Result<_>>()?,
            node.at(),
        )
    }

    /// `NAME=V1,V2`, or `A,B=A1:B1,A2:B2`.
    pub fn parse(option: &str) -> Result<Self> {
        let at = Location::new("--axis", None);
        let (key, list) = option
            .split_once('=')
            .ok_or_else(|| at.error(format!("write NAME=V1,V2, not `{option}`")))?;
        if option.contains(char::is_control) {
            return Err(at.error("values must be on one line"));
        }
        let rows = list
            .trim()
            .trim_matches(['[', ']'])
            .split(',')
            .filter(|row| !row.trim().is_empty());
        let value = |text: &str| {
            Value::Text(text.trim().trim_matches(['"', '\'']).into()).into_axis_value()
        };
        let width = key.split(',').count();
        Self::of_rows(
            key,
            rows.map(|row| row.splitn(width, ':').map(value).collect())
                .collect(),
            at,
        )
    }

    pub fn of_rows(key: &str, rows: Vec<Vec<Value>>, at: Location) -> Result<Self> {
        let names: Vec<_> = key.split(',').map(str::trim).collect();
        if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
            return Err(at.error(format!(
                "each row of `{key}` needs {} values, but one has {}",
                names.len(),
                row.len()
            )));
        }
        let column = |(index, name): (usize, &&str)| Column {
            name: name.to_string(),
            values: Values::Listed(rows.iter().map(|row| row[index].clone()).collect()),
        };
        Self {
            columns: names.iter().enumerate().map(column).collect(),
            at,
        }
        .unless_empty()
    }

    fn unless_empty(self) -> Result<Self> {
        match self.columns.iter().find(|column| column.values.len() == 0) {
            Some(column) => Err(self.at.error(format!(
                "the axis `{}` is empty: give it a value",
                column.name
            ))),
            None => Ok(self),
        }
    }
}
