//! Places points on a time axis in their order of arrival, even if a wrong clock has dated some of them.

use warpfleet_model::UtcTime;

/// The seconds since 1970 at which to draw each point. They never fall from one point to the next.
///
/// As many points as possible stand at their dates. Any other stands between its neighbours.
pub fn seconds_in_order(dates: &[UtcTime], now: UtcTime) -> Vec<f64> {
    let mut seconds: Vec<f64> = dates
        .iter()
        .map(|&date| date.min(now).timestamp().as_duration().as_secs_f64())
        .collect();
    let trusted = longest_rising_run(&seconds);
    let (Some(&first), Some(&last)) = (trusted.first(), trusted.last()) else {
        return seconds;
    };

    for index in (0..first).chain(last..seconds.len()) {
        seconds[index] = seconds[index.clamp(first, last)];
    }
    for (&left, &right) in trusted.iter().zip(&trusted[1..]) {
        let step = (seconds[right] - seconds[left]) / (right - left) as f64;
        for index in left + 1..right {
            seconds[index] = seconds[index - 1] + step;
        }
    }
    seconds
}

/// The indices of a longest non-decreasing subsequence, found by patience sorting.
fn longest_rising_run(values: &[f64]) -> Vec<usize> {
    // For each length, this has the index of the least value in which a subsequence of that length ends.
    let mut ends: Vec<usize> = Vec::new();
    let mut predecessors = Vec::new();
    for (index, &value) in values.iter().enumerate() {
        let length = ends.partition_point(|&end| values[end] <= value);
        predecessors.push(ends[..length].last().copied());
        if length == ends.len() {
            ends.push(index);
        } else {
            ends[length] = index;
        }
    }

    let mut indices: Vec<usize> =
        std::iter::successors(ends.last().copied(), |&index| predecessors[index]).collect();
    indices.reverse();
    indices
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn time(seconds: i64) -> UtcTime {
        Timestamp::from_second(seconds).unwrap().into()
    }

    #[test]
    fn a_point_with_a_wrong_date_stands_between_its_neighbours() {
        for (dates, expected) in [
            ([10, 20, 20, 40], [10.0, 20.0, 20.0, 40.0]),
            ([10, 900, 30, 40], [10.0, 20.0, 30.0, 40.0]),
            ([10, 20, 1, 40], [10.0, 20.0, 30.0, 40.0]),
            ([900, 20, 30, 40], [20.0, 20.0, 30.0, 40.0]),
            ([10, 20, 30, 1], [10.0, 20.0, 30.0, 30.0]),
            ([10, 20, 30, 900], [10.0, 20.0, 30.0, 50.0]),
        ] {
            assert_eq!(seconds_in_order(&dates.map(time), time(50)), expected);
        }
    }
}
