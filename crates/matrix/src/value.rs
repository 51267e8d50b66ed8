//! The values of axes and expressions.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// From `i64::MIN` to `u64::MAX`, so that every argument type's whole range can be written.
    Integer(i128),
    /// Finite.
    Real(f64),
    Bool(bool),
    Text(Arc<str>),
}

impl Value {
    pub fn integer(value: i128) -> Option<Self> {
        (i64::MIN.into()..=u64::MAX.into())
            .contains(&value)
            .then_some(Self::Integer(value))
    }

    pub fn real(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self::Real(value))
    }

    /// Reads a number as TOML and C write it.
    pub fn parse_number(text: &str) -> Option<Self> {
        let text = text.replace('_', "");
        if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            return u64::from_str_radix(digits, 16)
                .ok()
                .map(|value| Self::Integer(value.into()));
        }
        match text.parse() {
            Ok(value) => Self::integer(value),
            Err(_) => text.parse().ok().and_then(Self::real),
        }
    }

    /// Text that spells a number or a boolean becomes one. Labels such as "007" and "4_4" stay text.
    pub fn into_axis_value(self) -> Self {
        let Self::Text(text) = &self else { return self };
        let text = text.trim();
        let digits = text.trim_start_matches(['-', '+']).as_bytes();
        let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
        let is_grouped = text
            .split('.')
            .next()
            .is_some_and(|whole| whole.split('_').skip(1).all(|group| group.len() == 3));
        match text.to_ascii_lowercase().as_str() {
            "true" => Self::Bool(true),
            "false" => Self::Bool(false),
            _ => Self::parse_number(text)
                .filter(|_| !is_padded && is_grouped)
                .unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    /// The one spelling of this value: a whole real is an integer.
    pub fn canonical(&self) -> Self {
        match self {
            Self::Real(value) if value.fract() == 0.0 => {
                Self::integer(*value as i128).unwrap_or(Self::Real(*value))
            }
            _ => self.clone(),
        }
    }

    pub fn to_integer(&self) -> Result<i128, String> {
        match *self {
            Self::Integer(value) => Ok(value),
            Self::Bool(flag) => Ok(flag.into()),
            Self::Real(value) if value.fract() != 0.0 => {
                Err(format!("{self} is not a whole number"))
            }
            Self::Real(value) => Self::integer(value as i128)
                .map(|_| value as i128)
                .ok_or("overflow".into()),
            Self::Text(_) => Err(self.not_a_number()),
        }
    }

    pub fn to_real(&self) -> Result<f64, String> {
        match *self {
            Self::Real(value) => Ok(value),
            _ => self.to_integer().map(|value| value as f64),
        }
    }

    pub fn is_true(&self) -> Result<bool, String> {
        self.to_real().map(|value| value != 0.0)
    }

    fn not_a_number(&self) -> String {
        format!("'{self}' is text, not a number")
    }

    pub fn to_json(&self) -> serde_json::Value {
        match self.canonical() {
            Self::Integer(value) => i64::try_from(value).map_or((value as u64).into(), Into::into),
            Self::Real(value) => value.into(),
            Self::Bool(flag) => flag.into(),
            Self::Text(text) => text.as_ref().into(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.canonical() {
            Self::Integer(value) => value.fmt(f),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
