//! Turns a written date and time into an instant. Where the text is ambiguous, it fails and does not guess.

mod numeric;
mod spelling;

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use self::spelling::{Spelling, Zone};
use crate::error::quoted;
use crate::note::{Note, Notes};
use crate::{DateOrder, Options};

const MAX_TIME_BYTES: usize = 100;
/// The years 1990 to 2099. Outside lie typing errors, and the dates that spreadsheets make of empty cells.
const PLAUSIBLE_SECONDS: Range<i64> = 631_152_000..4_102_444_800;
const NOT_A_DATE: &str = "is not a date; write it like 2026-03-02T02:00:00Z";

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
    read(text, options.date_order, options, &mut Notes::default())
}

/// Adds each assumption that it makes to `notes`.
pub(crate) fn read(
    text: &str,
    order: Option<DateOrder>,
    options: &Options,
    notes: &mut Notes,
) -> Result<Timestamp, String> {
    let problem = match parse(text.trim(), order, options.time_zone.as_ref(), notes) {
        Ok(time) if PLAUSIBLE_SECONDS.contains(&time.as_second()) => return Ok(time),
        Ok(_) => "is not between 1990 and 2100",
        Err(problem) => problem,
    };
    Err(format!("the time {} {problem}", quoted(text)))
}

/// The order of day and month in this date, if it can be read in one order only.
pub(crate) fn order_shown_by(text: &str) -> Option<DateOrder> {
    let starts_with_year = text.bytes().take(4).all(|byte| byte.is_ascii_digit());
    if starts_with_year || text.len() > MAX_TIME_BYTES {
        return None;
    }
    Spelling::parse(text)?.date.only_order()
}

fn parse(
    text: &str,
    order: Option<DateOrder>,
    user_zone: Option<&TimeZone>,
    notes: &mut Notes,
) -> Result<Timestamp, &'static str> {
    if text.len() > MAX_TIME_BYTES {
        return Err(NOT_A_DATE);
    }
    // ISO 8601 with an offset comes first, since most large files use it.
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(time);
    }
    match numeric::parse(text, notes)? {
        Some(numeric::Time::Instant(time)) => return Ok(time),
        Some(numeric::Time::Local(local)) => return in_user_zone(local, user_zone, notes),
        None => {}
    }
    // The parser of local ISO times would silently drop a zone in brackets.
    if !text.contains('[')
        && let Ok(local) = text.parse::<DateTime>()
    {
        return in_user_zone(local, user_zone, notes);
    }

    let spelling = Spelling::parse(text).ok_or(NOT_A_DATE)?;
    if spelling.has_short_year {
        notes.add(SHORT_YEAR);
    }
    let local = spelling.date.resolve(order)?.to_datetime(spelling.clock);
    match spelling.zone {
        Zone::Unstated => in_user_zone(local, user_zone, notes),
        Zone::Offset(offset) => offset.to_timestamp(local).map_err(|_| NOT_A_DATE),
        Zone::Abbreviation(abbreviation) => in_abbreviated_zone(local, &abbreviation, user_zone).ok_or(
            "abbreviates its zone; pass the --time-zone that it stands for, such as Europe/Paris",
        ),
    }
}

fn in_user_zone(
    local: DateTime,
    user_zone: Option<&TimeZone>,
    notes: &mut Notes,
) -> Result<Timestamp, &'static str> {
    let candidates = user_zone
        .unwrap_or(&TimeZone::UTC)
        .to_ambiguous_timestamp(local);
    if user_zone.is_none() {
        notes.add(READ_AS_UTC);
    } else if !matches!(candidates.offset(), AmbiguousOffset::Unambiguous { .. }) {
        notes.add(CLOCK_CHANGE);
    }
    candidates.compatible().map_err(|_| NOT_A_DATE)
}

/// CST and IST each name several zones, so an abbreviation counts only if the user's zone had it at that time.
fn in_abbreviated_zone(
    local: DateTime,
    abbreviation: &str,
    user_zone: Option<&TimeZone>,
) -> Option<Timestamp> {
    let zone = user_zone?;
    let candidates = zone.to_ambiguous_timestamp(local);
    let mut times = [candidates.earlier(), candidates.later()]
        .into_iter()
        .flatten();
    times.find(|&time| {
        let offset = zone.to_offset_info(time);
        offset.abbreviation().eq_ignore_ascii_case(abbreviation)
    })
}
