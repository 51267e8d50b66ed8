//! Turns a warp's access to global memory into transactions.

use arrayvec::ArrayVec;
use serde::Deserialize;

use super::warp_parts;
use crate::address_space::region_at;
use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of};

pub const SECTOR_BYTES: u64 = 32;
pub const LINE_BYTES: u64 = 128;

/// The mask of all four sectors of a line.
pub const WHOLE_LINE: u8 = 0b1111;
const LOWER_HALF: u8 = 0b0011;
const UPPER_HALF: u8 = 0b1100;

/// One request to the memory system, for some of a cache line's four sectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRequest {
    /// The address divided by the size of a line.
    pub line: u64,
    /// A mask with one bit for each sector.
    pub sectors: u8,
}

pub type LineRequests = ArrayVec<LineRequest, WARP_SIZE>;

impl LineRequest {
    /// Requests the aligned run of `bytes` bytes that contains `address`.
    fn around(address: u64, bytes: u64) -> Self {
        let start_in_line = address % LINE_BYTES / bytes * bytes;
        let sector_count = bytes / SECTOR_BYTES;
        Self {
            line: address / LINE_BYTES,
            sectors: ((1 << sector_count) - 1) << (start_in_line / SECTOR_BYTES),
        }
    }

    pub fn sector_count(self) -> u64 {
        // A portable build has no instruction that counts bits, so the count for each of the
        // sixteen masks is kept in one hexadecimal digit.
        const COUNTS: u64 = 0x4332_3221_3221_2110;
        (COUNTS >> (4 * (self.sectors & WHOLE_LINE))) & 0xf
    }

    pub fn bytes(self) -> u64 {
        self.sector_count() * SECTOR_BYTES
    }

    #[inline]
    pub fn region(self) -> usize {
        region_at(self.line * LINE_BYTES)
    }

