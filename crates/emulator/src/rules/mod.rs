//! Each generation's documented rules for memory accesses, as pure functions of the addresses.

mod banks;
mod coalescing;

pub use banks::{Banks, Passes, most_lanes_on_a_bank};
pub use coalescing::{Coalescing, LINE_BYTES, LineRequest, LineRequests, SECTOR_BYTES, WHOLE_LINE};

use crate::lanes::{Mask, WARP_SIZE};

/// Cuts a warp into `count` equal parts, such as half-warps, and yields the active lanes of each
/// part that has any.
fn warp_parts(active: Mask, count: u32) -> impl Iterator<Item = Mask> {
    let lanes_per_part = WARP_SIZE as u32 / count;
    let first_part = Mask::MAX >> (Mask::BITS - lanes_per_part);
    (0..count)
        .map(move |part| active & (first_part << (part * lanes_per_part)))
        .filter(|&lanes| lanes != 0)
}
