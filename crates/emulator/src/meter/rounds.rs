//! Finds how long a basic block waits for its global loads, in the order of the machine code.
//!
//! The assembler has too few registers to issue all of a basic block's loads at once. It issues some, uses them, and
//! only then issues the next round. Each round takes as long as its slowest load. The emulator meets the loads in the
//! order of the PTX, so a line may turn out to be fetched in an earlier round than it first seemed.

use super::Time;
use crate::schedule::LoadPlace;

/// Later misses of a basic block are left out, which bounds the work for each load.
const MAX_FETCHES: usize = 512;

/// Names a load that has to wait for a line. Later loads have higher numbers.
pub type FetchId = u64;

#[derive(Clone, Copy)]
struct Fetch {
    place: LoadPlace,
    /// How much longer than a hit the load takes.
    delay: Time,
}

/// Follows the warp whose turn it is.
#[derive(Default)]
pub struct Rounds {
    warp_and_basic_block: (usize, u32),
    first_id: FetchId,
    fetches: Vec<Fetch>,
    waits_by_round: Vec<Time>,
    total_wait: Time,
}

impl Rounds {
    #[inline(always)]
    pub fn enter(&mut self, warp: usize, basic_block: u32) {
        if self.warp_and_basic_block != (warp, basic_block) {
            self.warp_and_basic_block = (warp, basic_block);
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.first_id = self.next_id() + 1;
        self.fetches.clear();
        self.waits_by_round.clear();
        self.total_wait = Time::ZERO;
    }

    pub fn next_id(&self) -> FetchId {
        self.first_id + self.fetches.len() as u64
    }

    pub fn total_wait(&self) -> Time {
        self.total_wait
    }

    /// How long the rounds before this place take.
    #[inline(always)]
    pub fn wait_before(&self, place: LoadPlace) -> Time {
        let later_waits = self.waits_by_round.iter().skip(place.round);
        later_waits.fold(self.total_wait, |rest, &wait| rest - wait)
    }

    /// Whether the current basic block has made this fetch.
    #[inline(always)]
    pub fn has(&self, id: FetchId) -> bool {
        id >= self.first_id
    }

    #[inline(always)]
    pub fn add_fetch(&mut self, place: LoadPlace, delay: Time) {
        if self.fetches.len() < MAX_FETCHES {
            let fetch = Fetch { place, delay };
            self.fetches.push(fetch);
            self.wait_for(fetch);
        }
    }

    /// A load at `place` has found a line that this fetch brought.
    #[inline(always)]
    pub fn note_hit(&mut self, id: FetchId, place: LoadPlace) {
        if let Some(index) = id.checked_sub(self.first_id)
            && let Some(fetch) = self.fetches.get_mut(index as usize)
            && place.round < fetch.place.round
        {
            fetch.place = place;
            self.waits_by_round.clear();
            self.total_wait = Time::ZERO;
            for index in 0..self.fetches.len() {
                self.wait_for(self.fetches[index]);
            }
        }
    }

    #[inline(always)]
    fn wait_for(&mut self, fetch: Fetch) {
        let LoadPlace {
            round,
            slack_cycles,
        } = fetch.place;
        let Some(slack_cycles) = slack_cycles else {
            return;
        };
        if self.waits_by_round.len() <= round {
            self.waits_by_round.resize(round + 1, Time::ZERO);
        }
        let before = self.waits_by_round[round];
        self.waits_by_round[round] = before.max(fetch.delay + -slack_cycles);
        self.total_wait = self.total_wait + (self.waits_by_round[round] - before);
    }
}
