//! When a schedule is due: a cron expression in a time zone.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

const MAX_CRON_BYTES: usize = 200;

pub struct Calendar {
    cron: Cron,
    zone: TimeZone,
}

impl Calendar {
    pub fn new(cron: &str, time_zone: &str) -> Result<Self, String> {
        if cron.len().max(time_zone.len()) > MAX_CRON_BYTES {
            return Err(format!(
                "a cron expression and a time zone may have {MAX_CRON_BYTES} bytes each"
            ));
        }
        let parser = CronParser::builder()
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let parsed = parser.parse(cron).map_err(|error| {
            format!("`{cron}` is no cron expression ({error}); '0 2 * * *' is every night at two")
        })?;
        let zone = TimeZone::get(time_zone).map_err(|_| {
            format!("`{time_zone}` is no time zone; write one such as UTC or Europe/Berlin")
        })?;
        Ok(Self { cron: parsed, zone })
    }

    /// The error is a lower-case phrase.
    pub fn next_after(&self, time: Timestamp) -> Result<Timestamp, String> {
        let whole_second = Timestamp::from_second(time.as_second()).unwrap_or(time);
        let next = self
            .cron
            .find_next_occurrence(&whole_second.to_zoned_datetime(self.zone.clone()), false);
        next.map(|next| next.timestamp())
            .map_err(|_| format!("`{}` names no day that will ever come", self.cron))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three due times in Berlin, written in UTC.
    fn next_three(cron: &str, from: &str) -> Vec<String> {
        let calendar = Calendar::new(cron, "Europe/Berlin").unwrap();
        let mut time = from.parse().unwrap();
        let mut due_times = Vec::new();
        for _ in 0..3 {
            time = calendar.next_after(time).unwrap();
            due_times.push(time.strftime("%m-%d %R").to_string());
        }
        due_times
    }

    fn problem(cron: &str, zone: &str) -> String {
        Calendar::new(cron, zone)
            .and_then(|calendar| calendar.next_after(Timestamp::now()))
            .unwrap_err()
    }

    #[test]
    fn a_nightly_runs_once_in_a_night_whose_hour_is_missing_or_doubled() {
        assert_eq!(
            next_three("30 2 * * *", "2027-03-27T00:00:00.5Z"),
            ["03-27 01:30", "03-28 01:00", "03-29 00:30"]
        );
        assert_eq!(
            next_three("30 2 * * *", "2027-10-30T00:00:00Z"),
            ["10-30 00:30", "10-31 00:30", "11-01 01:30"]
        );
        assert_eq!(
            next_three("30 2,14 * * *", "2027-10-31T00:00:00Z"),
            ["10-31 00:30", "10-31 13:30", "11-01 01:30"]
        );
    }

    #[test]
    fn what_can_never_be_due_is_named() {
        assert!(problem("nightly", "UTC").contains("no cron expression"));
        assert!(problem("0 2 * * *", "Berlin").contains("no time zone"));
        assert!(problem("0 2 30 2 *", "UTC").contains("no day that will ever come"));
    }
}
