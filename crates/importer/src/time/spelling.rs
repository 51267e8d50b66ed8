//! Reads a time as people and spreadsheets write it, such as "Mar 2, 2026 2:00 AM" or "02.03.26 02:00".
//!
//! The text is cut into a date, a clock and a zone, and `strptime` reads each of them by a table of formats.
//! jiff's RFC 2822 parser is not used, because it would take CST for the American zone.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use crate::DateOrder;

/// Each of these becomes a slash before a date is matched against the formats.
const DATE_SEPARATORS: [char; 9] = [' ', ',', '.', '/', '-', '_', '年', '月', '日'];
const MONTH_NAME_FORMATS: &[&str] = &[
    "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%Y/%b/%d", "%Y/%B/%d",
];
const WEEKDAY_FORMATS: &[&str] = &["%a", "%A"];
const CLOCK_FORMATS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
const OFFSET_FORMATS: &[&str] = &["%z", "%:::z"];

const NOT_IN_CALENDAR: &str = "is not in the calendar";

pub(super) struct Spelling {
    pub date: WrittenDate,
    pub has_short_year: bool,
    pub clock: Time,
    pub zone: Zone,
}

/// The readings of a date. A reading is `None` if the calendar has no such day.
#[derive(Clone, Copy)]
pub(super) enum WrittenDate {
    Unambiguous(Option<Date>),
    /// A date such as 02/03/2026.
    EitherOrder {
        day_first: Option<Date>,
        month_first: Option<Date>,
    },
}

pub(super) enum Zone {
    Unstated,
    Offset(Offset),
    Abbreviation(String),
}

impl Spelling {
    pub fn parse(text: &str) -> Option<Self> {
        // Newer systems put a narrow no-break space before AM and PM.
        let text = text
            .to_ascii_lowercase()
            .replace(char::is_whitespace, " ")
            .replace("a.m.", "am")
            .replace("p.m.", "pm")
            .replace(" at ", " ");
        let Some((before_colon, _)) = text.split_once(':') else {
            return Self::with_date(&text, Time::midnight(), Zone::Unstated);
        };

        let date = before_colon.trim_end_matches(|character: char| character.is_ascii_digit());
        let from_clock = &text[date.len()..];
        let after_clock = from_clock.trim_start_matches(is_clock_character);
        let mut clock = from_clock[..from_clock.len() - after_clock.len()].replace(',', ".");
        let mut date = date.strip_suffix('t').unwrap_or(date).to_owned();

        let mut zone_words = Vec::new();
        for word in after_clock.split_whitespace() {
            if matches!(word, "am" | "pm") {
                clock += word;
            } else if is_number_of(4, word) {
                // `date` and `git log` write the year after the clock.
                date = format!("{date} {word}");
            } else {
                zone_words.push(word);
            }
        }

        let zone = Zone::parse(&zone_words.join(" "))?;
        Self::with_date(&date, parse_clock(&clock)?, zone)
    }

    fn with_date(date: &str, clock: Time, zone: Zone) -> Option<Self> {
        let [first, second, last] = date_words(date)[..] else {
            return None;
        };

        let is_year_first = is_number_of(4, first);
        let has_short_year = !is_year_first && is_number_of(2, last);
        let text = if has_short_year {
            let year = parse_any(&["%y"], last)?.year()?;
            format!("{first}/{second}/{year}")
        } else if is_year_first || is_number_of(4, last) {
            format!("{first}/{second}/{last}")
        } else {
            return None;
        };

        let date = if text.contains(char::is_alphabetic) {
            WrittenDate::Unambiguous(parse_any(MONTH_NAME_FORMATS, &text)?.to_date().ok())
        } else if is_year_first {
            WrittenDate::Unambiguous(Date::strptime("%Y/%m/%d", &text).ok())
        } else {
            WrittenDate::EitherOrder {
                day_first: Date::strptime("%d/%m/%Y", &text).ok(),
                month_first: Date::strptime("%m/%d/%Y", &text).ok(),
            }
        };
        Some(Self {
            date,
            has_short_year,
            clock,
            zone,
        })
    }
}

