//! The value of an expression, or of an axis while expressions read it.

use std::fmt;
use std::sync::Arc;

use warpfleet_model::AxisValue;

/// Unlike an `AxisValue`, it is cheap to clone, which evaluation does for every name that it reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// It lies between `i64::MIN` and `u64::MAX`, so that the whole range of every argument type can be written.
    Integer(i128),
    /// It is finite, unless a value for a kernel is spelt `inf` or `nan`.
    Real(f64),
    Bool(bool),
    Text(Arc<str>),
}

impl Value {
    /// Returns `None` if the integer is out of range.
    pub fn integer(integer: i128) -> Option<Self> {
        let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
        range.contains(&integer).then_some(Self::Integer(integer))
    }

    /// Returns `None` unless the number is finite.
    pub fn real(real: f64) -> Option<Self> {
        real.is_finite().then_some(Self::Real(real))
    }

    /// Reads text as the value of an axis, so that text which spells a number or a boolean becomes one.
    pub fn parse(text: &str) -> Self {
        AxisValue::parse_as_spelt(text).into()
    }

    /// Turns a whole real into an integer.
    pub fn normalized(&self) -> Self {
        match self {
            Self::Real(_) => self.to_axis_value().into(),
            _ => self.clone(),
        }
    }

    pub fn is_real(&self) -> bool {
        matches!(self, Self::Real(_))
    }

    pub fn to_integer(&self) -> Result<i128, String> {
        match *self {
            Self::Integer(integer) => Ok(integer),
            Self::Bool(flag) => Ok(flag.into()),
            Self::Real(real) if real.fract() != 0.0 => Err(format!("{self} is not a whole number")),
            Self::Real(real) => match Self::integer(real as i128) {
                Some(_) => Ok(real as i128),
                None => Err("overflow".into()),
            },
            Self::Text(_) => Err(format!("'{self}' is text, not a number")),
        }
    }

    pub fn to_real(&self) -> Result<f64, String> {
        match *self {
            Self::Real(real) => Ok(real),
            _ => Ok(self.to_integer()? as f64),
        }
    }

    pub fn is_true(&self) -> Result<bool, String> {
        Ok(self.to_real()? != 0.0)
    }

    /// The value as results carry it, where a whole real is an integer.
    pub fn to_axis_value(&self) -> AxisValue {
        match self {
            Self::Integer(integer) => AxisValue::Integer(*integer),
            Self::Real(real) => AxisValue::Real(*real).normalized(),
            Self::Bool(flag) => AxisValue::Bool(*flag),
            Self::Text(text) => AxisValue::Text(text.to_string()),
        }
    }
}

impl From<AxisValue> for Value {
    fn from(value: AxisValue) -> Self {
        match value {
            AxisValue::Integer(integer) => Self::Integer(integer),
            AxisValue::Real(real) => Self::Real(real),
            AxisValue::Bool(flag) => Self::Bool(flag),
            AxisValue::Text(text) => Self::Text(text.into()),
            AxisValue::Other(json) => Self::Text(json.to_string().into()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.normalized() {
            Self::Integer(integer) => integer.fmt(formatter),
            Self::Real(real) => write!(formatter, "{real:?}"),
            Self::Bool(flag) => flag.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
