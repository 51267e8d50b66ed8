//! Divides each resource's time among the operations that cause it.

use super::sm::SmDemand;
use super::{Estimate, Resource, Totals};
use crate::meter::{Event, Tally};
use crate::profile::Hardware;

pub struct Shares {
    /// For each resource, each operation's time.
    times_ns: Vec<(Resource, Vec<f64>)>,
    miss_rate: f64,
    /// In one warp, on average over its life.
    pub loads_in_flight: f64,
}

impl Shares {
    pub fn of(totals: &Totals, estimate: &Estimate, hardware: &Hardware) -> Self {
        let mut shares = Self {
            times_ns: Vec::new(),
            miss_rate: estimate.dram.miss_rate,
            loads_in_flight: 0.0,
        };
        let ops = &totals.program.ops;
        let in_an_sm = ops.iter().zip(&totals.executed).map(|(op, &count)| {
            let mut demand = SmDemand::default();
            demand.add(op, count, hardware);
            demand.events = op
                .access()
                .map_or(demand.events, |access| totals.sites[access.site]);
            demand.cycles(hardware)
        });
        let in_an_sm: Vec<_> = in_an_sm.collect();
        let lives = totals
            .blocks
            .iter()
            .map(|run| run.count * run.end.at_miss_rate(shares.miss_rate));
        let lives = (lives.sum::<f64>() * totals.placement.warps as f64).max(1.0);
        shares.loads_in_flight = totals
            .sites
            .iter()
            .map(|site| shares.wait_cycles(site))
            .sum::<f64>()
            / lives;

        for &(resource, time_ns) in &estimate.times_ns {
            let weight = |pc: usize| {
                if let Some(index) = Resource::in_an_sm().position(|own| own == resource) {
                    return in_an_sm[pc][index];
                }
                let Some(access) = ops[pc].access() else {
                    return 0.0;
                };
                let (events, pattern) = (&totals.sites[access.site], &estimate.sites[access.site]);
                match resource {
                    Resource::L2 => events[Event::L2Ticks],
                    Resource::DramBus => pattern.bytes * pattern.bus_load,
                    Resource::DramPages => {
                        pattern.bytes * pattern.page_load * pattern.pages_per_byte
                    }
                    Resource::AtomicsOnOneLine => pattern.serial_cycles,
                    Resource::Latency => shares.wait_cycles(events),
                    _ => 0.0,
                }
            };
            let weights: Vec<_> = (0..ops.len()).map(weight).collect();
            // What accesses leave of the latency is that of arithmetic, branches and barriers.
            let least = match Resource::in_an_sm().position(|own| own == resource) {
                // The rest is that of spills.
                Some(index) => totals.sm_cycles[index],
                None if resource == Resource::L2 => totals.count(Event::L2Ticks),
                None if resource == Resource::Latency => lives,
                None => 0.0,
            };
            let whole = weights.iter().sum::<f64>().max(least).max(1e-9);
            shares.times_ns.push((
                resource,
                weights
                    .into_iter()
                    .map(|weight| time_ns * weight / whole)
                    .collect(),
            ));
        }
        shares
    }

    pub fn time_ns(&self, resource: Resource, pc: usize) -> f64 {
        self.times_ns
            .iter()
            .find(|(own, _)| *own == resource)
            .map_or(0.0, |(_, times_ns)| times_ns[pc])
    }

    /// From the start of each request to its result, summed.
    pub fn wait_cycles(&self, events: &Tally<f64>) -> f64 {
        events[Event::WaitIfHits]
            + self.miss_rate * (events[Event::WaitIfMisses] - events[Event::WaitIfHits])
    }
}
