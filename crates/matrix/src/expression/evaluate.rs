//! Terms to values. Whatever C leaves undefined is an error here.

use std::cmp::Ordering;

use super::{Expression, Function, Operator, Scope, Term};
use crate::benchmark::element_type;
use crate::error::Error;
use crate::value::Value;

pub(super) enum Fault {
    Here(String),
    /// In a `let` value, which has a line of its own.
    Elsewhere(Error),
}

impl Fault {
    pub fn within(self, expression: &Expression) -> Error {
        match self {
            Self::Here(cause) => expression.error(cause),
            Self::Elsewhere(error) => error,
        }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Here(cause)
    }
}

const DIVISION_BY_ZERO: &str = "division by zero";

pub(super) fn value(term: &Term, scope: &Scope<'_>) -> Result<Value, Fault> {
    match term {
        Term::Literal(value) => Ok(value.clone()),
        Term::Name(slot) => scope.get(*slot).map_err(Fault::Elsewhere),
        Term::Binary(operator, left, right) => Ok(binary(
            *operator,
            &value(left, scope)?,
            &value(right, scope)?,
        )?),
        Term::Choice(terms) => value(
            &terms[if value(&terms[0], scope)?.is_true()? {
                1
            } else {
                2
            }],
            scope,
        ),
        Term::Call(function, terms) => {
            let arguments = terms
                .iter()
                .map(|term| value(term, scope))
                .collect::<Result<Vec<_>, _>>()?;
            Ok(call(*function, &arguments)?)
        }
    }
}

fn integer(value: Option<i128>) -> Result<Value, String> {
    value
        .and_then(Value::integer)
        .ok_or_else(|| "overflow".into())
}

fn real(value: f64) -> Result<Value, String> {
    Value::real(value).ok_or_else(|| {
        if value.is_nan() {
            "an undefined result"
        } else {
            "overflow"
        }
        .into()
    })
}

fn is_real(value: &Value) -> bool {
    matches!(value, Value::Real(_))
}

fn order(left: &Value, right: &Value) -> Result<Ordering, String> {
    match (left.to_integer(), right.to_integer()) {
        (Ok(left), Ok(right)) => Ok(left.cmp(&right)),
        _ => Ok(left.to_real()?.total_cmp(&right.to_real()?)),
    }
}

fn is_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Text(_), _) | (_, Value::Text(_)) => left == right,
        _ => order(left, right) == Ok(Ordering::Equal),
    }
}

fn binary(operator: Operator, left: &Value, right: &Value) -> Result<Value, String> {
    use Operator::*;
    match operator {
        Equal => Ok(Value::Bool(is_equal(left, right))),
        NotEqual => Ok(Value::Bool(!is_equal(left, right))),
        Less => order(left, right).map(|order| Value::Bool(order.is_lt())),
        LessOrEqual => order(left, right).map(|order| Value::Bool(order.is_le())),
        Greater => order(left, right).map(|order| Value::Bool(order.is_gt())),
        GreaterOrEqual => order(left, right).map(|order| Value::Bool(order.is_ge())),
        Divide | Remainder if !right.is_true()? => Err(DIVISION_BY_ZERO.into()),
        Add if is_real(left) || is_real(right) => real(left.to_real()? + right.to_real()?),
        Subtract if is_real(left) || is_real(right) => real(left.to_real()? - right.to_real()?),
        Multiply if is_real(left) || is_real(right) => real(left.to_real()? * right.to_real()?),
        Divide if is_real(left) || is_real(right) => real(left.to_real()? / right.to_real()?),
        _ => {
            let (a, b) = (left.to_integer()?, right.to_integer()?);
            integer(match operator {
                ShiftLeft | ShiftRight if !(0..64).contains(&b) => {
                    return Err(format!("overflow: a shift by {b}"));
                }
                ShiftLeft => a.checked_mul(1 << b),
                ShiftRight => Some(a >> b),
                Add => Some(a + b),
                Subtract => Some(a - b),
                Multiply => a.checked_mul(b),
                Divide => Some(a / b),
                Remainder => Some(a % b),
                BitAnd => Some(a & b),
                BitOr => Some(a | b),
                _ => Some(a ^ b),
            })
        }
    }
}

/// The parser has counted the arguments.
fn call(function: Function, arguments: &[Value]) -> Result<Value, String> {
    let first = &arguments[0];
    match function {
        Function::Min | Function::Max => {
            let wanted = if function == Function::Min {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let extreme = arguments.iter().try_fold(first, |best, next| {
                order(next, best).map(|order| if order == wanted { next } else { best })
            })?;
            if arguments.iter().any(is_real) {
                real(extreme.to_real()?)
            } else {
                Ok(extreme.clone())
            }
        }
        Function::CeilDiv | Function::AlignUp => {
            let (value, unit) = (first.to_integer()?, arguments[1].to_integer()?);
            if unit == 0 {
                return Err(DIVISION_BY_ZERO.into());
            }
            let quotient =
                value / unit + i128::from(value % unit != 0 && (value < 0) == (unit < 0));
            integer(if function == Function::CeilDiv {
                Some(quotient)
            } else {
                quotient.checked_mul(unit)
            })
        }
        Function::Abs if is_real(first) => real(first.to_real()?.abs()),
        Function::Abs => integer(Some(first.to_integer()?.abs())),
        Function::Floor | Function::Ceil if !is_real(first) => integer(Some(first.to_integer()?)),
        Function::Floor => integer(Some(first.to_real()?.floor() as i128)),
        Function::Ceil => integer(Some(first.to_real()?.ceil() as i128)),
        Function::Sqrt => real(first.to_real()?.sqrt()),
        Function::Log2 => match first.to_integer()?.checked_ilog2() {
            Some(exponent) => integer(Some(exponent.into())),
            None => Err(format!("the logarithm of {first}")),
        },
        Function::Pow => {
            let exponent = u32::try_from(arguments[1].to_integer()?)
                .map_err(|_| "an exponent out of range")?;
            match first {
                Value::Real(base) => real(libm::pow(*base, exponent.into())),
                _ => integer(first.to_integer()?.checked_pow(exponent)),
            }
        }
        Function::SizeOf => {
            element_type(&first.to_string()).map(|element| Value::Integer(element.bytes() as i128))
        }
    }
}
