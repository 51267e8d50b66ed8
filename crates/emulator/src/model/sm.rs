//! How long instructions and their events keep each part of an SM busy.

use strum::{EnumCount, VariantArray};

use super::{Resource, SmResource};
use crate::meter::{Event, TICKS_PER_CYCLE, Tally, machine_cost};
use crate::profile::Hardware;
use crate::program::{Collective, Kind, Op, Pipe};

#[derive(Default)]
pub struct SmDemand {
    pub events: Tally<f64>,
    by_pipe: [f64; Pipe::COUNT],
    /// Of the load/store unit.
    exchange_cycles: f64,
}

pub fn shuffle_cycles(op: &Op, hardware: &Hardware) -> Option<f64> {
    let Kind::Collective(Collective::Shuffle {
        has_two_register_operands,
        ..
    }) = op.kind
    else {
        return None;
    };
    let shuffle = hardware.shuffle.as_ref()?;
    Some(if has_two_register_operands {
        shuffle.two_register_cycles
    } else {
        shuffle.cycles
    })
}

impl SmDemand {
    pub fn add(&mut self, op: &Op, count: f64, hardware: &Hardware) {
        let cost = machine_cost(op, hardware);
        Pipe::VARIANTS
            .iter()
            .for_each(|&pipe| self.by_pipe[pipe as usize] += count * cost.on(pipe));
        let barrier = if matches!(op.kind, Kind::Barrier(_)) {
            hardware.shared.least_cycles
        } else {
            0.0
        };
        self.exchange_cycles += count * shuffle_cycles(op, hardware).unwrap_or(barrier);
    }

    pub fn instructions(&self) -> f64 {
        self.by_pipe.iter().sum()
    }

    pub fn add_spills(&mut self, spills: &Tally<f64>) {
        self.events.add_scaled(spills, 1.0);
        self.by_pipe[Pipe::IssueOnly as usize] +=
            spills[Event::LocalLoadRequests] + spills[Event::LocalStoreRequests];
    }

    /// In the order of `Resource::in_an_sm`.
    pub fn cycles(&self, hardware: &Hardware) -> [f64; Resource::IN_AN_SM] {
        let (events, sm) = (&self.events, &hardware.sm);
        let translation_cycles = hardware
            .translation
            .as_ref()
            .map_or(0.0, |translation| translation.miss_cycles);
        let on =
            |pipe| self.by_pipe[pipe as usize] * sm.results_per_clock.cycles_per_instruction(pipe);
        let mut cycles = [0.0; _];
        for (cycles, resource) in cycles.iter_mut().zip(Resource::in_an_sm()) {
            *cycles = match resource {
                Resource::Pipe(Pipe::Add) => 0.0,
                Resource::Pipe(Pipe::Integer) if hardware.device.compute_capability.major >= 7 => {
                    on(Pipe::Integer)
                        .max((on(Pipe::Integer) + on(Pipe::Add) + on(Pipe::Multiply)) / 2.0)
                }
                Resource::Pipe(Pipe::Integer) => on(Pipe::Integer) + on(Pipe::Add),
                Resource::Pipe(pipe) => on(pipe),
                Resource::Sm(SmResource::Issue) => {
                    let more = self.by_pipe[Pipe::Double as usize] * (sm.double_issue_slots - 1.0);
                    (self.instructions() + more) / sm.issue_per_clock
                        + events[Event::Replays] * sm.replay_cycles
                }
                Resource::Sm(SmResource::LoadStore) => {
                    events[Event::LoadStoreTicks] / TICKS_PER_CYCLE + self.exchange_cycles
                }
                Resource::Sm(SmResource::ConstantCache) => {
                    events[Event::ConstantAddresses] * sm.constant_cycles_per_address
                }
                Resource::Sm(SmResource::LinkOut) => {
                    events[Event::PacketsOut] / hardware.link.packets_out_per_clock
                }
                Resource::Sm(SmResource::LinkIn) => {
                    events[Event::SectorsIn] / hardware.link.sectors_in_per_clock
                }
                Resource::Sm(SmResource::Translation) => {
                    events[Event::TranslationMisses] * translation_cycles
                }
                _ => 0.0,
            };
        }
        cycles
    }
}
