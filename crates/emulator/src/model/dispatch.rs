//! When the last block ends, if each goes in order to the place that is free first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// With more rounds than this, the last one's raggedness no longer matters.
const MOST_ROUNDS: f64 = 32.0;

/// `runs` are counts of blocks, which may be fractions, with the time that each of them takes.
pub fn finish_time(runs: impl Iterator<Item = (f64, f64)> + Clone, places: u64) -> f64 {
    let (blocks, total, longest) = runs.clone().fold(
        (0.0, 0.0, 0.0),
        |(blocks, total, longest): (f64, f64, f64), (count, time)| {
            (blocks + count, total + count * time, longest.max(time))
        },
    );
    if blocks > MOST_ROUNDS * places as f64 {
        return longest.max(total / places as f64 + total / blocks / 2.0);
    }
    // The bits of floats that are not negative sort as the floats do.
    let mut free_at: BinaryHeap<_> = (0..places).map(|_| Reverse(0)).collect();
    let mut owed = 0.5;
    for (count, time) in runs {
        owed += count;
        while owed >= 1.0
            && let Some(mut first) = free_at.peek_mut()
        {
            *first = Reverse((f64::from_bits(first.0) + time).to_bits());
            owed -= 1.0;
        }
    }
    free_at
        .into_iter()
        .map(|Reverse(bits)| f64::from_bits(bits))
        .fold(longest, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_block_too_many_takes_a_whole_wave() {
        let time = |runs: &[(f64, f64)]| finish_time(runs.iter().copied(), 132);
        assert_eq!(
            [time(&[(132.0, 10.0)]), time(&[(66.5, 10.0), (66.5, 10.0)])],
            [10.0, 20.0]
        );
        assert_eq!(time(&[(7.0, 1000.0), (249.0, 1.0)]), 1000.0);
        assert_eq!(time(&[(132_000.0, 10.0)]), 10_005.0);
    }
}
