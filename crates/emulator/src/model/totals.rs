//! Sums the records of blocks, each weighted by the blocks that it stands for.

use super::sm::SmDemand;
use super::{Placement, Resource, spills};
use crate::meter::{BlockRecord, Event, Probe, Tally, Time, Traffic, machine_cost};
use crate::profile::Hardware;
use crate::program::{Collective, Kind, Op, Program};

/// Further blocks are averaged into the last run.
const MAX_RUNS: usize = 1 << 16;

/// Blocks that follow each other and cost the same.
#[derive(Clone, Copy)]
pub struct Run {
    pub count: f64,
    /// Of the SM's resource that each needs most.
    pub busy_cycles: f64,
    pub end: Time,
}

/// A whole call's counts, by instruction.
pub struct Totals<'a> {
    pub program: &'a Program,
    hardware: &'a Hardware,
    pub placement: Placement,
    /// For each operation, by how many warps.
    pub executed: Vec<f64>,
    /// Machine instructions in the records, without their weights.
    pub recorded_instructions: f64,
    pub sites: Vec<Tally<f64>>,
    pub spills: Tally<f64>,
    /// Machine instructions in the code.
    code_size: f64,
    pub regions: Vec<Traffic>,
    pub blocks: Vec<Run>,
    /// Over all SMs, in the order of `Resource::in_an_sm`.
    pub sm_cycles: [f64; Resource::IN_AN_SM],
    /// In the order of `Placement::probed_blocks`.
    pub probes: [Option<Probe>; 3],
}

impl<'a> Totals<'a> {
    pub fn new(program: &'a Program, hardware: &'a Hardware, placement: Placement) -> Self {
        Self {
            program,
            hardware,
            placement,
            executed: vec![0.0; program.ops.len()],
            sites: vec![Tally::default(); program.sites.len()],
            recorded_instructions: 0.0,
            spills: Tally::default(),
            code_size: program
                .ops
                .iter()
                .map(|op| machine_cost(op, hardware).instructions())
                .sum(),
            regions: Vec::new(),
            blocks: Vec::new(),
            sm_cycles: [0.0; _],
            probes: [None, None, None],
        }
    }

    /// Blocks must come in the order of their indices.
    pub fn add(&mut self, index: u64, record: BlockRecord, weight: f64) {
        self.executed
            .iter_mut()
            .zip(&record.executed)
            .for_each(|(total, &count)| *total += weight * count as f64);
        self.sites
            .iter_mut()
            .zip(&record.sites)
            .for_each(|(total, site)| total.add(site, weight));
        self.regions
            .resize(record.regions.len(), Traffic::default());
        self.regions
            .iter_mut()
            .zip(&record.regions)
            .for_each(|(total, region)| total.add(region, weight));

        let mut demand = self.demand_of(&record);
        self.recorded_instructions += demand.instructions();
        if self.placement.spilled_bytes > 0 {
            let passes = demand.instructions() / self.placement.warps as f64 / self.code_size;
            let spills = spills::events(passes, &self.placement, self.hardware);
            demand.add_spills(&spills);
            self.spills.add_scaled(&spills, weight);
        }
        let cycles = demand.cycles(self.hardware);
        self.sm_cycles
            .iter_mut()
            .zip(cycles)
            .for_each(|(total, cycles)| *total += weight * cycles);
        let run = Run {
            count: weight,
            busy_cycles: cycles.into_iter().fold(0.0, f64::max),
            end: record.end,
        };
        match self.blocks.get_mut(MAX_RUNS) {
            Some(last) => last.absorb(run),
            None => self.blocks.push(run),
        }
        if let Some(position) = self
            .placement
            .probed_blocks()
            .iter()
            .position(|&block| block == Some(index))
        {
            self.probes[position] = record.probe;
        }
    }

    pub fn count(&self, event: Event) -> f64 {
        self.spills[event] + self.sites.iter().map(|site| site[event]).sum::<f64>()
    }

    pub fn is_sample(&self) -> bool {
        self.blocks.iter().any(|run| run.count != 1.0)
    }

    /// Without those that end almost at once, as in a grid that is larger than its work.
    pub fn blocks_with_work(&self) -> u64 {
        let busiest = self
            .blocks
            .iter()
            .map(|run| run.busy_cycles)
            .fold(0.0, f64::max);
        self.blocks
            .iter()
            .filter(|run| run.busy_cycles >= 0.01 * busiest)
            .map(|run| run.count)
            .sum::<f64>()
            .round() as u64
    }

    /// Machine instructions, counted once for each warp.
    pub fn instructions(&self) -> f64 {
        let spills = self.spills[Event::LocalLoadRequests] + self.spills[Event::LocalStoreRequests];
        spills + self.over_ops(|op| machine_cost(op, self.hardware).instructions())
    }

    pub fn shuffles(&self) -> f64 {
        self.over_ops(|op| matches!(op.kind, Kind::Collective(Collective::Shuffle { .. })).into())
    }

    fn over_ops(&self, each: impl Fn(&Op) -> f64) -> f64 {
        self.program
            .ops
            .iter()
            .zip(&self.executed)
            .map(|(op, count)| count * each(op))
            .sum()
    }

    fn demand_of(&self, record: &BlockRecord) -> SmDemand {
        let mut demand = SmDemand::default();
        record
            .sites
            .iter()
            .for_each(|site| demand.events.add(site, 1.0));
        for (op, &count) in self
            .program
            .ops
            .iter()
            .zip(&record.executed)
            .filter(|&(_, &count)| count > 0)
        {
            demand.add(op, count as f64, self.hardware);
        }
        demand
    }
}

impl Run {
    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        let mix = |own: &mut f64, others: f64| *own += (others - *own) * other.count / self.count;
        mix(&mut self.busy_cycles, other.busy_cycles);
        mix(&mut self.end.on_chip, other.end.on_chip);
        mix(&mut self.end.if_hits, other.end.if_hits);
        mix(&mut self.end.if_misses, other.end.if_misses);
    }
}
