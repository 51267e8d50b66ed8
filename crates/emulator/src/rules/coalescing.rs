//! How a warp's access to global memory becomes transactions.

use arrayvec::ArrayVec;
use serde::Deserialize;

use super::parts;
use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of};

pub const SECTOR_BYTES: u64 = 32;
pub const LINE_BYTES: u64 = 128;

/// One request to the memory system: some of a line's four sectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The address divided by the size of a line.
    pub line: u64,
    pub sectors: u8,
}

pub type Pieces = ArrayVec<Piece, WARP_SIZE>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coalescing {
    /// 1.0 and 1.1: a half-warp merges only if lane k touches word k of an aligned run.
    InOrder,
    /// 1.2 and 1.3: a transaction for each segment that a half-warp touches, halved while one half is unused.
    Segments,
    /// 2.x: cached loads take whole lines. Wide words split the warp.
    Lines,
    /// 3.x: sectors. Wide words split the warp.
    SplitSectors,
    /// From 5.0: the warp's distinct sectors.
    Sectors,
}

impl Piece {
    /// The aligned `bytes` around `address`.
    fn around(address: u64, bytes: u64) -> Self {
        let first = address % LINE_BYTES / bytes * bytes / SECTOR_BYTES;
        Self {
            line: address / LINE_BYTES,
            sectors: ((1 << (bytes / SECTOR_BYTES)) - 1) << first,
        }
    }

    pub fn sector_count(self) -> u64 {
        // A table of the sixteen counts, since a portable build has no instruction for this.
        0x4332_3221_3221_2110 >> (4 * (self.sectors & 15)) & 15
    }
}

impl Coalescing {
    /// Fills `pieces` and returns the number of transactions, as the generation's profiler counts them.
    pub fn split(
        self,
        addresses: &Row,
        mask: Mask,
        bytes: u32,
        is_cached_load: bool,
        pieces: &mut Pieces,
    ) -> u64 {
        match self {
            Self::InOrder => {
                parts(mask, 2).for_each(|half| in_order(addresses, half, bytes.into(), pieces))
            }
            Self::Segments => {
                parts(mask, 2).for_each(|half| segments(addresses, half, bytes.into(), pieces))
            }
            Self::Lines | Self::SplitSectors => {
                parts(mask, bytes.div_ceil(4)).for_each(|part| by_line(addresses, part, pieces));
            }
            Self::Sectors => by_line(addresses, mask, pieces),
        }
        match self {
            Self::InOrder | Self::Segments => pieces.len() as u64,
            Self::Lines if is_cached_load => {
                pieces.iter_mut().for_each(|piece| piece.sectors = 0b1111);
                pieces.len() as u64
            }
            _ => pieces.iter().map(|piece| piece.sector_count()).sum(),
        }
    }
}

fn by_line(addresses: &Row, mask: Mask, pieces: &mut Pieces) {
    let mut lanes = lanes_of(mask).map(|lane| Piece::around(addresses[lane], SECTOR_BYTES));
    let Some(mut run) = lanes.next() else { return };
    // A filter of the lines so far, which spares most searches.
    let (first, mut seen) = (pieces.len(), [0u64; 4]);
    let mut add = |run: Piece| {
        let hash = run.line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        let (word, bit) = (&mut seen[hash as usize / 64], 1 << (hash % 64));
        match (*word & bit != 0)
            .then(|| {
                pieces[first..]
                    .iter_mut()
                    .find(|piece| piece.line == run.line)
            })
            .flatten()
        {
            Some(piece) => piece.sectors |= run.sectors,
            None => pieces.push(run),
        }
        *word |= bit;
    };
    for piece in lanes {
        if piece.line == run.line {
            run.sectors |= piece.sectors;
        } else {
            add(std::mem::replace(&mut run, piece));
        }
    }
    add(run);
}

