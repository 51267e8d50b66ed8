//! Times written as one number: Unix times, spreadsheets' day numbers, and dates without separators.

use jiff::civil::{self, DateTime};
use jiff::{SignedDuration, Timestamp};

use crate::collector::Note;

const UNIX_TIME: Note = Note {
    noun: "time",
    remark: "read as Unix time",
};
const DAY_NUMBER: Note = Note {
    noun: "time",
    remark: "read as a spreadsheet's day number (1900 date system)",
};

pub(super) enum Time {
    Instant(Timestamp),
    Local(DateTime),
}

/// The count of digits tells the unit: for times since 2001, no two overlap.
pub(super) fn parse(text: &str, note: &mut dyn FnMut(Note)) -> Result<Option<Time>, String> {
    if text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok() {
        return Err(
            "has lost digits to scientific notation; format the column as a date or a whole number"
                .into(),
        );
    }
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if !whole
        .bytes()
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit())
    {
        return Ok(None);
    }
    let time = match whole.len() {
        5 => day_number(whole, fraction).inspect(|_| note(DAY_NUMBER)),
        10 | 13 | 16 | 19 => unix_time(whole, fraction).inspect(|_| note(UNIX_TIME)),
        8 | 12 | 14 if fraction.is_empty() => {
            let (date, clock) = whole.split_at(8);
            format!("{date}T{clock:0<6}").parse().ok().map(Time::Local)
        }
        _ => None,
    };
    time.map(Some).ok_or_else(super::unreadable)
}

fn unix_time(whole: &str, fraction: &str) -> Option<Time> {
    let nanoseconds: i64 = format!("{whole}{fraction:0<9}").get(..19)?.parse().ok()?;
    Timestamp::from_nanosecond(nanoseconds.into())
        .ok()
        .map(Time::Instant)
}

/// To the second, since spreadsheets write few digits of the fraction.
fn day_number(whole: &str, fraction: &str) -> Option<Time> {
    let days: f64 = format!("{whole}.{fraction}").parse().ok()?;
    let since_day_zero = SignedDuration::from_secs((days * 86_400.0).round() as i64);
    civil::date(1899, 12, 30)
        .at(0, 0, 0, 0)
        .checked_add(since_day_zero)
        .ok()
        .map(Time::Local)
}
