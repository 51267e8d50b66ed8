//! The addresses of the first block and its neighbours, from which the model infers what a whole wave touches.

use std::collections::BTreeMap;

use crate::lanes::lanes_of;
use crate::rules::{Piece, Pieces};

const MAX_TOUCHES: usize = 4096;
const MAX_REQUESTS: usize = 4096;

#[derive(Default)]
pub struct Probe {
    /// The block's first touches of sectors, thinned by a hash that is the same for every block.
    touches: Vec<Touch>,
    /// One in 2 to this power is kept.
    thinning: u32,
    /// For each site and warp, its first request.
    pub requests: BTreeMap<(usize, usize), FirstRequest>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    pub line: u64,
    sector: u8,
    pub is_write: bool,
}

pub struct FirstRequest {
    /// Of its first active lane.
    pub address: u64,
    pub pieces: Vec<Piece>,
}

fn survives(line: u64, thinning: u32) -> bool {
    line.wrapping_mul(0xd6e8_feb8_6659_fd93).leading_zeros() >= thinning
}

impl Probe {
    pub fn touch(&mut self, Piece { line, sectors }: Piece, is_write: bool) {
        if !survives(line, self.thinning) {
            return;
        }
        self.touches
            .extend(lanes_of(sectors.into()).map(|sector| Touch {
                line,
                sector: sector as u8,
                is_write,
            }));
        if self.touches.len() > 2 * MAX_TOUCHES {
            self.touches = self.touches_at(self.thinning);
            if self.touches.len() > MAX_TOUCHES {
                self.thinning += 1;
                self.touches
                    .retain(|touch| survives(touch.line, self.thinning));
            }
        }
    }

    pub fn request(&mut self, site: usize, warp: usize, address: u64, pieces: &Pieces) {
        if self.requests.len() < MAX_REQUESTS {
            self.requests
                .entry((site, warp))
                .or_insert_with(|| FirstRequest {
                    address,
                    pieces: pieces.to_vec(),
                });
        }
    }

    fn touches_at(&self, thinning: u32) -> Vec<Touch> {
        let mut touches: Vec<_> = self
            .touches
            .iter()
            .copied()
            .filter(|touch| survives(touch.line, thinning))
            .collect();
        touches.sort_unstable();
        touches.dedup();
        touches
    }

    /// Each of this block's touches, and whether `other` made it too.
    pub fn shared_with(&self, other: &Self) -> impl Iterator<Item = (Touch, bool)> + use<> {
        let thinning = self.thinning.max(other.thinning);
        let others = other.touches_at(thinning);
        self.touches_at(thinning)
            .into_iter()
            .map(move |touch| (touch, others.binary_search(&touch).is_ok()))
    }
}
