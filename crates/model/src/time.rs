//! Points in time, in the one form that the database, gRPC and JSON all use.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

/// A point in time, to the millisecond.
///
/// Its text is RFC 3339 in UTC and always has three decimals, so that the texts sort as the times do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UtcTime(Timestamp);

impl UtcTime {
    pub const UNIX_EPOCH: Self = Self(Timestamp::UNIX_EPOCH);

    pub fn timestamp(self) -> Timestamp {
        self.0
    }

    pub fn duration_since(self, earlier: Self) -> SignedDuration {
        self.0.duration_since(earlier.0)
    }
}

/// Rounds down to a whole millisecond, also before 1970.
impl From<Timestamp> for UtcTime {
    fn from(timestamp: Timestamp) -> Self {
        let excess_ns = timestamp.subsec_nanosecond().rem_euclid(1_000_000);
        let rounded = timestamp.checked_sub(SignedDuration::from_nanos(excess_ns.into()));
        Self(rounded.unwrap_or(timestamp))
    }
}

impl FromStr for UtcTime {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<Timestamp>().map(Self::from)
    }
}

impl fmt::Display for UtcTime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}", self.0)
    }
}

impl Serialize for UtcTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_equals_what_its_text_is_read_back_as() {
        for (given, text) in [
            ("2026-03-01T11:00:00+01:00", "2026-03-01T10:00:00.000Z"),
            ("2026-03-01T10:00:00.1239Z", "2026-03-01T10:00:00.123Z"),
            ("1969-12-31T23:59:59.9999Z", "1969-12-31T23:59:59.999Z"),
        ] {
            let time: UtcTime = given.parse().unwrap();
            assert_eq!(time.to_string(), text);
            assert_eq!(text.parse::<UtcTime>().unwrap(), time);
        }
    }
}
