//! The columns of a table of records, and how each kind of value is shown in one.

use std::fmt::Display;

use jiff::tz::TimeZone;
use warpfleet_model::UtcTime;
use warpfleet_results::records::RevisionFields;
use warpfleet_wording::{duration, short_commit, signed_percent};

/// One column of a table whose rows are records of type `R`.
pub struct Column<R> {
    pub(super) title: &'static str,
    /// The name of the record's field, which a CSV without records has in its header.
    pub(super) name: &'static str,
    pub(super) field: fn(&R) -> Field,
}

impl<R> Column<R> {
    /// Makes a column whose title is also the name of the record's field.
    pub fn new(title: &'static str, field: fn(&R) -> Field) -> Self {
        Self::named(title, title, field)
    }

    pub fn named(title: &'static str, name: &'static str, field: fn(&R) -> Field) -> Self {
        Self { title, name, field }
    }
}

/// What a record has in one column. The variant decides how the value is written and aligned.
pub enum Field {
    Empty,
    Text(String),
    Number(String),
    TimeOfDay(UtcTime),
    DurationNs(f64),
    /// A change as a share of the value before, shown as a percentage with its sign.
    Share(f64),
    Commit {
        hash: String,
        is_dirty: bool,
    },
    Flag(bool),
}

impl Field {
    pub fn text(value: impl Display) -> Self {
        Self::Text(value.to_string())
    }

    pub fn number(value: impl Display) -> Self {
        Self::Number(value.to_string())
    }

    pub fn commit(hash: &str) -> Self {
        Self::Commit {
            hash: hash.into(),
            is_dirty: false,
        }
    }

    pub fn revision(revision: RevisionFields<'_>) -> Self {
        Self::optional(revision.commit, |hash| Self::Commit {
            hash: hash.into(),
            is_dirty: revision.dirty == Some(true),
        })
    }

    /// Shows items as in `a, b`.
    pub fn list(items: &[String]) -> Self {
        Self::Text(items.join(", "))
    }

    /// Shows names with their values, as in `tile=32 warps=4`.
    pub fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> Self {
        let mut texts = Vec::new();
        for (name, value) in pairs {
            // Spaces separate the pairs, so a list inside one value is written without them.
            texts.push(format!("{name}={}", value.to_string().replace(", ", ",")));
        }
        Self::Text(texts.join(" "))
    }

    pub fn optional<T>(value: Option<T>, field: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Empty, field)
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Number(_) | Self::DurationNs(_) | Self::Share(_))
    }

    pub(super) fn into_text(self) -> String {
        match self {
            Self::Empty | Self::Flag(false) => String::new(),
            Self::Flag(true) => "yes".into(),
            Self::Text(text) | Self::Number(text) => text,
            Self::TimeOfDay(time) => local_time(time),
            Self::DurationNs(time_ns) => duration(time_ns),
            Self::Share(share) => signed_percent(share),
            Self::Commit { hash, is_dirty } => {
                let suffix = if is_dirty { " with changes" } else { "" };
                format!("{}{suffix}", short_commit(&hash))
            }
        }
    }
}

/// Writes a time in the user's time zone, to the minute.
pub(super) fn local_time(time: UtcTime) -> String {
    let local = time.timestamp().to_zoned_datetime(TimeZone::system());
    local.strftime("%F %R").to_string()
}
