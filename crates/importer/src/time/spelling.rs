//! Takes apart a date as people and spreadsheets write it, such as "Mar 2, 2026 2:00 AM" or "02.03.26 02:00".

use std::sync::LazyLock;

use jiff::civil::Time;
use jiff::tz::Offset;
use regex_lite::{Captures, Regex};

use crate::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?: \s+at\s+ | [\s,t_-]+ | ^ )
        (?<hour>\d\d?) : (?<minute>\d\d) (?: : (?<second>\d\d) (?: [.,] (?<fraction>\d{1,9}) )? )?
        (?: \s* (?<half>[ap]) \.? m \b \.? )?
        (?: \s+ (?<year_before_zone>\d{4}) )?
        (?: \s* (?<zone>[a-z]{1,5}) \b )?
        (?: \s* (?<sign>[+-]) (?<hours>\d\d?) (?: :? (?<minutes>\d\d) )? (?: \s+ [a-z]{3,5} | \s* \( [a-z\ ]+ \) )? )?
        (?: \s+ (?<year>\d{4}) )? $";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) struct Spelling {
    pub day: Day,
    pub has_short_year: bool,
    pub clock: Time,
    pub zone: Zone,
}

#[derive(Clone, Copy)]
pub(super) enum Day {
    Known { year: i16, month: i8, day: i8 },
    Unordered { year: i16, first: i8, second: i8 },
}

pub(super) enum Zone {
    Unstated,
    Offset(Offset),
    Abbreviation(String),
}

impl Day {
    pub fn only_order(self) -> Option<DateOrder> {
        match self {
            Self::Unordered {
                first: 13..=31,
                second: 1..=12,
                ..
            } => Some(DateOrder::DayFirst),
            Self::Unordered {
                first: 1..=12,
                second: 13..=31,
                ..
            } => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

pub(super) fn parse(text: &str) -> Option<Spelling> {
    // Newer systems put a narrow no-break space before AM and PM.
    let text = text.to_ascii_lowercase().replace(char::is_whitespace, " ");
    let Some(found) = CLOCK.captures(&text) else {
        let (day, has_short_year) = day(&text, None)?;
        return Some(Spelling {
            day,
            has_short_year,
            clock: Time::midnight(),
            zone: Zone::Unstated,
        });
    };
    let trailing_year = group(&found, "year_before_zone").or(group(&found, "year"));
    let (day, has_short_year) = day(&text[..found.get(0)?.start()], trailing_year)?;
    Some(Spelling {
        day,
        has_short_year,
        clock: clock(&found)?,
        zone: zone(&found)?,
    })
}

fn group<'a>(found: &Captures<'a>, name: &str) -> Option<&'a str> {
    found.name(name).map(|group| group.as_str())
}

fn clock(found: &Captures) -> Option<Time> {
    let number = |name| group(found, name).unwrap_or("0").parse::<i8>().ok();
    let hour = match (number("hour")?, group(found, "half")) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(half)) => hour % 12 + if half == "p" { 12 } else { 0 },
        _ => return None,
    };
    let nanosecond = format!("{:0<9}", group(found, "fraction").unwrap_or(""))
        .parse()
        .ok()?;
    Time::new(hour, number("minute")?, number("second")?, nanosecond).ok()
}

fn zone(found: &Captures) -> Option<Zone> {
    match (group(found, "zone"), group(found, "sign")) {
        (None, None) => Some(Zone::Unstated),
        (Some("z" | "ut" | "utc" | "gmt"), None) => Some(Zone::Offset(Offset::UTC)),
        (Some(abbreviation), None) => Some(Zone::Abbreviation(abbreviation.into())),
        (None | Some("utc" | "gmt"), Some(sign)) => {
            let number = |name| group(found, name).unwrap_or("0").parse::<i32>().ok();
            let minutes =
                number("hours")? * 60 + number("minutes").filter(|&minutes| minutes < 60)?;
            Offset::from_seconds(minutes * if sign == "-" { -60 } else { 60 })
                .ok()
                .map(Zone::Offset)
        }
        (Some(_), Some(_)) => None,
    }
}

/// `trailing_year` is for the output of `date` and `git log`, where the year follows the clock.
fn day(text: &str, trailing_year: Option<&str>) -> Option<(Day, bool)> {
    let words = text
        .split([' ', ',', '.', '/', '-', '年', '月', '日'])
        .chain(trailing_year);
    let words: Vec<_> = words
        .filter(|word| !word.is_empty() && position(&WEEKDAYS, word).is_none())
        .collect();
    let [first, second, third] = words[..] else {
        return None;
    };
    let (year_first, month) = (first.len() == 4, |word| {
        position(&MONTHS, word).map(|index| index as i8 + 1)
    });
    let day = match (month(first), month(second)) {
        (Some(month), _) => Day::Known {
            year: year(third)?,
            month,
            day: small(second)?,
        },
        (_, Some(month)) if year_first && year(first).is_some() => Day::Known {
            year: year(first)?,
            month,
            day: small(third)?,
        },
        (_, Some(month)) => Day::Known {
            year: year(third)?,
            month,
            day: small(first)?,
        },
        _ if year_first => Day::Known {
            year: year(first)?,
            month: small(second)?,
            day: small(third)?,
        },
        _ => Day::Unordered {
            year: year(third)?,
            first: small(first)?,
            second: small(second)?,
        },
    };
    Some((
        day,
        ![first, third]
            .iter()
            .any(|word| word.len() == 4 && year(word).is_some()),
    ))
}

fn position(names: &[&str], word: &str) -> Option<usize> {
    names
        .iter()
        .position(|name| word.len() >= 3 && name.starts_with(word))
}

fn small(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|ending| word.strip_suffix(ending))
        .unwrap_or(word);
    digits.parse().ok().filter(|_| digits.len() <= 2)
}

/// Two digits turn over at 69, as in POSIX.
fn year(word: &str) -> Option<i16> {
    match (word.parse().ok()?, word.len()) {
        (year, 4) => Some(year),
        (year @ 69.., 2) => Some(1900 + year),
        (year, 2) => Some(2000 + year),
        _ => None,
    }
}
