//! Turns counts into time.
//!
//! Each resource needs a time for its share of the counts. The busiest one bounds the call, and so does the latency of
//! its blocks with as many resident as fit; a norm joins the two bounds.

mod dispatch;
mod residency;
mod reuse;
mod shares;
mod sm;
mod spills;
mod totals;
mod wave;

use std::collections::BTreeMap;

use strum::{EnumCount, VariantArray};
use warpfleet_model::Call;

pub use residency::Residency;
pub use reuse::DramTraffic;
pub use shares::Shares;
pub use sm::shuffle_cycles;
pub use totals::Totals;

use crate::meter::{Event, L2_TICKS_PER_CYCLE, Time};
use crate::profile::Hardware;
use crate::program::Pipe;
use crate::rules::Occupancy;

/// How a call's blocks lie on the device.
#[derive(Clone, Copy)]
pub struct Placement {
    pub grid: [u32; 3],
    /// Resident together on the busiest SM.
    pub blocks_on_an_sm: u64,
    /// What it runs over the whole call.
    pub blocks_for_an_sm: u64,
    /// Resident together on the device.
    pub wave: u64,
    /// For each block.
    pub warps: u64,
    pub shared_bytes: u64,
    /// For each thread.
    pub registers: u32,
    /// Of the spill stores in the code.
    pub spilled_bytes: u32,
}

impl Placement {
    pub fn of(
        call: &Call,
        occupancy: Occupancy,
        shared_bytes: u64,
        spilled_bytes: u32,
        hardware: &Hardware,
    ) -> Self {
        let sms = u64::from(hardware.device.sm_count);
        let wave = call.blocks().min(sms * u64::from(occupancy.blocks_per_sm));
        Self {
            grid: call.grid,
            blocks_on_an_sm: wave.div_ceil(sms),
            blocks_for_an_sm: call.blocks().div_ceil(sms),
            registers: occupancy.registers,
            spilled_bytes,
            wave,
            warps: call.threads_per_block().div_ceil(32),
            shared_bytes,
        }
    }

    /// The first block, and where the grid has them, its neighbours in the row and in the next row.
    pub fn probed_blocks(&self) -> [Option<u64>; 3] {
        let [x, y, z] = self.grid;
        [
            Some(0),
            (x > 1).then_some(1),
            (y > 1 || z > 1).then_some(x.into()),
        ]
    }
}

/// What each SM has for itself, beyond its pipes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub enum SmResource {
    Issue,
    /// Shared memory, L1 and shuffles.
    LoadStore,
    ConstantCache,
    LinkOut,
    LinkIn,
    Translation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Sm(SmResource),
    Pipe(Pipe),
    L2,
    DramBus,
    DramPages,
    AtomicsOnOneLine,
    BlockDispatch,
    /// Not a unit, but the time if none were ever contended.
    Latency,
    Launch,
}

impl Resource {
    pub const IN_AN_SM: usize = SmResource::COUNT + Pipe::COUNT;

    pub fn is_beyond_the_sm(self) -> bool {
        use SmResource::{LinkIn, LinkOut, Translation};
        matches!(
            self,
            Self::L2 | Self::DramBus | Self::DramPages | Self::Sm(LinkIn | LinkOut | Translation)
        )
    }

    fn in_an_sm() -> impl Iterator<Item = Self> {
        SmResource::VARIANTS
            .iter()
            .copied()
            .map(Self::Sm)
            .chain(Pipe::VARIANTS.iter().copied().map(Self::Pipe))
    }
}

/// One call's time, and where that comes from.
#[derive(Debug)]
pub struct Estimate {
    pub time_ns: f64,
    /// How long each resource is busy; for those of an SM, on the busiest SM.
    pub times_ns: Vec<(Resource, f64)>,
    pub dram: DramTraffic,
    pub sites: Vec<wave::Pattern>,
}

