//! When a delivery that has failed is tried again, and when its event is set aside.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::Timestamp;
use ureq::http::{Response, header};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_hours(24);
/// These statuses blame the message itself. Such a message must not hold up later ones for ever.
const REFUSALS: [u16; 3] = [400, 413, 422];
const REFUSALS_IN_A_ROW: u32 = 5;

#[derive(Default)]
pub struct Failure {
    pub problem: String,
    /// The receiver blames this one message, and not its own state.
    pub is_refusal: bool,
    /// The pause that the receiver asked for with the header `Retry-After`.
    pub requested_pause: Option<Duration>,
}

impl Failure {
    pub fn other(problem: impl ToString) -> Self {
        Self {
            problem: problem.to_string(),
            ..Self::default()
        }
    }

    pub fn of_response<Body>(response: &Response<Body>) -> Self {
        let retry_after = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok());
        Self {
            problem: format!("it answered {}", response.status()),
            is_refusal: REFUSALS.contains(&response.status().as_u16()),
            requested_pause: retry_after.and_then(|text| requested_pause(text, Timestamp::now())),
        }
    }
}

/// RFC 9110 allows a number of seconds or a date.
fn requested_pause(retry_after: &str, now: Timestamp) -> Option<Duration> {
    let pause = match retry_after.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::parse(retry_after).ok()?;
            date.timestamp().duration_since(now).try_into().ok()?
        }
    };
    Some(pause.min(LONGEST_REQUESTED_PAUSE))
}

/// The failed attempts to deliver one event.
pub struct Attempts {
    pauses: ExponentialBackoff,
    refusals_in_a_row: u32,
}

impl Default for Attempts {
    fn default() -> Self {
        Self {
            pauses: PAUSES.build(),
            refusals_in_a_row: 0,
        }
    }
}

impl Attempts {
    /// Counts a failure, and returns the pause before the next attempt.
    pub fn add(&mut self, failure: &Failure) -> Duration {
        if failure.is_refusal {
            self.refusals_in_a_row += 1;
        } else {
            self.refusals_in_a_row = 0;
        }
        let pause = self.pauses.next().unwrap_or(LONGEST_PAUSE);
        pause.max(failure.requested_pause.unwrap_or_default())
    }

    pub fn is_event_refused(&self) -> bool {
        self.refusals_in_a_row >= REFUSALS_IN_A_ROW
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused_after(statuses: &[u16]) -> bool {
        let mut attempts = Attempts::default();
        for &status in statuses {
            attempts.add(&Failure::of_response(
                &Response::builder().status(status).body(()).unwrap(),
            ));
        }
        attempts.is_event_refused()
    }

    #[test]
    fn only_refusals_in_a_row_set_an_event_aside() {
        assert!(!is_refused_after(&[500, 500, 500, 500, 500, 400]));
        assert!(!is_refused_after(&[400, 400, 400, 400, 503, 400]));
        assert!(!is_refused_after(&[404; 20]));
        assert!(is_refused_after(&[500, 400, 413, 422, 400, 400]));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now = "2026-03-01T10:00:00Z".parse().unwrap();
        let seconds = |text| requested_pause(text, now).map(|pause| pause.as_secs());
        assert_eq!(seconds("120"), Some(120));
        assert_eq!(seconds("Sun, 01 Mar 2026 10:05:00 GMT"), Some(300));
        assert_eq!(seconds("18446744073709551615"), Some(86_400));
        assert_eq!(seconds("Sun, 01 Mar 2026 09:00:00 GMT"), None);
        assert_eq!(seconds("soon"), None);
    }
}
