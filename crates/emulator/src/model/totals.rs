//! Sums the records of a call's blocks, each weighted by the number of blocks that it stands for.

use super::sm::{SmCycles, SmDemand};
use super::spills;
use crate::ir::{Collective, Kind, Op};
use crate::meter::{BlockRecord, Event, EventCounts, Probe, Time, Traffic};
use crate::placement::Placement;
use crate::profile::Hardware;
use crate::program::Program;

/// Once there are more runs than this, further blocks are averaged into the last run.
const MAX_RUNS: usize = 1 << 16;
/// A block that is busy for less than this share of the busiest block's time has no real work.
const IDLE_SHARE: f64 = 0.01;

/// Consecutive blocks that cost the same.
#[derive(Clone, Copy)]
pub struct BlockRun {
    pub blocks: f64,
    /// The cycles for which each block occupies the SM resource that it uses most.
    pub busy_cycles: f64,
    /// When each block would end if it had its SM to itself.
    pub end: Time,
}

impl BlockRun {
    /// Adds the blocks of `other`, and takes the weighted mean of the times.
    fn absorb(&mut self, other: Self) {
        self.blocks += other.blocks;
        let blocks = self.blocks;
        self.busy_cycles += (other.busy_cycles - self.busy_cycles) * other.blocks / blocks;
        self.end = self.end.zip_with(other.end, |own, others| {
            own + (others - own) * other.blocks / blocks
        });
    }
}

/// The addresses of block 0 and of its two neighbours in the grid.
#[derive(Default)]
pub struct Probes {
    pub first: Option<Probe>,
    pub next_column: Option<Probe>,
    pub next_row: Option<Probe>,
}

impl Probes {
    pub fn iter(&self) -> impl Iterator<Item = &Probe> {
        [&self.first, &self.next_column, &self.next_row]
            .into_iter()
            .flatten()
    }
}

/// A whole call's counts.
pub struct Totals<'a> {
    pub program: &'a Program,
    hardware: &'a Hardware,
    pub placement: Placement,
    /// For each operation, how often a warp executes it.
    pub executions: Vec<f64>,
    /// The machine instructions in the records themselves, without their weights.
    pub recorded_instructions: f64,
    /// The events at each access site.
    pub sites: Vec<EventCounts<f64>>,
    spills: EventCounts<f64>,
    /// The machine instructions in the kernel's code.
    code_size: f64,
    /// The traffic with each region of global memory, and last with local memory.
    pub regions: Vec<Traffic>,
    pub block_runs: Vec<BlockRun>,
    /// The busy cycles of all SMs together.
    pub sm_cycles: SmCycles,
    pub probes: Probes,
}

impl<'a> Totals<'a> {
    pub fn new(program: &'a Program, hardware: &'a Hardware, placement: Placement) -> Self {
        Self {
            program,
            hardware,
            placement,
            executions: vec![0.0; program.ops.len()],
            recorded_instructions: 0.0,
            sites: vec![EventCounts::default(); program.site_count()],
            spills: EventCounts::default(),
            code_size: program
                .ops
                .iter()
                .map(|op| hardware.cost_of(op).instructions())
                .sum(),
            regions: Vec::new(),
            block_runs: Vec::new(),
            sm_cycles: SmCycles::default(),
            probes: Probes::default(),
        }
    }

    /// Blocks must be added in the order of their indices.
    pub fn add_block(&mut self, index: u64, record: BlockRecord, weight: f64) {
        self.add_counts(&record, weight);

        let mut demand = self.demand_of(&record);
        self.recorded_instructions += demand.instructions();
        if self.placement.spilled_bytes > 0 {
            let instructions_per_warp =
                demand.instructions() / self.placement.warps_per_block as f64;
            let code_passes = instructions_per_warp / self.code_size;
            let spills = spills::events(code_passes, &self.placement, self.hardware);
            demand.add_spills(&spills);
            self.spills.add_weighted(&spills, weight);
        }
        let cycles = demand.cycles(self.hardware);
        self.sm_cycles.add_weighted(&cycles, weight);

        let run = BlockRun {
            blocks: weight,
            busy_cycles: cycles.of_busiest_resource(),
            end: record.end,
        };
        match self.block_runs.get_mut(MAX_RUNS) {
            Some(last) => last.absorb(run),
            None => self.block_runs.push(run),
        }

        let probed = self.placement.probed_blocks();
        if index == 0 {
            self.probes.first = record.probe;
        } else if probed.next_column == Some(index) {
            self.probes.next_column = record.probe;
        } else if probed.next_row == Some(index) {
            self.probes.next_row = record.probe;
        }
    }

    fn add_counts(&mut self, record: &BlockRecord, weight: f64) {
        for (total, &count) in self.executions.iter_mut().zip(&record.executions) {
            *total += weight * count as f64;
        }
        for (total, events) in self.sites.iter_mut().zip(&record.sites) {
            total.add_weighted(&events.to_floats(), weight);
        }
        self.regions
            .resize(record.regions.len(), Traffic::default());
        for (total, traffic) in self.regions.iter_mut().zip(&record.regions) {
            total.add_block(traffic, weight);
        }
    }

    fn demand_of(&self, record: &BlockRecord) -> SmDemand {
        let mut demand = SmDemand::default();
        for events in &record.sites {
            demand.events.add_weighted(&events.to_floats(), 1.0);
        }
        for (op, &executions) in self.program.ops.iter().zip(&record.executions) {
            if executions > 0 {
                demand.add_op(op, executions as f64, self.hardware);
            }
        }
        demand
    }

    /// The total of one event over all sites and spills.
    pub fn count(&self, event: Event) -> f64 {
        let at_sites: f64 = self.sites.iter().map(|events| events[event]).sum();
        self.spills[event] + at_sites
    }

    pub fn is_sample(&self) -> bool {
        self.block_runs.iter().any(|run| run.blocks != 1.0)
    }

    pub fn block_count(&self) -> f64 {
        self.block_runs.iter().map(|run| run.blocks).sum()
    }

    /// Leaves out the blocks that end almost at once, as in a grid that is larger than its work.
    pub fn blocks_with_work(&self) -> u64 {
        let runs = self.block_runs.iter();
        let busiest = runs.clone().map(|run| run.busy_cycles).fold(0.0, f64::max);
        let with_work: f64 = runs
            .filter(|run| run.busy_cycles >= IDLE_SHARE * busiest)
            .map(|run| run.blocks)
            .sum();
        with_work.round() as u64
    }

    /// The machine instructions that the call executes, counted once for each warp.
    pub fn instructions(&self) -> f64 {
        let spills = self.spills[Event::LocalLoadRequests] + self.spills[Event::LocalStoreRequests];
        spills + self.sum_over_executions(|op| self.hardware.cost_of(op).instructions())
    }

    pub fn shuffles(&self) -> f64 {
        self.sum_over_executions(|op| match op.kind {
            Kind::Collective(Collective::Shuffle { .. }) => 1.0,
            _ => 0.0,
        })
    }

    fn sum_over_executions(&self, per_execution: impl Fn(&Op) -> f64) -> f64 {
        let ops = self.program.ops.iter().zip(&self.executions);
        ops.map(|(op, executions)| executions * per_execution(op))
            .sum()
    }
}
