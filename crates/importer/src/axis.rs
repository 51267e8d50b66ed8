//! The one spelling of an axis value. It must agree with a matrix's, or a history would not join its series.

use serde_json::{Map, Value};

/// Text that spells a number or a boolean becomes one. Labels such as "007" and "4_4" stay text.
pub(crate) fn value(text: &str) -> Value {
    let text = text.trim();
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return text.eq_ignore_ascii_case("true").into();
    }
    number(text).unwrap_or_else(|| text.into())
}

fn number(text: &str) -> Option<Value> {
    let is_padded = matches!(
        text.trim_start_matches(['-', '+']).as_bytes(),
        [b'0', b'0'..=b'9', ..]
    );
    let whole = text.split('.').next()?;
    if is_padded || whole.split('_').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return u64::from_str_radix(digits, 16).ok().map(Value::from);
    }
    if let Ok(whole) = text.parse() {
        return integer(whole);
    }
    let real = text.parse().ok().filter(|real: &f64| real.is_finite())?;
    integer(real as i128)
        .filter(|_| real.fract() == 0.0)
        .or(Some(real.into()))
}

fn integer(whole: i128) -> Option<Value> {
    i64::try_from(whole)
        .map(Value::from)
        .or(u64::try_from(whole).map(Value::from))
        .ok()
}

/// Equal for equal axes, in whatever order they were written.
pub(crate) fn key(axes: &Map<String, Value>) -> String {
    let mut sorted = axes.clone();
    sorted.sort_keys();
    Value::Object(sorted).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn equal_numbers_have_one_spelling() {
        for text in ["4096", "4096.0", " +4096 ", "4.096E+03", "0x1000", "4_096"] {
            assert_eq!(value(text), json!(4096), "{text}");
        }
        assert_eq!(value("-0.50"), json!(-0.5));
        assert_eq!(value("18446744073709551615"), json!(u64::MAX));
        assert_eq!(value("TRUE"), json!(true));
    }

    #[test]
    fn labels_stay_text() {
        for text in [
            "007",
            "4_4",
            "inf",
            "NaN",
            "1e999",
            "F32",
            "1.2.3",
            "18446744073709551616",
        ] {
            assert_eq!(value(text), json!(text));
        }
    }
}
