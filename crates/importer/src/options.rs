//! What the user can say about a file that the file does not say itself.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::quoted;
use crate::{TimeUnit, limits};

/// The options of `warpfleet import` that have the same names.
///
/// `time`, `target` and `commit` are used only where the file has none.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub time: Option<Timestamp>,
    pub target: Option<String>,
    pub commit: Option<String>,
    /// The zone of times that state none. The default is UTC.
    pub time_zone: Option<TimeZone>,
    pub date_order: Option<DateOrder>,
    /// The decimal mark, which is '.' or ','.
    pub decimal: Option<char>,
    /// Goes before each benchmark's name, like a program's `prefix`. It may be empty.
    pub prefix: Option<String>,
    /// The unit of a Triton table that names none.
    pub unit: Option<TimeUnit>,
    /// The columns that are axes, in a table that does not show it.
    pub axes: Vec<String>,
    /// The branch to read from a Bencher history.
    pub branch: Option<String>,
    /// Makes the settings in a Google Benchmark name an axis.
    pub settings_axis: bool,
    /// The file's name without its extension. A Triton table has no other name.
    pub file_stem: Option<String>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), String> {
        if !matches!(self.decimal, None | Some('.' | ',')) {
            return Err("--decimal takes '.' or ','".into());
        }
        if let Some(target) = &self.target {
            limits::check_name("--target", target)?;
        }
        if let Some(commit) = &self.commit {
            limits::check_name("--commit", commit)?;
        }
        if let Some(prefix) = self.prefix.as_deref().filter(|prefix| !prefix.is_empty()) {
            limits::check_name("--prefix", prefix)?;
        }
        Ok(())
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
