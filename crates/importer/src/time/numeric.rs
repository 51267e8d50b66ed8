//! Reads times that are one number: Unix times, spreadsheets' day numbers, and dates without separators.

use jiff::civil::{self, DateTime};
use jiff::{SignedDuration, Timestamp};

use super::NOT_A_DATE;
use crate::note::{Note, Notes};

const UNIX_TIME: Note = Note {
    noun: "time",
    remark: "read as Unix time",
};
const DAY_NUMBER: Note = Note {
    noun: "time",
    remark: "read as a spreadsheet's day number (1900 date system)",
};

const SPREADSHEET_DAY_ZERO: DateTime = civil::date(1899, 12, 30).at(0, 0, 0, 0);

pub(super) enum Time {
    Instant(Timestamp),
    Local(DateTime),
}

/// Returns `None` if the text is not a number.
pub(super) fn parse(text: &str, notes: &mut Notes) -> Result<Option<Time>, &'static str> {
    if text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok() {
        return Err(
            "has lost digits to scientific notation; format the column as a date or a whole number",
        );
    }
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if !digits.all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }

    // The count of digits tells the unit, because no two units have the same count for times since 2001.
    let time = match whole.len() {
        5 => {
            notes.add(DAY_NUMBER);
            day_number(whole, fraction).map(Time::Local)
        }
        10 | 13 | 16 | 19 => {
            notes.add(UNIX_TIME);
            unix_time(whole, fraction).map(Time::Instant)
        }
        8 | 12 | 14 if fraction.is_empty() => {
            let (date, clock) = whole.split_at(8);
            format!("{date}T{clock:0<6}").parse().ok().map(Time::Local)
        }
        _ => None,
    };
    time.map(Some).ok_or(NOT_A_DATE)
}

/// The first 19 digits are the nanoseconds, whether the unit is s, ms, µs or ns.
fn unix_time(whole: &str, fraction: &str) -> Option<Timestamp> {
    let nanoseconds: i64 = format!("{whole}{fraction:0<9}").get(..19)?.parse().ok()?;
    Timestamp::from_nanosecond(nanoseconds.into()).ok()
}

/// Rounds to the second, since spreadsheets write few digits of the fraction.
fn day_number(whole: &str, fraction: &str) -> Option<DateTime> {
    let days: f64 = format!("{whole}.{fraction}").parse().ok()?;
    let elapsed = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    SPREADSHEET_DAY_ZERO.checked_add(elapsed).ok()
}
