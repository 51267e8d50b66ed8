//! Evaluates terms. Arithmetic is that of C, but whatever C leaves undefined is an error here.

use std::cmp::Ordering;

use super::term::{Function, Operator, Term};
use super::{Expression, Scope};
use crate::error::Error;
use crate::type_names::ValueType;
use crate::value::Value;

const DIVISION_BY_ZERO: &str = "division by zero";
const OVERFLOW: &str = "overflow";

/// Why a term has no value.
pub(super) enum Fault {
    /// The cause lies in the expression that is being evaluated.
    InExpression(String),
    /// The cause lies in a `let` value that the expression reads, which has a line of its own.
    InLet(Error),
}

impl Fault {
    pub fn into_error(self, expression: &Expression) -> Error {
        match self {
            Self::InExpression(cause) => expression.error(cause),
            Self::InLet(error) => error,
        }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::InExpression(cause)
    }
}

pub(super) fn evaluate(term: &Term, scope: &Scope<'_>) -> Result<Value, Fault> {
    match term {
        Term::Literal(value) => Ok(value.clone()),
        Term::Name(slot) => scope.get(*slot),
        Term::Binary {
            operator,
            left,
            right,
        } => {
            let left = evaluate(left, scope)?;
            let right = evaluate(right, scope)?;
            Ok(binary(*operator, &left, &right)?)
        }
        Term::Conditional {
            condition,
            if_true,
            if_false,
        } => {
            if evaluate(condition, scope)?.is_true()? {
                evaluate(if_true, scope)
            } else {
                evaluate(if_false, scope)
            }
        }
        Term::Call {
            function,
            arguments,
        } => {
            let mut values = Vec::with_capacity(arguments.len());
            for argument in arguments {
                values.push(evaluate(argument, scope)?);
            }
            Ok(call(*function, &values)?)
        }
    }
}

fn checked_integer(integer: i128) -> Result<Value, String> {
    Value::integer(integer).ok_or_else(|| OVERFLOW.into())
}

fn checked_real(real: f64) -> Result<Value, String> {
    if real.is_nan() {
        return Err("an undefined result".into());
    }
    Value::real(real).ok_or_else(|| OVERFLOW.into())
}

/// Whole numbers are compared as integers, since an `f64` cannot tell large ones apart.
fn compare(left: &Value, right: &Value) -> Result<Ordering, String> {
    match (left.to_integer(), right.to_integer()) {
        (Ok(left), Ok(right)) => Ok(left.cmp(&right)),
        _ => Ok(left.to_real()?.total_cmp(&right.to_real()?)),
    }
}

/// Text equals only the same text. Comparing it with a number is no error.
fn is_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Text(_), _) | (_, Value::Text(_)) => left == right,
        _ => compare(left, right) == Ok(Ordering::Equal),
    }
}

fn binary(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    use Operator::*;

    let has_real = left.is_real() || right.is_real();
    match operator {
        Equal => Ok(Value::Bool(is_equal(left, right))),
        NotEqual => Ok(Value::Bool(!is_equal(left, right))),
        Less => Ok(Value::Bool(compare(left, right)?.is_lt())),
        LessOrEqual => Ok(Value::Bool(compare(left, right)?.is_le())),
        Greater => Ok(Value::Bool(compare(left, right)?.is_gt())),
        GreaterOrEqual => Ok(Value::Bool(compare(left, right)?.is_ge())),

        Divide | Remainder if right.to_real()? == 0.0 => Err(DIVISION_BY_ZERO.into()),
        Add if has_real => checked_real(left.to_real()? + right.to_real()?),
        Subtract if has_real => checked_real(left.to_real()? - right.to_real()?),
        Multiply if has_real => checked_real(left.to_real()? * right.to_real()?),
        Divide if has_real => checked_real(left.to_real()? / right.to_real()?),

        // The operands have 64 bits, so only a product can overflow an `i128`.
        Add => checked_integer(left.to_integer()? + right.to_integer()?),
        Subtract => checked_integer(left.to_integer()? - right.to_integer()?),
        Multiply => multiply(left.to_integer()?, right.to_integer()?),
        Divide => checked_integer(left.to_integer()? / right.to_integer()?),
        Remainder => checked_integer(left.to_integer()? % right.to_integer()?),
        ShiftLeft => multiply(left.to_integer()?, 1 << shift_distance(right)?),
        ShiftRight => checked_integer(left.to_integer()? >> shift_distance(right)?),
        BitAnd => checked_integer(left.to_integer()? & right.to_integer()?),
        BitOr => checked_integer(left.to_integer()? | right.to_integer()?),
        BitXor => checked_integer(left.to_integer()? ^ right.to_integer()?),
    }
}

