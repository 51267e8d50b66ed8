//! Reads numbers as spreadsheets write them, with either decimal mark and with thousands separators.

/// Besides the point and the comma, locales use several kinds of spaces and apostrophes.
const THOUSANDS_SEPARATORS: [char; 9] = [
    '.', ',', '_', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}',
];
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

pub(crate) struct Number {
    /// The number as Rust would parse it. Text keeps every digit of a large integer.
    pub plain: String,
    /// The number was written with thousands separators.
    pub is_grouped: bool,
}

impl Number {
    /// Returns `None` unless the text is a number with this decimal mark.
    pub fn parse(text: &str, decimal_mark: char) -> Option<Self> {
        // Most cells of a large file are as plain as this.
        if !text.is_empty() && is_digits(text) {
            return Some(Self {
                plain: text.into(),
                is_grouped: false,
            });
        }

        let sign = if text.starts_with(MINUS_SIGNS) {
            "-"
        } else {
            ""
        };
        let unsigned = text
            .strip_prefix(MINUS_SIGNS)
            .or(text.strip_prefix('+'))
            .unwrap_or(text);
        let exponent_start = unsigned.find(['e', 'E']).unwrap_or(unsigned.len());
        let (mantissa, exponent) = unsigned.split_at(exponent_start);
        let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, ""));

        let is_grouped = !is_digits(whole);
        if is_grouped && !(exponent.is_empty() && has_valid_groups(whole)) {
            return None;
        }

        let whole = whole.replace(THOUSANDS_SEPARATORS, "");
        let point = if fraction.is_empty() { "" } else { "." };
        let plain = [sign, &whole, point, fraction, exponent].concat();
        plain.parse::<f64>().ok()?;
        Some(Self { plain, is_grouped })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether one separator splits the digits into groups of three, or into groups of two before the last, as in India.
fn has_valid_groups(whole: &str) -> bool {
    let Some(separator) = whole
        .chars()
        .find(|character| THOUSANDS_SEPARATORS.contains(character))
    else {
        return false;
    };
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else {
        return false;
    };

    let is_western = first.len() <= 3 && middle.iter().all(|group| group.len() == 3);
    let is_indian =
        separator == ',' && first.len() <= 2 && middle.iter().all(|group| group.len() == 2);
    groups.iter().all(|group| is_digits(group))
        && !first.is_empty()
        && !first.starts_with('0')
        && last.len() == 3
        && (is_western || is_indian)
}

/// Whether the text is a number with either decimal mark.
pub(crate) fn is_number(text: &str) -> bool {
    Number::parse(text, '.').is_some() || Number::parse(text, ',').is_some()
}

/// The decimal mark with which the text is a number, if it is one with that mark only.
pub(crate) fn mark_shown_by(text: &str) -> Option<char> {
    match (Number::parse(text, '.'), Number::parse(text, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// A spreadsheet saves what it shows, and in scientific notation it shows three digits unless told otherwise.
pub(crate) fn looks_rounded(text: &str) -> bool {
    let Some((mantissa, _)) = text.split_once("E+") else {
        return false;
    };
    mantissa.bytes().filter(u8::is_ascii_digit).count() <= 6
}

/// How many digits the number has from its first that is not zero.
pub(crate) fn significant_digits(text: &str) -> usize {
    let mantissa = text.bytes().take_while(|byte| !matches!(byte, b'e' | b'E'));
    mantissa
        .filter(u8::is_ascii_digit)
        .skip_while(|&digit| digit == b'0')
        .count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str, decimal_mark: char) -> Option<f64> {
        Number::parse(text, decimal_mark).map(|number| number.plain.parse().unwrap())
    }

    #[test]
    fn separators_and_exponents_are_read() {
        for text in [
            "1234567.5",
            "1,234,567.5",
            "12,34,567.5",
            "1'234'567.50",
            "1 234 567.5",
            "1.2345675E+06",
        ] {
            assert_eq!(value(text, '.'), Some(1_234_567.5), "{text}");
        }
        for text in [
            "1234567,5",
            "1.234.567,5",
            "1\u{202f}234\u{202f}567,5",
            "+1,2345675e6",
        ] {
            assert_eq!(value(text, ','), Some(1_234_567.5), "{text}");
        }
    }

    #[test]
    fn a_separator_out_of_place_makes_no_number() {
        for text in [
            "",
            ".",
            "1,23",
            "0,123",
            "1234,567",
            "1,234 567",
            "1.2.3",
            "1,234e3",
            "1e",
            "inf",
            "12 ms",
            "--1",
        ] {
            assert_eq!(value(text, '.'), None, "{text}");
        }
    }

    #[test]
    fn three_digits_after_one_mark_show_nothing() {
        let marks = ["1.234", "1,234", "1234", "1234.567", "0,123", "1.234.567"].map(mark_shown_by);
        assert_eq!(marks, [None, None, None, Some('.'), Some(','), Some(',')]);
    }
}
