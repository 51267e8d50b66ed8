//! What is noted only for an explanation: races, which variables are used, and which buffer each access goes to.

use super::Request;
use super::races::{Detector, Races};
use crate::lanes::{Mask, lanes_of};
use crate::program::{Action, Memory, Program};

/// Races are looked for in so many of the executed blocks.
const RACE_BLOCKS: u32 = 8;

#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub is_read: bool,
    pub is_written: bool,
}

/// One memory instruction's first request by several lanes, or else its first.
#[derive(Clone, Copy)]
pub struct Example {
    pub memory: Memory,
    pub address: u64,
    /// Between neighbouring lanes, if that is the same for all.
    pub stride: Option<i64>,
    pub lanes: u32,
}

#[derive(Default)]
pub struct Sightings {
    pub races: Races,
    /// For each of the program's shared variables, and last for dynamic shared memory.
    pub variables: Vec<Uses>,
    /// For each site.
    pub examples: Vec<Option<Example>>,
    /// For each operation, the warps of a block that have executed it.
    pub warps: Vec<u32>,
    /// For each operation, how often a warp has reached it, and with how many lanes in all.
    pub lanes: Vec<[u64; 2]>,
}

pub struct Watch<'a> {
    program: &'a Program,
    detector: Detector<'a>,
    blocks: u32,
    seen: Sightings,
}

impl<'a> Watch<'a> {
    pub fn new(program: &'a Program, shared_bytes: u64, lanes_drift: bool) -> Self {
        let seen = Sightings {
            races: Races::new(),
            variables: vec![Uses::default(); program.shared_variables.len() + 1],
            examples: vec![None; program.sites.len()],
            warps: vec![0; program.ops.len()],
            lanes: vec![[0; 2]; program.ops.len()],
        };
        Self {
            program,
            detector: Detector::new(program, shared_bytes, lanes_drift),
            blocks: 0,
            seen,
        }
    }

    pub fn start_block(&mut self) {
        self.blocks = self.blocks.saturating_add(1);
        if let Some(detector) = self.detector() {
            detector.start_block();
        }
    }

    pub fn detector(&mut self) -> Option<&mut Detector<'a>> {
        (self.blocks <= RACE_BLOCKS).then_some(&mut self.detector)
    }

    pub fn execute(&mut self, pc: usize, warp: usize, mask: Mask) {
        self.seen.warps[pc] |= 1 << warp;
        let [times, lanes] = &mut self.seen.lanes[pc];
        (*times, *lanes) = (*times + 1, *lanes + u64::from(mask.count_ones()));
    }

    pub fn access(&mut self, request: &Request) {
        let Request {
            access,
            mask,
            addresses,
            ..
        } = *request;
        let example = &mut self.seen.examples[access.site];
        if example.is_none_or(|example| example.lanes == 1) {
            let pairs = lanes_of(mask & mask >> 1)
                .map(|lane| addresses[lane + 1].wrapping_sub(addresses[lane]) as i64);
            let stride = pairs
                .map(Some)
                .reduce(|a, b| a.filter(|_| a == b))
                .flatten();
            let address = addresses[mask.trailing_zeros() as usize];
            *example = Some(Example {
                memory: access.memory,
                address,
                stride,
                lanes: mask.count_ones(),
            });
        }
        if access.memory != Memory::Shared {
            return;
        }
        for lane in lanes_of(mask) {
            let uses = &mut self.seen.variables[self.program.shared_variable_at(addresses[lane])];
            uses.is_read |= access.action != Action::Store;
            uses.is_written |= access.action != Action::Load;
        }
        if let Some(detector) = self.detector() {
            detector.access(request);
        }
    }

    pub fn finish(self) -> Sightings {
        Sightings {
            races: self.detector.races,
            ..self.seen
        }
    }
}