fn multiply(left: i128, right: i128) -> Result<Value, String> {
    checked_integer(left.checked_mul(right).ok_or(OVERFLOW)?)
}

fn shift_distance(value: &Value) -> Result<i128, String> {
    let distance = value.to_integer()?;
    if !(0..64).contains(&distance) {
        return Err(format!("overflow: a shift by {distance}"));
    }
    Ok(distance)
}

/// The parser has checked that there are as many arguments as the function takes.
fn call(function: Function, arguments: &[Value]) -> Result<Value, String> {
    let first = &arguments[0];
    match function {
        Function::Min => extreme(arguments, Ordering::Less),
        Function::Max => extreme(arguments, Ordering::Greater),
        Function::CeilDiv => {
            checked_integer(ceil_div(first.to_integer()?, arguments[1].to_integer()?)?)
        }
        Function::AlignUp => {
            let value = first.to_integer()?;
            let alignment = arguments[1].to_integer()?;
            multiply(ceil_div(value, alignment)?, alignment)
        }
        Function::Abs if first.is_real() => checked_real(first.to_real()?.abs()),
        Function::Abs => checked_integer(first.to_integer()?.abs()),
        Function::Floor if first.is_real() => checked_integer(first.to_real()?.floor() as i128),
        Function::Ceil if first.is_real() => checked_integer(first.to_real()?.ceil() as i128),
        Function::Floor | Function::Ceil => checked_integer(first.to_integer()?),
        Function::Sqrt => checked_real(first.to_real()?.sqrt()),
        Function::Log2 => match first.to_integer()?.checked_ilog2() {
            Some(exponent) => Ok(Value::Integer(exponent.into())),
            None => Err(format!("the logarithm of {first}")),
        },
        Function::Pow => power(first, &arguments[1]),
        Function::SizeOf => {
            let value_type = ValueType::parse(&first.to_string())?;
            Ok(Value::Integer(value_type.bytes() as i128))
        }
    }
}

/// The least or the greatest of the values. It is a real if any of them is.
fn extreme(values: &[Value], wanted: Ordering) -> Result<Value, String> {
    let mut best = &values[0];
    for value in values {
        if compare(value, best)? == wanted {
            best = value;
        }
    }

    if values.iter().any(Value::is_real) {
        return checked_real(best.to_real()?);
    }
    Ok(best.clone())
}

fn ceil_div(dividend: i128, divisor: i128) -> Result<i128, String> {
    if divisor == 0 {
        return Err(DIVISION_BY_ZERO.into());
    }
    // Division rounds towards zero, which is already upwards for a negative quotient.
    let quotient = dividend / divisor;
    let is_positive = (dividend < 0) == (divisor < 0);
    if is_positive && dividend % divisor != 0 {
        return Ok(quotient + 1);
    }
    Ok(quotient)
}

fn power(base: &Value, exponent: &Value) -> Result<Value, String> {
    let exponent = u32::try_from(exponent.to_integer()?).map_err(|_| "an exponent out of range")?;
    match base {
        // libm gives the same bits on every platform, which the standard library does not promise.
        Value::Real(base) => checked_real(libm::pow(*base, exponent.into())),
        _ => checked_integer(base.to_integer()?.checked_pow(exponent).ok_or(OVERFLOW)?),
    }
}
