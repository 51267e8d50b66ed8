//! Finds accesses to one byte of shared memory by two threads that nothing orders.
//!
//! Each warp has a vector clock, which barriers join. Within a warp, `__syncwarp` and the other collectives order lanes.

use std::collections::BTreeMap;

use super::Request;
use crate::lanes::{WARP_SIZE, lanes_of};
use crate::program::{Access, Action, Program};

/// A block has at most 1,024 threads.
const MAX_WARPS: usize = 32;
type Clock = [u32; MAX_WARPS];

#[derive(Clone, Copy)]
pub struct Race {
    pub byte: u64,
    /// That of the earlier access first.
    pub threads: [usize; 2],
}

/// By the sites of the earlier and the later access.
pub type Races = BTreeMap<[usize; 2], Race>;

#[derive(Clone, Copy)]
struct Use {
    site: u32,
    thread: u16,
    /// Its warp's own clock, and the number of times that its lanes had met.
    epoch: u32,
    meetings: u32,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Option<Use>,
    /// The latest, and the latest by another thread, of another warp if there is one.
    reads: [Option<Use>; 2],
}

pub struct Detector<'a> {
    program: &'a Program,
    /// Before Volta, the lanes of a warp run in step.
    lanes_drift: bool,
    /// The narrowest access, as a shift.
    grain: u32,
    cells: Vec<Cell>,
    clocks: [Clock; MAX_WARPS],
    meetings: [u32; MAX_WARPS],
    barriers: [Clock; 16],
    pub races: Races,
}

impl<'a> Detector<'a> {
    pub fn new(program: &'a Program, shared_bytes: u64, lanes_drift: bool) -> Self {
        let grain = program
            .ops
            .iter()
            .filter_map(|op| op.access())
            .map(|access| access.bytes)
            .fold(4, u32::min)
            .ilog2();
        let cells = vec![Cell::default(); (shared_bytes >> grain) as usize + 1];
        let (clocks, meetings, barriers) = Default::default();
        Self {
            program,
            lanes_drift,
            grain,
            cells,
            clocks,
            meetings,
            barriers,
            races: Races::new(),
        }
    }

    pub fn start_block(&mut self) {
        self.cells.fill(Cell::default());
        self.clocks =
            std::array::from_fn(|warp| std::array::from_fn(|other| (other == warp).into()));
        self.barriers = Default::default();
    }

    pub fn arrive(&mut self, warp: usize, barrier: usize) {
        join(&mut self.barriers[barrier], &self.clocks[warp]);
        self.clocks[warp][warp] += 1;
    }

    pub fn leave(&mut self, warp: usize, barrier: usize) {
        join(&mut self.clocks[warp], &self.barriers[barrier]);
        self.converge(warp);
    }

    pub fn converge(&mut self, warp: usize) {
        self.meetings[warp] = self.meetings[warp].wrapping_add(1);
    }

    pub fn access(&mut self, request: &Request) {
        let Request {
            access,
            warp,
            mask,
            addresses,
            ..
        } = *request;
        let (epoch, meetings) = (self.clocks[warp][warp], self.meetings[warp]);
        for lane in lanes_of(mask) {
            let now = Use {
                site: access.site as u32,
                thread: (warp * WARP_SIZE + lane) as u16,
                epoch,
                meetings,
            };
            for byte in (addresses[lane]..)
                .take(access.bytes as usize)
                .step_by(1 << self.grain)
            {
                let Cell { write, reads } = self.cells[(byte >> self.grain) as usize];
                let reads_that_matter = reads.into_iter().filter(|_| access.action != Action::Load);
                for earlier in reads_that_matter.chain([write]).flatten() {
                    if !self.is_ordered(earlier, now) && !self.is_meant(earlier, now) {
                        let race = Race {
                            byte,
                            threads: [earlier.thread.into(), now.thread.into()],
                        };
                        self.races
                            .entry([earlier.site as usize, access.site])
                            .or_insert(race);
                    }
                }
                self.cells[(byte >> self.grain) as usize] = match access.action {
                    Action::Load => Cell {
                        write,
                        reads: [Some(now), other_reader(reads, now)],
                    },
                    _ => Cell {
                        write: Some(now),
                        reads,
                    },
                };
            }
        }
    }

    fn is_ordered(&self, earlier: Use, now: Use) -> bool {
        match earlier.warp() == now.warp() {
            true => {
                !self.lanes_drift
                    || earlier.thread == now.thread
                    || earlier.meetings != now.meetings
            }
            false => earlier.epoch <= self.clocks[now.warp()][earlier.warp()],
        }
    }

    /// Atomics, polled flags, volatile exchanges within a warp, and stores of a value that every thread has.
    fn is_meant(&self, earlier: Use, now: Use) -> bool {
        let [first, second] = [earlier, now].map(|used| self.program.site(used.site as usize));
        let both = |test: fn(&Access) -> bool| test(first.1) && test(second.1);
        let are_stores = both(|access| access.action != Action::Load);
        both(|access| matches!(access.action, Action::Atomic(_)))
            || (both(|access| access.is_volatile || matches!(access.action, Action::Atomic(_)))
                && (self.program.polls || are_stores || earlier.warp() == now.warp()))
            || (earlier.site == now.site && first.0.is_uniform)
    }
}

impl Use {
    fn warp(self) -> usize {
        usize::from(self.thread) / WARP_SIZE
    }
}

fn other_reader([latest, other]: [Option<Use>; 2], now: Use) -> Option<Use> {
    let by = |test: fn(Use, Use) -> bool| {
        [latest, other]
            .into_iter()
            .flatten()
            .find(|&read| test(read, now))
    };
    let is_recent = |read: &Use| read.epoch >= now.epoch;
    let in_other_warp = by(|read, now| read.warp() != now.warp());
    in_other_warp
        .filter(is_recent)
        .or(by(|read, now| read.thread != now.thread))
}

fn join(clock: &mut Clock, other: &Clock) {
    clock
        .iter_mut()
        .zip(other)
        .for_each(|(own, &others)| *own = others.max(*own));
}