fn in_order(addresses: &Row, half: Mask, bytes: u64, pieces: &mut Pieces) {
    let start = |lane: usize| addresses[lane].wrapping_sub(lane as u64 % 16 * bytes);
    let run = lanes_of(half)
        .map(start)
        .next()
        .filter(|&run| bytes >= 4 && run % (16 * bytes) == 0);
    match run.filter(|&run| lanes_of(half).all(|lane| start(lane) == run)) {
        Some(run) if bytes < 16 => pieces.push(Piece::around(run, 16 * bytes)),
        Some(run) => {
            pieces.extend([run, run + LINE_BYTES].map(|address| Piece::around(address, LINE_BYTES)))
        }
        None => {
            pieces.extend(lanes_of(half).map(|lane| Piece::around(addresses[lane], SECTOR_BYTES)))
        }
    }
}

fn segments(addresses: &Row, half: Mask, bytes: u64, pieces: &mut Pieces) {
    let mut lines = Pieces::new();
    by_line(addresses, half, &mut lines);
    let segments: &[u8] = match bytes {
        1 => &[0b0001, 0b0010, 0b0100, 0b1000],
        2 => &[0b0011, 0b1100],
        _ => &[0b1111],
    };
    for Piece { line, sectors } in lines {
        for used in segments
            .iter()
            .map(|segment| segment & sectors)
            .filter(|&used| used != 0)
        {
            let spans_both_halves = used & 0b0011 != 0 && used & 0b1100 != 0;
            pieces.push(Piece {
                line,
                sectors: if spans_both_halves { 0b1111 } else { used },
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Coalescing::{InOrder, Lines, Sectors, Segments, SplitSectors};
    use super::*;

    /// The transactions and the bytes that they move.
    fn load(rule: Coalescing, bytes: u32, mask: Mask, element: impl Fn(u64) -> u64) -> (u64, u64) {
        let addresses = std::array::from_fn(|lane| 4096 + element(lane as u64) * u64::from(bytes));
        let mut pieces = Pieces::new();
        let transactions = rule.split(&addresses, mask, bytes, true, &mut pieces);
        (
            transactions,
            pieces
                .iter()
                .map(|piece| piece.sector_count() * SECTOR_BYTES)
                .sum(),
        )
    }

    fn everywhere(bytes: u32, element: impl Fn(u64) -> u64) -> [(u64, u64); 5] {
        [InOrder, Segments, Lines, SplitSectors, Sectors]
            .map(|rule| load(rule, bytes, !0, &element))
    }

    #[test]
    fn an_aligned_run_wastes_nothing() {
        assert_eq!(
            everywhere(4, |lane| lane),
            [(2, 128), (2, 128), (1, 128), (4, 128), (4, 128)]
        );
        assert_eq!(
            everywhere(8, |lane| lane),
            [(2, 256), (2, 256), (2, 256), (8, 256), (8, 256)]
        );
        assert_eq!(
            everywhere(16, |lane| lane),
            [(4, 512), (4, 512), (4, 512), (16, 512), (16, 512)]
        );
    }

    #[test]
    fn only_the_first_generation_minds_the_order_of_lanes() {
        assert_eq!(
            everywhere(4, |lane| lane ^ 1),
            [(32, 1024), (2, 128), (1, 128), (4, 128), (4, 128)]
        );
        assert_eq!(load(InOrder, 4, 0xf0f0_0001, |lane| lane), (2, 128));
    }

    #[test]
    fn a_misaligned_run_spills_over() {
        assert_eq!(
            everywhere(4, |lane| lane + 1),
            [(32, 1024), (3, 224), (2, 256), (5, 160), (5, 160)]
        );
    }

    #[test]
    fn one_address_is_read_once_for_each_part_of_the_warp() {
        assert_eq!(
            everywhere(8, |_| 3),
            [(32, 1024), (2, 64), (2, 256), (2, 64), (1, 32)]
        );
    }

    #[test]
    fn scattered_and_narrow_words() {
        assert_eq!(
            everywhere(8, |lane| lane * 7 % 32 * 64),
            [(32, 1024), (32, 1024), (32, 4096), (32, 1024), (32, 1024)]
        );
        assert_eq!(
            everywhere(1, |lane| lane * 4),
            [(32, 1024), (4, 128), (1, 128), (4, 128), (4, 128)]
        );
    }
}
