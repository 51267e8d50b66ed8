//! The values of one axis.

use std::sync::Arc;

use crate::value::Value;

#[derive(Clone, Debug)]
pub(super) enum Values {
    Listed(Arc<[Value]>),
    /// Evenly spaced numbers are not listed, so that a huge range costs nothing until it is refused.
    Range {
        from: Value,
        step: Value,
        count: usize,
    },
}

impl Values {
    pub fn is_range(&self) -> bool {
        matches!(self, Self::Range { .. })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Listed(values) => values.len(),
            Self::Range { count, .. } => *count,
        }
    }

    pub fn get(&self, index: usize) -> Value {
        match self {
            Self::Listed(values) => values[index].clone(),
            Self::Range { from, step, .. } => value_after_steps(from, step, index),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Enough values to show which types there are. The first two of a range stand for all of it.
    fn samples(&self) -> impl Iterator<Item = Value> {
        let count = if self.is_range() { 2 } else { self.len() };
        self.iter().take(count)
    }

    /// Whether all values are written as reals, or any has a fraction.
    pub fn are_real(&self) -> bool {
        self.samples().all(|value| value.is_real())
            || self.samples().any(|value| value.normalized().is_real())
    }

    pub fn texts(&self) -> impl Iterator<Item = Arc<str>> {
        self.samples().filter_map(|value| match value {
            Value::Text(text) => Some(text),
            _ => None,
        })
    }
}

fn value_after_steps(from: &Value, step: &Value, steps: usize) -> Value {
    if let Value::Integer(from) = from
        && let Value::Integer(step) = step
    {
        return Value::Integer(from + step * steps as i128);
    }
    // Both were checked to be numbers when the range was read.
    let from = from.to_real().unwrap_or_default();
    let step = step.to_real().unwrap_or_default();
    Value::Real(without_rounding_error(from + step * steps as f64, step))
}

/// Rounds to 14 digits, so that three steps of 0.1 are 0.3 and name the same series as a listed 0.3.
pub(super) fn without_rounding_error(value: f64, step: f64) -> f64 {
    if value.abs() < step * 1e-9 {
        return 0.0;
    }
    format!("{value:.13e}").parse().unwrap_or(value)
}
