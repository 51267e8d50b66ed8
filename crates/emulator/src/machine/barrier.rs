//! A block's sixteen barriers. As on a GPU, they count whole warps, and warps that have exited count as arrived.

use warpfleet_model::ReasonCode;

use super::paths::State;
use super::{Lanes, Machine, Stop};
use crate::lanes::{WARP_SIZE, true_lanes};
use crate::meter::Time;
use crate::program::{Barrier, Kind, Op};

#[derive(Default)]
pub struct Barriers {
    meetings: [Meeting; 16],
    /// When the latest was met.
    pub opened_at: Time,
}

#[derive(Clone, Copy, Default)]
struct Meeting {
    is_in_use: bool,
    /// 0 for all that are live.
    expected_warps: usize,
    /// Those that arrived without waiting.
    passed_warps: usize,
    threads: u32,
    true_threads: u32,
    latest: Time,
}

impl Machine<'_, '_> {
    /// Returns the state in which the lanes go on.
    pub(super) fn arrive(
        &mut self,
        op: &Op,
        barrier: Barrier,
        lanes: Lanes,
    ) -> Result<State, Stop> {
        let first = lanes.mask.trailing_zeros() as usize;
        let [number, threads] =
            [0, 1].map(|input| self.read(lanes.warp, op.inputs[input])[first] as u32 as usize);
        let truth = true_lanes(self.read(lanes.warp, op.inputs[2])) & lanes.mask;
        let Some(meeting) = self.barriers.meetings.get_mut(number) else {
            return Err(self.fault(
                ReasonCode::KernelTrap,
                op,
                lanes,
                &format!("there is no barrier {number}"),
            ));
        };
        meeting.is_in_use = true;
        meeting.expected_warps = threads.div_ceil(WARP_SIZE);
        meeting.threads = meeting.threads.saturating_add(lanes.mask.count_ones());
        meeting.true_threads = meeting.true_threads.saturating_add(truth.count_ones());
        meeting.latest = meeting.latest.max(self.warps[lanes.warp].clock.now());
        self.meter
            .race_detector()
            .into_iter()
            .for_each(|detector| detector.arrive(lanes.warp, number));
        if barrier != Barrier::Arrive {
            return Ok(State::AtBarrier(number));
        }
        meeting.passed_warps += 1;
        Ok(State::Ready)
    }

    /// Returns whether any was met.
    pub(super) fn open_barriers(&mut self) -> bool {
        let mut has_opened = false;
        for number in 0..self.barriers.meetings.len() {
            let meeting = self.barriers.meetings[number];
            if !meeting.is_in_use {
                continue;
            }
            let waiting: Vec<_> = (0..self.warps.len())
                .filter(|&warp| self.warps[warp].paths.barrier() == Some(number))
                .collect();
            let expected = match meeting.expected_warps {
                0 => self
                    .warps
                    .iter()
                    .filter(|warp| warp.paths.live != 0)
                    .count(),
                warps => warps,
            };
            if waiting.len() + meeting.passed_warps >= expected {
                // Warps run in long turns, so some may already have arrived for the barrier's next use.
                let passed_warps = meeting
                    .passed_warps
                    .saturating_sub(expected.saturating_sub(waiting.len()));
                self.barriers.meetings[number] = Meeting {
                    is_in_use: passed_warps > 0,
                    passed_warps,
                    threads: 0,
                    true_threads: 0,
                    ..meeting
                };
                if let Some(detector) = self.meter.race_detector() {
                    let exited = self
                        .warps
                        .iter()
                        .enumerate()
                        .filter(|(_, warp)| warp.paths.live == 0);
                    exited.for_each(|(warp, _)| detector.arrive(warp, number));
                    waiting
                        .iter()
                        .for_each(|&warp| detector.leave(warp, number));
                }
                let latest = self
                    .meter
                    .last_arrival(meeting.latest, self.barriers.opened_at);
                self.barriers.opened_at = latest;
                waiting
                    .into_iter()
                    .for_each(|warp| self.leave(warp, Meeting { latest, ..meeting }));
                has_opened = true;
            }
        }
        has_opened
    }

    fn leave(&mut self, warp: usize, meeting: Meeting) {
        let time = meeting.latest + self.meter.hardware.sm.barrier_latency;
        self.warps[warp].clock.wait_until(time);
        while let Some(&path) = self.warps[warp]
            .paths
            .waiting
            .first()
            .filter(|path| path.is_at_barrier())
        {
            let paths = &mut self.warps[warp].paths;
            paths.waiting.remove(0);
            paths.add(path.at, path.mask, State::Ready);
            let op = &self.program.ops[path.at.pc - 1];
            let result = match op.kind {
                Kind::Barrier(Barrier::Count) => meeting.true_threads.into(),
                Kind::Barrier(Barrier::All) => (meeting.true_threads == meeting.threads).into(),
                Kind::Barrier(Barrier::Any) => (meeting.true_threads > 0).into(),
                _ => continue,
            };
            self.write(
                Lanes {
                    warp,
                    mask: path.mask,
                },
                op.outputs[0],
                &[result; _],
                time,
            );
        }
    }
}
