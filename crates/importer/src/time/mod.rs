//! Turns a written date and time into an instant, without guessing.

mod numeric;
mod spelling;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use self::spelling::{Day, Zone};
use crate::collector::Note;
use crate::error::quoted;
use crate::{DateOrder, Options};

const MAX_TIME_BYTES: usize = 100;
/// 1990 to 2100. Outside lie the dates that spreadsheets make of empty cells, and typing errors.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 631_152_000..4_102_444_800;

const READ_AS_UTC: Note = Note {
    noun: "time",
    remark: "without a zone read as UTC; --time-zone names another",
};
const CLOCK_CHANGE: Note = Note {
    noun: "time",
    remark: "in the hour of a clock change read with the offset from before it",
};
const SHORT_YEAR: Note = Note {
    noun: "date",
    remark: "read as ending in a two-digit year",
};

/// Reads `--time`, in any spelling that a file may use.
pub fn parse_time(text: &str, options: &Options) -> Result<Timestamp, String> {
    read(text, options.date_order, options, &mut |_| ())
}

/// Reports to `note` each assumption that it makes.
pub(crate) fn read(
    text: &str,
    order: Option<DateOrder>,
    options: &Options,
    note: &mut dyn FnMut(Note),
) -> Result<Timestamp, String> {
    let time = resolve(text.trim(), order, options, note).and_then(|time| {
        let is_plausible = PLAUSIBLE_SECONDS.contains(&time.as_second());
        if is_plausible {
            Ok(time)
        } else {
            Err("is not between 1990 and 2100".into())
        }
    });
    time.map_err(|problem| format!("the time {} {problem}", quoted(text)))
}

/// The only order in which this date can be read, if it has one.
pub(crate) fn order_shown_by(text: &str) -> Option<DateOrder> {
    let starts_with_year = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
    if starts_with_year || text.len() > MAX_TIME_BYTES {
        return None;
    }
    spelling::parse(text)?.day.only_order()
}

fn unreadable() -> String {
    "is not a date; write it like 2026-03-02T02:00:00Z".into()
}

fn resolve(
    text: &str,
    order: Option<DateOrder>,
    options: &Options,
    note: &mut dyn FnMut(Note),
) -> Result<Timestamp, String> {
    if text.len() > MAX_TIME_BYTES {
        return Err(unreadable());
    }
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    match numeric::parse(text, note)? {
        Some(numeric::Time::Instant(time)) => return Ok(time),
        Some(numeric::Time::Local(local)) => return in_users_zone(local, options, note),
        None => (),
    }
    // The ISO parser would drop a bracketed zone, and a 'Z' that follows a date alone.
    if let Some(local) = text.parse().ok().filter(|_| !text.contains('[')) {
        return in_users_zone(local, options, note);
    }
    let spelling = spelling::parse(text).ok_or_else(unreadable)?;
    if spelling.has_short_year {
        note(SHORT_YEAR);
    }
    let local = date(spelling.day, order)?.to_datetime(spelling.clock);
    match spelling.zone {
        Zone::Unstated => in_users_zone(local, options, note),
        Zone::Offset(offset) => offset.to_timestamp(local).map_err(|_| unreadable()),
        Zone::Abbreviation(abbreviation) => in_abbreviated_zone(local, &abbreviation, options),
    }
}

fn date(day: Day, order: Option<DateOrder>) -> Result<jiff::civil::Date, String> {
    let (year, month, day, how) = match day {
        Day::Known { year, month, day } => (year, month, day, ""),
        Day::Unordered {
            year,
            first,
            second,
        } => match order.or(day.only_order()) {
            Some(DateOrder::DayFirst) => (
                year,
                second,
                first,
                " when the day comes first (--date-order)",
            ),
            Some(DateOrder::MonthFirst) => (
                year,
                first,
                second,
                " when the month comes first (--date-order)",
            ),
            None if first == second || first > 12 => (year, first, second, ""),
            None => {
                return Err(
                    "could have the day or the month first; pass --date-order dmy or mdy".into(),
                );
            }
        },
    };
    jiff::civil::Date::new(year, month, day).map_err(|_| format!("is not in the calendar{how}"))
}

fn in_users_zone(
    local: DateTime,
    options: &Options,
    note: &mut dyn FnMut(Note),
) -> Result<Timestamp, String> {
    let candidates = options
        .time_zone
        .as_ref()
        .unwrap_or(&TimeZone::UTC)
        .to_ambiguous_timestamp(local);
    if options.time_zone.is_none() {
        note(READ_AS_UTC);
    } else if !matches!(candidates.offset(), AmbiguousOffset::Unambiguous { .. }) {
        note(CLOCK_CHANGE);
    }
    candidates.compatible().map_err(|_| unreadable())
}

/// CST and IST each name several zones, so an abbreviation counts only if the user's zone had it then.
fn in_abbreviated_zone(
    local: DateTime,
    abbreviation: &str,
    options: &Options,
) -> Result<Timestamp, String> {
    let matching = options.time_zone.as_ref().and_then(|zone| {
        let candidates = zone.to_ambiguous_timestamp(local);
        let mut times = [candidates.earlier(), candidates.later()]
            .into_iter()
            .flatten();
        times.find(|&time| {
            zone.to_offset_info(time)
                .abbreviation()
                .eq_ignore_ascii_case(abbreviation)
        })
    });
    matching.ok_or_else(|| {
        "abbreviates its zone; pass the --time-zone that it stands for, such as Europe/Paris".into()
    })
}
