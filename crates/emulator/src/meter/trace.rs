//! Records what only an explanation needs: races, the use of shared variables, the active lanes of
//! each operation, and an example of each site's addresses.

use std::collections::BTreeMap;

use super::Request;
use super::races::{Race, RaceDetector, SitePair};
use crate::ir::{Action, Memory};
use crate::lanes::{Mask, lanes_of};
use crate::profile::Hardware;
use crate::program::Program;

/// Races are looked for in only this many of the executed blocks.
const BLOCKS_CHECKED_FOR_RACES: u32 = 8;

pub struct Trace {
    pub races: BTreeMap<SitePair, Race>,
    /// The use of each of the program's shared variables, and last of dynamic shared memory.
    pub shared_variables: Vec<VariableUse>,
    /// An example for each site that was executed.
    pub examples: Vec<Option<ExampleRequest>>,
    pub ops: Vec<OpActivity>,
}

#[derive(Clone, Copy, Default)]
pub struct VariableUse {
    pub is_read: bool,
    pub is_written: bool,
}

/// A site's first request with more than one active lane, or its latest request if it had no such one.
#[derive(Clone, Copy)]
pub struct ExampleRequest {
    pub memory: Memory,
    pub address: u64,
    /// The bytes between the addresses of neighbouring lanes, if they are the same for all lanes.
    pub stride: Option<i64>,
    active_lanes: u32,
}

/// How often, and by which warps and how many lanes, one operation was executed.
#[derive(Clone, Copy, Default)]
pub struct OpActivity {
    /// This has a bit for each warp of a block that has reached the operation.
    warps: u32,
    pub executions: u64,
    /// The sum of the lanes over all executions.
    pub lanes: u64,
}

impl OpActivity {
    pub fn warp_count(self) -> u32 {
        self.warps.count_ones()
    }
}

pub struct Tracer<'a> {
    program: &'a Program,
    detector: RaceDetector<'a>,
    started_blocks: u32,
    trace: Trace,
}

impl<'a> Tracer<'a> {
    pub fn new(program: &'a Program, shared_bytes: u64, hardware: &Hardware) -> Self {
        let lanes_run_in_lockstep = hardware.device.compute_capability.major < 7;
        Self {
            program,
            detector: RaceDetector::new(program, shared_bytes, lanes_run_in_lockstep),
            started_blocks: 0,
            trace: Trace {
                races: BTreeMap::new(),
                shared_variables: vec![VariableUse::default(); program.shared_variables.len() + 1],
                examples: vec![None; program.site_count()],
                ops: vec![OpActivity::default(); program.ops.len()],
            },
        }
    }

    pub fn start_block(&mut self) {
        self.started_blocks = self.started_blocks.saturating_add(1);
        if let Some(detector) = self.race_detector() {
            detector.start_block();
        }
    }

    /// Returns the detector only while the current block is one that is checked for races.
    pub fn race_detector(&mut self) -> Option<&mut RaceDetector<'a>> {
        (self.started_blocks <= BLOCKS_CHECKED_FOR_RACES).then_some(&mut self.detector)
    }

    pub fn note_op(&mut self, pc: usize, warp: usize, mask: Mask) {
        let activity = &mut self.trace.ops[pc];
        activity.warps |= 1 << warp;
        activity.executions += 1;
        activity.lanes += u64::from(mask.count_ones());
    }

    pub fn note_access(&mut self, request: &Request) {
        let access = request.access;
        let example = &mut self.trace.examples[access.site];
        if example.is_none_or(|example| example.active_lanes == 1) {
            *example = Some(ExampleRequest {
                memory: access.memory,
                address: request.first_address(),
                stride: constant_stride(request),
                active_lanes: request.mask.count_ones(),
            });
        }
        if access.memory != Memory::Shared {
            return;
        }

        for lane in lanes_of(request.mask) {
            let variable = self.program.shared_variable_at(request.addresses[lane]);
            let usage = &mut self.trace.shared_variables[variable];
            usage.is_read |= access.action != Action::Store;
            usage.is_written |= access.action != Action::Load;
        }
        if let Some(detector) = self.race_detector() {
            detector.note_access(request);
        }
    }

    pub fn finish(self) -> Trace {
        Trace {
            races: self.detector.races,
            ..self.trace
        }
    }
}

fn constant_stride(request: &Request) -> Option<i64> {
    let addresses = request.addresses;
    let with_active_successor = request.mask & (request.mask >> 1);
    let mut strides = lanes_of(with_active_successor)
        .map(|lane| addresses[lane + 1].wrapping_sub(addresses[lane]) as i64);
    let first = strides.next()?;
    strides.all(|stride| stride == first).then_some(first)
}
