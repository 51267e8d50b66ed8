//! Implements a block's barriers.
//!
//! As on a GPU, a barrier counts whole warps, and a warp that has exited counts as arrived.

use warpfleet_model::ReasonCode;

use super::paths::State;
use super::{Lanes, Machine, Stop};
use crate::ir::{BARRIERS_PER_BLOCK, Barrier, Kind, Op};
use crate::lanes::{WARP_SIZE, first_lane, true_lanes};
use crate::meter::Time;

#[derive(Default)]
pub struct Barriers {
    arrivals: [Arrivals; BARRIERS_PER_BLOCK],
    /// When any of the barriers last opened.
    pub last_opened_at: Time,
}

/// The arrivals at one barrier since it last opened.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    is_in_use: bool,
    /// The value 0 stands for all warps that are still live.
    expected_warps: usize,
    /// The warps that arrived with `bar.arrive`, and went on without waiting.
    passed_warps: usize,
    threads: u32,
    /// The threads whose predicate was true, for `bar.red`.
    true_threads: u32,
    latest_at: Time,
}

impl Machine<'_, '_> {
    /// Records the lanes' arrival, and returns their path's new state: `Ready` after `bar.arrive`, and
    /// otherwise waiting at the barrier.
    pub(super) fn arrive_at_barrier(
        &mut self,
        op: &Op,
        barrier: Barrier,
        lanes: Lanes,
    ) -> Result<State, Stop> {
        let lane = first_lane(lanes.mask);
        let number = self.read(lanes.warp, op.inputs[0])[lane] as u32 as usize;
        let expected_threads = self.read(lanes.warp, op.inputs[1])[lane] as u32 as usize;
        let true_mask = true_lanes(self.read(lanes.warp, op.inputs[2])) & lanes.mask;
        let Some(arrivals) = self.barriers.arrivals.get_mut(number) else {
            let what = format!("there is no barrier {number}");
            return Err(self.fault(ReasonCode::KernelTrap, op, lanes, &what));
        };

        arrivals.is_in_use = true;
        arrivals.expected_warps = expected_threads.div_ceil(WARP_SIZE);
        arrivals.threads = arrivals.threads.saturating_add(lanes.mask.count_ones());
        arrivals.true_threads = arrivals.true_threads.saturating_add(true_mask.count_ones());
        arrivals.latest_at = arrivals.latest_at.max(self.warps[lanes.warp].clock.now());
        if let Some(detector) = self.meter.race_detector() {
            detector.arrive_at_barrier(lanes.warp, number);
        }

        if barrier == Barrier::Arrive {
            arrivals.passed_warps += 1;
            return Ok(State::Ready);
        }
        Ok(State::AtBarrier(number))
    }

    /// Opens each barrier at which enough warps have arrived, and returns whether there was one.
    pub(super) fn open_barriers(&mut self) -> bool {
        let mut any_opened = false;
        for number in 0..BARRIERS_PER_BLOCK {
            if self.barriers.arrivals[number].is_in_use {
                any_opened |= self.try_open_barrier(number);
            }
        }
        any_opened
    }

    fn try_open_barrier(&mut self, number: usize) -> bool {
        let arrivals = self.barriers.arrivals[number];
        let waiting_warps: Vec<usize> = (0..self.warps.len())
            .filter(|&warp| self.warps[warp].paths.barrier() == Some(number))
            .collect();
        let expected_warps = match arrivals.expected_warps {
            0 => self
                .warps
                .iter()
                .filter(|warp| !warp.paths.has_exited())
                .count(),
            count => count,
        };
        if waiting_warps.len() + arrivals.passed_warps < expected_warps {
            return false;
        }

        // Warps run in long turns, so some may already have arrived for the barrier's next use.
        let used_passes = expected_warps.saturating_sub(waiting_warps.len());
        let early_passes = arrivals.passed_warps.saturating_sub(used_passes);
        self.barriers.arrivals[number] = Arrivals {
            is_in_use: early_passes > 0,
            passed_warps: early_passes,
            threads: 0,
            true_threads: 0,
            ..arrivals
        };
        self.tell_race_detector(number, &waiting_warps);

        let opened_at = self
            .meter
            .last_arrival(arrivals.latest_at, self.barriers.last_opened_at);
        self.barriers.last_opened_at = opened_at;
        let resume_at = opened_at + self.meter.hardware.sm.barrier_latency;
        for warp in waiting_warps {
            self.leave_barrier(warp, &arrivals, resume_at);
        }
        true
    }

    fn tell_race_detector(&mut self, number: usize, leaving_warps: &[usize]) {
        let Some(detector) = self.meter.race_detector() else {
            return;
        };
        for (index, warp) in self.warps.iter().enumerate() {
            if warp.paths.has_exited() {
                detector.arrive_at_barrier(index, number);
            }
        }
        for &warp in leaving_warps {
            detector.leave_barrier(warp, number);
        }
    }

    fn leave_barrier(&mut self, warp: usize, arrivals: &Arrivals, resume_at: Time) {
        self.warps[warp].clock.wait_until(resume_at);
        while let Some(path) = self.warps[warp].paths.release_from_barrier() {
            let op = &self.program.ops[path.at.pc - 1];
            let result = match op.kind {
                Kind::Barrier(Barrier::Count) => u64::from(arrivals.true_threads),
                Kind::Barrier(Barrier::All) => u64::from(arrivals.true_threads == arrivals.threads),
                Kind::Barrier(Barrier::Any) => u64::from(arrivals.true_threads > 0),
                _ => continue,
            };
            let lanes = Lanes {
                warp,
                mask: path.mask,
            };
            self.write(lanes, op.outputs[0], &[result; WARP_SIZE], resume_at);
        }
    }
}
