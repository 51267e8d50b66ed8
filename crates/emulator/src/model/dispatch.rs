//! Finds when the last block ends, if each block in turn goes to the slot that is free first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// With more waves than this, it no longer matters how full the last wave is.
const MAX_SIMULATED_WAVES: f64 = 32.0;

/// Consecutive blocks that each take the same time.
#[derive(Clone, Copy)]
pub struct Batch {
    /// This is a sample's weight, and so may be a fraction.
    pub blocks: f64,
    pub time_each: f64,
}

impl Batch {
    pub fn total_time(self) -> f64 {
        self.blocks * self.time_each
    }
}

/// The `first_wave` blocks start at once, and so are dealt out to the slots in turn, however long they are.
pub fn finish_time(
    batches: impl Iterator<Item = Batch> + Clone,
    slots: u64,
    first_wave: u64,
) -> f64 {
    let mut blocks = 0.0;
    let mut total_time = 0.0;
    let mut longest: f64 = 0.0;
    for batch in batches.clone() {
        blocks += batch.blocks;
        total_time += batch.total_time();
        longest = longest.max(batch.time_each);
    }

    if blocks > MAX_SIMULATED_WAVES * slots as f64 && blocks > 2.0 * first_wave as f64 {
        let half_a_block = total_time / blocks / 2.0;
        // A long block starts only when the blocks before it have had their turn.
        let mut end = longest.max(total_time / slots as f64 + half_a_block);
        let mut earlier_time = 0.0;
        for batch in batches {
            earlier_time += batch.total_time();
            let last_start = (earlier_time - batch.time_each).max(0.0) / slots as f64;
            end = end.max(last_start + batch.time_each - half_a_block);
        }
        return end;
    }
    longest.max(simulate(batches, slots, first_wave))
}

fn simulate(batches: impl Iterator<Item = Batch>, slots: u64, first_wave: u64) -> f64 {
    // Starting at 0.5 rounds the running total of the fractional counts to the nearest whole block.
    let mut undispatched = 0.5;
    let mut times = batches.flat_map(|batch| {
        undispatched += batch.blocks;
        let whole_blocks = undispatched.floor();
        undispatched -= whole_blocks;
        std::iter::repeat_n(batch.time_each, whole_blocks as usize)
    });

    let mut dealt = vec![0.0; slots as usize];
    for (block, time) in times.by_ref().take(first_wave as usize).enumerate() {
        dealt[block % slots as usize] += time;
    }

    // The heap holds the bits of the times, which sort as the times do because none is negative.
    let mut free_at: BinaryHeap<_> = dealt
        .into_iter()
        .map(|end: f64| Reverse(end.to_bits()))
        .collect();
    for time in times {
        if let Some(mut earliest) = free_at.peek_mut() {
            *earliest = Reverse((f64::from_bits(earliest.0) + time).to_bits());
        }
    }
    free_at
        .into_iter()
        .map(|Reverse(bits)| f64::from_bits(bits))
        .fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(blocks: f64, time_each: f64) -> Batch {
        Batch { blocks, time_each }
    }

    fn on_132_slots(batches: &[Batch]) -> f64 {
        finish_time(batches.iter().copied(), 132, 132)
    }

    #[test]
    fn one_block_too_many_takes_a_whole_wave() {
        assert_eq!(on_132_slots(&[batch(132.0, 10.0)]), 10.0);
        assert_eq!(on_132_slots(&[batch(66.5, 10.0), batch(66.5, 10.0)]), 20.0);
        assert_eq!(
            on_132_slots(&[batch(7.0, 1000.0), batch(249.0, 1.0)]),
            1000.0
        );
        assert_eq!(on_132_slots(&[batch(132_000.0, 10.0)]), 10_005.0);
    }

    #[test]
    fn the_first_wave_is_dealt_out_however_long_its_blocks_are() {
        let alternating = [batch(1.0, 10.0), batch(1.0, 1.0)].repeat(132);
        assert_eq!(finish_time(alternating.iter().copied(), 132, 264), 20.0);
        assert!(finish_time(alternating.iter().copied(), 132, 132) < 20.0);
    }

    #[test]
    fn a_long_block_ends_later_the_later_it_starts() {
        let short = batch(132_000.0, 1.0);
        let long = batch(1.0, 2000.0);
        assert_eq!(on_132_slots(&[long, short]), 2000.0);
        assert_eq!(on_132_slots(&[short, long]).round(), 2999.0);
    }
}
