//! The value of one axis, and the rule by which two values are equal.
//!
//! That rule decides which series a result joins. Matrices, programs' output and imported histories
//! all go through it, so that 4, 4.0 and "4" are the same value wherever they come from.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// `==` compares values as they are spelt. Compare `normalized` values to ignore the spelling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, from = "Json")]
pub enum AxisValue {
    /// It lies between `i64::MIN` and `u64::MAX`, which covers every integer type of a kernel.
    Integer(i128),
    /// It is always finite.
    Real(f64),
    Bool(bool),
    Text(String),
    /// No file gives a list, an object or null, but a gRPC client may have imported one.
    Other(Box<Json>),
}

impl AxisValue {
    /// Reads a value from text, and gives it its one normal spelling.
    pub fn parse(text: &str) -> Self {
        match Self::parse_as_spelt(text) {
            real @ Self::Real(_) => real.normalized(),
            value => value,
        }
    }

    /// Reads a value from text, but leaves a real such as 4.0 a real, as arithmetic needs.
    ///
    /// Text that spells a number or a boolean becomes one. Labels such as "007" and "4_4" stay text.
    pub fn parse_as_spelt(text: &str) -> Self {
        let text = text.trim();
        if text.eq_ignore_ascii_case("true") {
            return Self::Bool(true);
        }
        if text.eq_ignore_ascii_case("false") {
            return Self::Bool(false);
        }
        if looks_like_label(text) {
            return Self::Text(text.into());
        }
        Self::parse_number(text).unwrap_or_else(|| Self::Text(text.into()))
    }

    /// Reads a number as TOML and C write it. Returns `None` if the text is no number, or is out of
    /// range.
    pub fn parse_number(text: &str) -> Option<Self> {
        let text = text.replace('_', "");
        if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            let value = u64::from_str_radix(digits, 16).ok()?;
            return Some(Self::Integer(value.into()));
        }
        if let Ok(integer) = text.parse() {
            return Self::integer(integer);
        }
        let real: f64 = text.parse().ok()?;
        real.is_finite().then_some(Self::Real(real))
    }

    fn integer(value: i128) -> Option<Self> {
        let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
        range.contains(&value).then_some(Self::Integer(value))
    }

    /// The canonical form of this value: a whole real becomes an integer, and text that spells a number
    /// or a boolean becomes that number or boolean.
    pub fn normalized(&self) -> Self {
        match self {
            Self::Real(real) if real.fract() == 0.0 => {
                Self::integer(*real as i128).unwrap_or(Self::Real(*real))
            }
            Self::Text(text) => Self::parse(text),
            Self::Other(json) => Self::Text(json.to_string()),
            _ => self.clone(),
        }
    }

    /// Whether the two values belong to the same series.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.normalized() == other.normalized()
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Real(real) => Some(real),
            _ => None,
        }
    }
}

/// Whether digits are padded with zeros, or are grouped by underscores other than in thousands.
fn looks_like_label(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+']).as_bytes();
    let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..]);

    let whole_part = text.split('.').next().unwrap_or_default();
    let mut later_groups = whole_part.split('_').skip(1);
    is_padded || later_groups.any(|group| group.len() != 3)
}

impl From<Json> for AxisValue {
    fn from(json: Json) -> Self {
        match json {
            Json::Bool(flag) => Self::Bool(flag),
            Json::String(text) => Self::Text(text),
            Json::Number(number) => match number.as_i128() {
                Some(integer) => Self::Integer(integer),
                None => Self::Real(number.as_f64().unwrap_or_default()),
            },
            other => Self::Other(other.into()),
        }
    }
}

impl fmt::Display for AxisValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(formatter),
            Self::Real(real) => Json::from(*real).fmt(formatter),
            Self::Bool(flag) => flag.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
            Self::Other(json) => json.fmt(formatter),
        }
    }
}

/// A real is never NaN, so every value equals itself.
impl Eq for AxisValue {}

impl Hash for AxisValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Integer(integer) => integer.hash(state),
            // Adding zero turns -0.0 into 0.0, which it equals.
            Self::Real(real) => (real + 0.0).to_bits().hash(state),
            Self::Bool(flag) => flag.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Other(json) => json.hash(state),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_numbers_have_one_spelling() {
        for text in ["4096", "4096.0", " +4096 ", "4.096E+03", "0x1000", "4_096"] {
            assert_eq!(AxisValue::parse(text), AxisValue::Integer(4096), "{text}");
        }
        assert_eq!(AxisValue::parse("-0.50"), AxisValue::Real(-0.5));
        assert_eq!(
            AxisValue::parse("18446744073709551615"),
            AxisValue::Integer(u64::MAX.into())
        );
        assert_eq!(AxisValue::parse("TRUE"), AxisValue::Bool(true));
    }

    #[test]
    fn labels_stay_text() {
        let too_large = "18446744073709551616";
        for text in [
            "007", "4_4", "inf", "NaN", "1e999", "F32", "1.2.3", too_large,
        ] {
            assert_eq!(AxisValue::parse(text), AxisValue::Text(text.into()));
        }
    }

    #[test]
    fn any_json_value_is_written_back_as_it_was_read() {
        let json = r#"[-4,4.0,0.1,18446744073709551615,true,"4",null,[1,2],{"a":1}]"#;
        let values: Vec<AxisValue> = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&values).unwrap(), json);
    }
}