    /// The same request without the sectors in `present`.
    #[inline]
    pub fn without(self, present: u8) -> Self {
        Self {
            line: self.line,
            sectors: self.sectors & !present,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coalescing {
    /// On compute capability 1.0 and 1.1, a half-warp coalesces only if lane k touches word k of an
    /// aligned run.
    InOrder,
    /// On 1.2 and 1.3, a half-warp takes a transaction for each segment that it touches. A segment
    /// is halved for as long as one half is unused.
    Segments,
    /// On 2.x, cached loads take whole lines, and wide accesses split the warp.
    Lines,
    /// On 3.x, accesses take sectors, and wide accesses split the warp.
    SplitSectors,
    /// From 5.0 on, an access takes the distinct sectors of the whole warp.
    Sectors,
}

impl Coalescing {
    /// Fills `requests`, and returns the number of transactions as the generation's profiler counts
    /// them.
    pub fn coalesce(
        self,
        addresses: &Row,
        mask: Mask,
        bytes: u32,
        is_cached_load: bool,
        requests: &mut LineRequests,
    ) -> u64 {
        match self {
            Self::InOrder => {
                for half_warp in warp_parts(mask, 2) {
                    coalesce_in_order(addresses, half_warp, bytes.into(), requests);
                }
            }
            Self::Segments => {
                for half_warp in warp_parts(mask, 2) {
                    coalesce_by_segment(addresses, half_warp, bytes.into(), requests);
                }
            }
            Self::Lines | Self::SplitSectors => {
                for part in warp_parts(mask, bytes.div_ceil(4)) {
                    coalesce_by_line(addresses, part, requests);
                }
            }
            Self::Sectors => coalesce_by_line(addresses, mask, requests),
        }

        match self {
            Self::InOrder | Self::Segments => requests.len() as u64,
            Self::Lines if is_cached_load => {
                for request in requests.iter_mut() {
                    request.sectors = WHOLE_LINE;
                }
                requests.len() as u64
            }
            _ => requests.iter().map(|request| request.sector_count()).sum(),
        }
    }
}

/// Appends one request for each line that the lanes touch.
fn coalesce_by_line(addresses: &Row, mask: Mask, requests: &mut LineRequests) {
    let mut sectors = lanes_of(mask).map(|lane| LineRequest::around(addresses[lane], SECTOR_BYTES));
    // Neighbouring lanes mostly share a line, so each run of such lanes is merged first.
    let Some(mut run) = sectors.next() else {
        return;
    };
    let mut merger = LineMerger {
        first: requests.len(),
        seen: [0; 4],
    };
    for sector in sectors {
        if sector.line == run.line {
            run.sectors |= sector.sectors;
        } else {
            merger.add(run, requests);
            run = sector;
        }
    }
    merger.add(run, requests);
}

/// Adds requests to a list, and merges those that go to the same line.
struct LineMerger {
    /// The requests before this index belong to another part of the warp, so nothing is merged into them.
    first: usize,
    /// A Bloom filter of the lines that were added, which spares most searches.
    seen: [u64; 4],
}

impl LineMerger {
    #[inline]
    fn add(&mut self, new: LineRequest, requests: &mut LineRequests) {
        let hash = new.line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        let word = &mut self.seen[hash as usize / 64];
        let bit = 1 << (hash % 64);
        let may_be_listed = *word & bit != 0;
        *word |= bit;

        if may_be_listed
            && let Some(listed) = requests[self.first..]
                .iter_mut()
                .find(|listed| listed.line == new.line)
        {
            listed.sectors |= new.sectors;
        } else {
            requests.push(new);
        }
    }
}

fn coalesce_in_order(addresses: &Row, half_warp: Mask, bytes: u64, requests: &mut LineRequests) {
    match aligned_run_start(addresses, half_warp, bytes) {
        Some(start) if bytes < 16 => requests.push(LineRequest::around(start, 16 * bytes)),
        Some(start) => {
            requests.push(LineRequest::around(start, LINE_BYTES));
            requests.push(LineRequest::around(start + LINE_BYTES, LINE_BYTES));
        }
        None => {
            for lane in lanes_of(half_warp) {
                requests.push(LineRequest::around(addresses[lane], SECTOR_BYTES));
            }
        }
    }
}

/// The start of the aligned run in which lane k of the half-warp touches word k, if there is one.
fn aligned_run_start(addresses: &Row, half_warp: Mask, bytes: u64) -> Option<u64> {
    let mut starts =
        lanes_of(half_warp).map(|lane| addresses[lane].wrapping_sub(lane as u64 % 16 * bytes));
    let start = starts.next()?;
    let is_aligned = bytes >= 4 && start % (16 * bytes) == 0;
    (is_aligned && starts.all(|other| other == start)).then_some(start)
}

fn coalesce_by_segment(addresses: &Row, half_warp: Mask, bytes: u64, requests: &mut LineRequests) {
    let mut lines = LineRequests::new();
    coalesce_by_line(addresses, half_warp, &mut lines);

    let segments: &[u8] = match bytes {
        1 => &[0b0001, 0b0010, 0b0100, 0b1000],
        2 => &[LOWER_HALF, UPPER_HALF],
        _ => &[WHOLE_LINE],
    };
    for LineRequest { line, sectors } in lines {
        for segment in segments {
            let used = segment & sectors;
            if used == 0 {
                continue;
            }
            let spans_both_halves = used & LOWER_HALF != 0 && used & UPPER_HALF != 0;
            let sectors = if spans_both_halves { WHOLE_LINE } else { used };
            requests.push(LineRequest { line, sectors });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Coalescing::{InOrder, Lines, Sectors, Segments, SplitSectors};
    use super::*;

    const RULES: [Coalescing; 5] = [InOrder, Segments, Lines, SplitSectors, Sectors];

    struct Load {
        transactions: u64,
        moved_bytes: u64,
    }

    /// Coalesces a cached load in which each lane reads the element at `index_of(lane)`.
    fn load(rule: Coalescing, bytes: u32, mask: Mask, index_of: fn(u64) -> u64) -> Load {
        let addresses = std::array::from_fn(|lane| 4096 + index_of(lane as u64) * u64::from(bytes));
        let mut requests = LineRequests::new();
        let transactions = rule.coalesce(&addresses, mask, bytes, true, &mut requests);
        Load {
            transactions,
            moved_bytes: requests.iter().map(|request| request.bytes()).sum(),
        }
    }

    /// Checks a whole warp's load under each of the `RULES`.
    #[track_caller]
    fn check(bytes: u32, index_of: fn(u64) -> u64, transactions: [u64; 5], moved_bytes: [u64; 5]) {
        let loads = RULES.map(|rule| load(rule, bytes, Mask::MAX, index_of));
        assert_eq!(loads.each_ref().map(|load| load.transactions), transactions);
        assert_eq!(loads.each_ref().map(|load| load.moved_bytes), moved_bytes);
    }

    #[test]
    fn an_aligned_run_wastes_nothing() {
        check(4, |lane| lane, [2, 2, 1, 4, 4], [128; 5]);
        check(8, |lane| lane, [2, 2, 2, 8, 8], [256; 5]);
        check(16, |lane| lane, [4, 4, 4, 16, 16], [512; 5]);
    }

    #[test]
    fn only_the_first_generation_minds_the_order_of_lanes() {
        check(
            4,
            |lane| lane ^ 1,
            [32, 2, 1, 4, 4],
            [1024, 128, 128, 128, 128],
        );

        let with_idle_lanes = load(InOrder, 4, 0xf0f0_0001, |lane| lane);
        assert_eq!(with_idle_lanes.transactions, 2);
        assert_eq!(with_idle_lanes.moved_bytes, 128);
    }

    #[test]
    fn a_misaligned_run_spills_over() {
        check(
            4,
            |lane| lane + 1,
            [32, 3, 2, 5, 5],
            [1024, 224, 256, 160, 160],
        );
    }

    #[test]
    fn one_address_is_read_once_for_each_part_of_the_warp() {
        check(8, |_| 3, [32, 2, 2, 2, 1], [1024, 64, 256, 64, 32]);
    }

    #[test]
    fn scattered_and_narrow_words() {
        check(
            8,
            |lane| lane * 7 % 32 * 64,
            [32; 5],
            [1024, 1024, 4096, 1024, 1024],
        );
        check(
            1,
            |lane| lane * 4,
            [32, 4, 1, 4, 4],
            [1024, 128, 128, 128, 128],
        );
    }
}
