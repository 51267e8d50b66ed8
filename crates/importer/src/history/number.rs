//! Numbers as spreadsheets write them, with either decimal mark and with thousands separators.

const NEUTRAL_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

#[derive(Debug, PartialEq)]
pub(super) struct Number {
    /// As Rust would parse it. Text keeps every digit of a large integer.
    pub plain: String,
    pub is_grouped: bool,
}

/// `None` unless the text is a number when `decimal` is the mark.
pub(super) fn parse(text: &str, decimal: char) -> Option<Number> {
    // Most cells of a large file are as plain as this.
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Number {
            plain: text.into(),
            is_grouped: false,
        });
    }
    let unsigned = text.strip_prefix(['+', '-', '\u{2212}']).unwrap_or(text);
    let sign = if text.starts_with(['-', '\u{2212}']) {
        "-"
    } else {
        ""
    };
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let separator = whole.chars().find(|character| !character.is_ascii_digit());
    if separator.is_some_and(|separator| !exponent.is_empty() || !is_grouped_by(whole, separator)) {
        return None;
    }
    let whole = whole.replace(|character: char| !character.is_ascii_digit(), "");
    let point = if fraction.is_empty() { "" } else { "." };
    let plain = [sign, &whole, point, fraction, exponent].concat();
    plain.parse::<f64>().is_ok().then_some(Number {
        plain,
        is_grouped: separator.is_some(),
    })
}

/// Groups of three, or of two before the last as in India.
fn is_grouped_by(whole: &str, separator: char) -> bool {
    let has_digits = |group: &str, count| {
        group.len() == count && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    let Some((first, rest)) = whole.split_once(separator) else {
        return false;
    };
    let mut groups = rest.rsplit(separator);
    (matches!(separator, '.' | ',' | '_') || NEUTRAL_SEPARATORS.contains(&separator))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.next().is_some_and(|last| has_digits(last, 3))
        && (groups.clone().all(|group| has_digits(group, 3))
            || (separator == ',' && first.len() < 3 && groups.all(|group| has_digits(group, 2))))
}

/// The only decimal mark with which this is a number, if there is just one.
pub(super) fn mark_shown_by(text: &str) -> Option<char> {
    match (parse(text, '.'), parse(text, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// A spreadsheet saves what it shows, and in scientific notation it shows three digits unless told otherwise.
pub(super) fn looks_rounded(text: &str) -> bool {
    text.split_once("E+")
        .is_some_and(|(mantissa, _)| mantissa.bytes().filter(u8::is_ascii_digit).count() <= 6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str, decimal: char) -> Option<f64> {
        parse(text, decimal).map(|number| number.plain.parse().unwrap())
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
