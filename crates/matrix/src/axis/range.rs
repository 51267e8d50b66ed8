//! Reads a range of axis values, such as `{ from = 1, to = 1024, times = 2 }`.

use warpfleet_model::Device;

use super::MAX_CELLS;
use super::values::{Values, without_rounding_error};
use crate::document::Node;
use crate::error::Result;
use crate::expression::{Expression, Names, Scope};
use crate::value::Value;

pub(crate) const RANGE_KEYS: &[&str] = &["from", "to", "step", "times"];
const MAX_GEOMETRIC_VALUES: usize = 4096;
/// A range of reals includes its end even if rounding errors leave it this share of a step short.
const END_TOLERANCE: f64 = 1e-9;

/// One of the numbers that describe a range.
struct Number {
    /// It keeps its type, so that a range of integers is exact.
    value: Value,
    real: f64,
}

impl Number {
    const ONE: Self = Self {
        value: Value::Integer(1),
        real: 1.0,
    };

    fn read(node: Node<'_>) -> Result<Self> {
        let expression = Expression::read(node, &mut Names::default())?;
        if expression.reads_device() {
            return Err(node
                .error("an axis is the same on every target, so a range cannot read the device"));
        }
        let value = expression.evaluate(&Scope::new(&[], &[], &Device::default()))?;
        let real = value.to_real().map_err(|cause| node.error(cause))?;
        Ok(Self { value, real })
    }
}

pub(super) fn read(node: Node<'_>) -> Result<Values> {
    let fields = node.fields(&[RANGE_KEYS])?;
    let from = Number::read(fields.require("from")?)?;
    let to = Number::read(fields.require("to")?)?;

    if let Some(times) = fields.get("times") {
        fields.forbid(&["step"], "beside `times`")?;
        return geometric(from, to, Number::read(times)?).map_err(|message| times.error(message));
    }

    let step = fields
        .optional("step", Number::read)?
        .unwrap_or(Number::ONE);
    if step.real <= 0.0 {
        return Err(node.error("`step` must be above 0"));
    }
    let count = count_values(&from, &to, &step);
    if count > MAX_CELLS as f64 {
        return Err(node.error(format!(
            "`{}` has {count} values; a matrix may have {MAX_CELLS} cells at most",
            node.key
        )));
    }
    Ok(Values::Range {
        from: from.value,
        step: step.value,
        count: count as usize,
    })
}

/// The count is a real because it may be huge, and it is zero or negative for an empty range.
fn count_values(from: &Number, to: &Number, step: &Number) -> f64 {
    match (&from.value, &to.value, &step.value) {
        (Value::Integer(from), Value::Integer(to), Value::Integer(step)) => {
            ((to - from).div_euclid(*step) + 1) as f64
        }
        _ => ((to.real - from.real) / step.real + END_TOLERANCE).floor() + 1.0,
    }
}

fn geometric(from: Number, to: Number, factor: Number) -> Result<Values, String> {
    if factor.real <= 1.0 || from.real <= 0.0 {
        return Err("`times` must be above 1, and `from` above 0".into());
    }

    let mut values = Vec::new();
    let mut next = Some(from.value);
    while let Some(value) = next
        && value.to_real()? <= to.real
    {
        if values.len() == MAX_GEOMETRIC_VALUES {
            return Err(format!(
                "a range with `times` may have {MAX_GEOMETRIC_VALUES} values at most"
            ));
        }
        next = multiply(&value, &factor);
        values.push(value);
    }
    Ok(Values::Listed(values.into()))
}

/// Returns `None` on overflow, which ends the range.
fn multiply(value: &Value, factor: &Number) -> Option<Value> {
    if let Value::Integer(value) = value
        && let Value::Integer(factor) = &factor.value
    {
        return Value::integer(value.checked_mul(*factor)?);
    }
    let real = value.to_real().ok()?;
    Value::real(without_rounding_error(real * factor.real, real))
}
