//! What the user can say about a file that the file does not.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::quoted;
use crate::limits;

/// The flags of `warpfleet import` that have the same names.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Used where the file has none, like `target` and `commit`.
    pub time: Option<Timestamp>,
    pub target: Option<String>,
    pub commit: Option<String>,
    /// For times without a zone; UTC by default.
    pub time_zone: Option<TimeZone>,
    pub date_order: Option<DateOrder>,
    /// '.' or ','.
    pub decimal: Option<char>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.decimal.is_some_and(|mark| !matches!(mark, '.' | ',')) {
            return Err("--decimal takes '.' or ','".into());
        }
        self.target
            .iter()
            .try_for_each(|target| limits::check_name("--target", target))?;
        self.commit
            .iter()
            .try_for_each(|commit| limits::check_name("--commit", commit))
    }
}

/// How to read a date such as 01/02/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ => Err(format!("{} is no date order; use dmy or mdy", quoted(text))),
        }
    }
}
