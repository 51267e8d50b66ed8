//! Numbers for people.

/// Three significant digits, but never fewer than the whole part has.
pub fn rounded(value: f64) -> String {
    let magnitude = format!("{value:.2e}")
        .split_once('e')
        .and_then(|(_, exponent)| exponent.parse::<i32>().ok());
    format!(
        "{value:.*}",
        (2 - magnitude.unwrap_or(0)).clamp(0, 9) as usize
    )
}

/// Whole if it is small and whole, and with a suffix if it is large.
pub fn count(value: f64) -> String {
    match [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(unit, _)| value >= unit * 0.9995 && value >= 1e5)
    {
        Some((unit, suffix)) => rounded(value / unit) + suffix,
        None if value.fract() == 0.0 => format!("{value:.0}"),
        None => rounded(value),
    }
}

const UNITS: [(&str, f64); 3] = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];

/// The unit for times from `shortest_ns` up, and its length in nanoseconds.
pub fn time_unit(shortest_ns: f64) -> (&'static str, f64) {
    UNITS
        .into_iter()
        .find(|(_, unit)| shortest_ns >= unit / 10.0)
        .unwrap_or(("ns", 1.0))
}

pub fn duration(time_ns: f64) -> String {
    let (unit, unit_ns) = UNITS
        .into_iter()
        .find(|&(_, unit_ns)| time_ns >= unit_ns * 0.9995)
        .unwrap_or(("ns", 1.0));
    format!("{} {unit}", rounded(time_ns / unit_ns))
}

/// The size of a share, such as 3.1% or 56%.
pub fn percent(share: f64) -> String {
    let percent = 100.0 * share.abs();
    format!("{percent:.*}%", usize::from(percent < 9.95))
}

/// With its sign, unless it rounds to nothing.
pub fn signed_percent(share: f64) -> String {
    match percent(share) {
        nothing if nothing == "0.0%" => nothing,
        size => format!("{}{size}", if share < 0.0 { '-' } else { '+' }),
    }
}

/// A git commit as people name it.
pub fn short_commit(commit: &str) -> &str {
    if commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        &commit[..10]
    } else {
        commit
    }
}

/// The time since an instant in RFC 3339, in its largest unit.
pub fn age(since: &str) -> String {
    let seconds = jiff::Timestamp::now()
        .duration_since(since.parse().unwrap_or_default())
        .as_secs()
        .max(0) as usize;
    let (unit, length) = [("day", 86_400), ("hour", 3600)]
        .into_iter()
        .find(|&(_, length)| seconds >= length)
        .unwrap_or(("minute", 60));
    counted(seconds / length, unit)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_counted_after_rounding() {
        assert_eq!(
            [0.012345, 0.9996, 9.996, 81.234, 12345.6, 0.0].map(rounded),
            ["0.0123", "1.00", "10.0", "81.2", "12346", "0.00"]
        );
        assert_eq!(
            [0.0, 25.6, 99_999.0, 992_992.0, 999_600.0, 4.2e9].map(count),
            ["0", "25.6", "99999", "993k", "1.00M", "4.20G"]
        );
        assert_eq!(
            [999.0, 999.9999, 1e6].map(duration),
            ["999 ns", "1.00 µs", "1.00 ms"]
        );
        assert_eq!(
            [0.0312, 0.0996, -0.56, -0.0004].map(signed_percent),
            ["+3.1%", "+10%", "-56%", "0.0%"]
        );
    }
}