impl WrittenDate {
    /// The order of day and month, if the date can be read in one order only.
    pub fn only_order(self) -> Option<DateOrder> {
        let Self::EitherOrder {
            day_first,
            month_first,
        } = self
        else {
            return None;
        };
        match (day_first, month_first) {
            (Some(_), None) => Some(DateOrder::DayFirst),
            (None, Some(_)) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    pub fn resolve(self, order: Option<DateOrder>) -> Result<Date, &'static str> {
        match self {
            Self::Unambiguous(date) => date.ok_or(NOT_IN_CALENDAR),
            Self::EitherOrder {
                day_first,
                month_first,
            } => match order.or(self.only_order()) {
                Some(DateOrder::DayFirst) => day_first
                    .ok_or("is not in the calendar when the day comes first (--date-order)"),
                Some(DateOrder::MonthFirst) => month_first
                    .ok_or("is not in the calendar when the month comes first (--date-order)"),
                None if day_first == month_first => day_first.ok_or(NOT_IN_CALENDAR),
                None => Err("could have the day or the month first; pass --date-order dmy or mdy"),
            },
        }
    }
}

impl Zone {
    fn parse(text: &str) -> Option<Self> {
        match text {
            "" => Some(Self::Unstated),
            "z" | "ut" | "utc" | "gmt" => Some(Self::Offset(Offset::UTC)),
            _ if text.len() <= 5 && is_alphabetic(text) => Some(Self::Abbreviation(text.into())),
            _ => parse_offset(text).map(Self::Offset),
        }
    }
}

fn parse_clock(text: &str) -> Option<Time> {
    // `strptime` would read a clock that was cut short, such as 14:3, as 14:03.
    for part in text.split(':').skip(1) {
        if !is_number_of(2, part.get(..2)?) {
            return None;
        }
    }
    parse_any(CLOCK_FORMATS, text)?.to_time().ok()
}

/// Reads an offset such as `-0500` or `gmt+2`. The zone's name may follow, as in `+0100 cet`.
fn parse_offset(text: &str) -> Option<Offset> {
    let text = text
        .strip_prefix("gmt")
        .or(text.strip_prefix("utc"))
        .unwrap_or(text)
        .trim_start();
    let (offset, name) = text.split_once(' ').unwrap_or((text, ""));
    if !is_alphabetic(&name.replace(['(', ')', ' '], "")) {
        return None;
    }

    // `strptime` needs two digits for the hours.
    let mut offset = offset.to_owned();
    if matches!(
        offset.as_bytes(),
        [b'+' | b'-', _] | [b'+' | b'-', _, b':', ..]
    ) {
        offset.insert(1, '0');
    }
    parse_any(OFFSET_FORMATS, &offset)?.offset()
}

/// The day, the month and the year in their written order, without a weekday or an ending such as "th".
fn date_words(date: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in date.split(DATE_SEPARATORS).filter(|word| !word.is_empty()) {
        if word == "sept" {
            // British English shortens September like this, which `strptime` does not know.
            words.push("sep");
        } else if !is_alphabetic(word) {
            let mut endings = ["st", "nd", "rd", "th"].iter();
            words.push(
                endings
                    .find_map(|ending| word.strip_suffix(ending))
                    .unwrap_or(word),
            );
        } else if parse_any(WEEKDAY_FORMATS, word).is_none() {
            words.push(word);
        }
    }
    words
}

/// Reads the text by the first of the formats that fits all of it.
fn parse_any(formats: &[&str], text: &str) -> Option<BrokenDownTime> {
    formats
        .iter()
        .find_map(|format| strtime::parse(format, text).ok())
}

fn is_clock_character(character: char) -> bool {
    character.is_ascii_digit() || matches!(character, ':' | '.' | ',')
}

fn is_number_of(digits: usize, word: &str) -> bool {
    word.len() == digits && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_alphabetic(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_alphabetic())
}