impl Estimate {
    /// `region_bytes` has the sizes of the regions, and last that of local memory.
    pub fn of(
        totals: &Totals,
        region_bytes: &[u64],
        residency: &mut Residency,
        launch_ns: f64,
        hardware: &Hardware,
    ) -> Self {
        let (device, launch) = (&hardware.device, &hardware.launch);
        let cycle_ns = 1000.0 / f64::from(device.clock_mhz);
        let mut sites = wave::patterns(totals, hardware);
        let dram = reuse::dram_traffic(totals, &sites, region_bytes, residency, hardware);
        wave::divide(&mut sites, &dram.moved_bytes);
        let sum = |each: fn(&wave::Pattern) -> f64| sites.iter().map(each).sum::<f64>();

        let busiest_sm = dispatch::finish_time(
            totals.blocks.iter().map(|run| (run.count, run.busy_cycles)),
            device.sm_count.into(),
        );
        let all_sms: f64 = totals
            .blocks
            .iter()
            .map(|run| run.count * run.busy_cycles)
            .sum();
        let share = busiest_sm / all_sms.max(f64::MIN_POSITIVE);
        let mut busy_ns: Vec<_> = Resource::in_an_sm()
            .zip(totals.sm_cycles.map(|cycles| cycles * share * cycle_ns))
            .collect();

        let blocks: f64 = totals.blocks.iter().map(|run| run.count).sum();
        let mut serial_cycles = BTreeMap::<_, f64>::new();
        sites
            .iter()
            .for_each(|site| *serial_cycles.entry(site.region).or_default() += site.serial_cycles);
        busy_ns.extend([
            (
                Resource::L2,
                totals.count(Event::L2Ticks) / L2_TICKS_PER_CYCLE * cycle_ns,
            ),
            (
                Resource::DramBus,
                (dram.displaced_bytes + sum(|site| site.bytes * site.bus_load))
                    / (device.peak_gb_per_s * hardware.dram.efficiency),
            ),
            (
                Resource::DramPages,
                sum(|site| site.bytes * site.page_load * site.pages_per_byte)
                    / hardware.dram.pages_per_ns,
            ),
            (
                Resource::AtomicsOnOneLine,
                serial_cycles.into_values().fold(0.0, f64::max) * cycle_ns,
            ),
            (Resource::BlockDispatch, blocks / launch.blocks_per_ns),
        ]);

        // The first block in each place starts within the cost of the launch.
        let finish_ns = |cycles: &dyn Fn(Time) -> f64, turnover_ns: f64| {
            let lives = totals
                .blocks
                .iter()
                .map(|run| (run.count, cycles(run.end) * cycle_ns + turnover_ns));
            (dispatch::finish_time(lives, totals.placement.wave) - turnover_ns).max(0.0)
        };
        let latency_ns = finish_ns(
            &|end| end.at_miss_rate(dram.miss_rate),
            launch.block_turnover_ns,
        );
        let joined = |&(resource, busy_ns): &(Resource, f64)| match resource {
            Resource::BlockDispatch => busy_ns.max(latency_ns),
            Resource::Sm(_) | Resource::Pipe(_) => norm(busy_ns, latency_ns, launch.sm_overlap),
            _ => norm(busy_ns, latency_ns, launch.memory_overlap),
        };
        let time_ns = launch_ns + busy_ns.iter().map(joined).fold(0.0, f64::max);
        busy_ns.extend([
            (Resource::Latency, latency_ns),
            (Resource::Launch, launch_ns),
        ]);
        Self {
            time_ns,
            times_ns: busy_ns,
            dram,
            sites,
        }
    }

    pub fn limit(&self) -> Resource {
        self.times_ns
            .iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(Resource::Launch, |&(resource, _)| resource)
    }
}

fn norm(a: f64, b: f64, exponent: f64) -> f64 {
    let larger = a.max(b).max(f64::MIN_POSITIVE);
    larger
        * libm::pow(
            1.0 + libm::pow(a.min(b) / larger, exponent),
            exponent.recip(),
        )
}
