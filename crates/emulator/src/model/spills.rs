//! Spills are in no PTX. Their instructions are taken to be spread over the kernel's code, half as densely in loops.

use super::Placement;
use crate::meter::{Event, L2_TICKS_PER_CYCLE, TICKS_PER_CYCLE, Tally};
use crate::profile::{Hardware, Holds};

/// The events of the spills in a block whose warps each execute `passes` times as many instructions as the code has.
pub fn events(passes: f64, placement: &Placement, hardware: &Hardware) -> Tally<f64> {
    let (mut events, l1) = (Tally::<f64>::default(), &hardware.l1);
    // There are about as many loads as stores, and each slot is stored to about twice.
    let in_code = f64::from(placement.spilled_bytes) / 4.0;
    let stores = in_code * passes.min(passes.midpoint(1.0)) * placement.warps as f64;
    let resident = f64::from(placement.spilled_bytes) / 2.0
        * (32 * placement.warps * placement.blocks_on_an_sm) as f64;
    let hit_rate = if l1.holds == Holds::Nothing {
        0.0
    } else {
        (f64::from(l1.bytes) / resident.max(1.0)).min(1.0)
    };
    let misses = stores * (1.0 - hit_rate);
    events[Event::LocalStoreRequests] = stores;
    events[Event::LocalLoadRequests] = stores;
    events[Event::LoadStoreTicks] = 2.0 * stores * hardware.shared.least_cycles * TICKS_PER_CYCLE;
    events[Event::PacketsOut] = 5.0 * stores + misses;
    events[Event::SectorsIn] = 4.0 * misses;
    events[Event::L2Sectors] = 4.0 * (stores + misses);
    if let Some(l2) = &hardware.l2 {
        events[Event::L2Ticks] =
            (stores * l2.store_cycles(4) + misses * l2.load_cycles(4)) * L2_TICKS_PER_CYCLE;
    }
    events
}
