//! Each generation's documented rules, as pure functions of addresses and sizes.

mod banks;
mod coalescing;
mod occupancy;

pub use banks::{Banks, Passes, most_lanes_on_a_bank};
pub use coalescing::{Coalescing, LINE_BYTES, Piece, Pieces, SECTOR_BYTES};
pub use occupancy::{Cap, Occupancy, Usage};

use crate::lanes::Mask;

/// The masks of a warp's halves or quarters that have an active lane.
fn parts(mask: Mask, count: u32) -> impl Iterator<Item = Mask> {
    let lanes = 32 / count;
    (0..count)
        .map(move |part| mask & (Mask::MAX >> (32 - lanes)) << (part * lanes))
        .filter(|&part| part != 0)
}
