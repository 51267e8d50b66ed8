//! How many passes a warp's access to shared memory takes.

use serde::Deserialize;

use super::parts;
use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of};

/// Named after the first generation with each rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Banks {
    /// 16 banks, judged by half-warp, with one broadcast word in each pass.
    Tesla,
    /// 32 banks; 8-byte words go by half-warp, and 16-byte words by quarter with a pass more for each half.
    Fermi,
    /// 32 banks of 8 bytes.
    Kepler,
    /// 32 banks; wide words go by half-warp or quarter.
    Maxwell,
    /// As Maxwell, but wide words take half the passes where neighbouring lanes share addresses.
    Volta,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passes {
    pub total: u32,
    /// How many of them the same lanes would not need with other addresses.
    pub conflicts: u32,
}

impl Banks {
    pub fn passes(self, addresses: &Row, mask: Mask, bytes: u32, is_store: bool) -> Passes {
        let words = bytes.div_ceil(4);
        let phases = match self {
            Self::Tesla => 2,
            Self::Kepler => words.div_ceil(2),
            Self::Volta if words > 1 && neighbours_share(addresses, mask) => words / 2,
            _ => words,
        };
        let (mut total, mut least) = (0, 0);
        for lanes in parts(mask, phases) {
            // A wide word's other parts lie in the next banks, and conflict just as its first part does.
            least += if self == Self::Tesla { words } else { 1 };
            total += match self {
                Self::Tesla => words * broadcast_passes(addresses, lanes, is_store),
                // Words i and i + 32 of a 64-word row travel together.
                Self::Kepler if words == 1 => most_rows_in_a_bank(addresses, lanes, 2, 8),
                Self::Kepler => most_rows_in_a_bank(addresses, lanes, 3, 8),
                _ => most_rows_in_a_bank(addresses, lanes, 2, 7),
            };
        }
        if self == Self::Fermi && words == 4 {
            total += parts(mask, 2).count() as u32;
        }
        Passes {
            total,
            conflicts: total - least,
        }
    }
}

fn neighbours_share(addresses: &Row, mask: Mask) -> bool {
    let shares =
        |lane: usize, other: usize| mask >> other & 1 == 0 || addresses[lane] == addresses[other];
    [1, 2]
        .into_iter()
        .any(|distance| lanes_of(mask).all(|lane| shares(lane, lane ^ distance)))
}

/// The shifts turn an address into its bank and into its row.
#[inline]
fn most_rows_in_a_bank(addresses: &Row, mask: Mask, bank_shift: u32, row_shift: u32) -> u32 {
    let place = |lane: usize| {
        (
            (addresses[lane] >> bank_shift) as usize % 32,
            (addresses[lane] >> row_shift) as u32,
        )
    };
    // Most accesses are free of conflicts: then whichever lane claims a bank last, the others want the same row.
    let mut claimed = [0; 32];
    lanes_of(mask)
        .map(place)
        .for_each(|(bank, row)| claimed[bank] = row);
    if lanes_of(mask)
        .map(place)
        .all(|(bank, row)| claimed[bank] == row)
    {
        return 1;
    }
    let (mut counted, mut highest, mut rows) = ([0 as Mask; 32], [0; 32], [0u8; 32]);
    for lane in lanes_of(mask) {
        let (bank, row) = place(lane);
        if row > highest[bank] || !lanes_of(counted[bank]).any(|other| place(other).1 == row) {
            counted[bank] |= 1 << lane;
            highest[bank] = highest[bank].max(row);
            rows[bank] += 1;
        }
    }
    rows.into_iter().max().map_or(0, u32::from)
}

/// Each pass serves every lane that wants the first waiting word, and one lane on each other bank.
fn broadcast_passes(addresses: &Row, mut waiting: Mask, is_store: bool) -> u32 {
    if lanes_of(waiting)
        .fold(0u32, |banks, lane| banks | 1 << (addresses[lane] / 4 % 16))
        .count_ones()
        == waiting.count_ones()
    {
        return 1;
    }
    if is_store {
        // Of the lanes that store to one address, only one does.
        let repeats = |&lane: &usize| {
            lanes_of(waiting & ((1 << lane) - 1)).any(|other| addresses[other] == addresses[lane])
        };
        let repeated = lanes_of(waiting)
            .filter(repeats)
            .fold(0, |mask, lane| mask | 1 << lane);
        return most_lanes_on_a_bank(addresses, waiting & !repeated, 16);
    }
    let mut passes = 0;
    while let Some(first) = lanes_of(waiting).next() {
        let mut busy_banks = 0u32;
        for lane in lanes_of(waiting) {
            let bank = 1 << (addresses[lane] / 4 % 16);
            if addresses[lane] / 4 == addresses[first] / 4 || busy_banks & bank == 0 {
                waiting &= !(1 << lane);
                busy_banks |= bank;
            }
        }
        passes += 1;
    }
    passes
}

/// The passes of an access without broadcast, such as an atomic. `banks` is 16 or 32.
pub fn most_lanes_on_a_bank(addresses: &Row, mask: Mask, banks: usize) -> u32 {
    let mut lanes = [0; WARP_SIZE];
    lanes_of(mask).for_each(|lane| lanes[(addresses[lane] / 4) as usize & (banks - 1)] += 1);
    lanes.into_iter().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::Banks::{Fermi, Kepler, Maxwell, Tesla, Volta};
    use super::*;

    fn load(banks: Banks, bytes: u32, element: impl Fn(u64) -> u64) -> u32 {
        banks
            .passes(
                &std::array::from_fn(|lane| element(lane as u64) * u64::from(bytes)),
                !0,
                bytes,
                false,
            )
            .total
    }

    #[test]
    fn a_stride_takes_its_common_divisor_with_the_banks() {
        let by_stride = |banks| {
            [0, 1, 2, 3, 8, 16, 32, 33, 64].map(|stride| load(banks, 4, |lane| lane * stride))
        };
        assert_eq!(by_stride(Tesla), [2, 2, 4, 2, 16, 32, 32, 2, 32]);
        assert_eq!(by_stride(Kepler), [1, 1, 1, 1, 4, 8, 16, 1, 32]);
        for banks in [Fermi, Maxwell, Volta] {
            assert_eq!(by_stride(banks), [1, 1, 2, 1, 8, 16, 32, 1, 32]);
        }
    }

    #[test]
    fn tesla_broadcasts_one_word_in_a_pass() {
        assert_eq!(
            [
                load(Tesla, 4, |lane| lane / 4),
                load(Fermi, 4, |lane| lane / 4)
            ],
            [8, 1]
        );
        assert_eq!(
            [load(Tesla, 1, |lane| lane), load(Fermi, 1, |lane| lane)],
            [8, 1]
        );
        assert_eq!(
            Tesla.passes(&[64; 32], !0, 4, true),
            Passes {
                total: 2,
                conflicts: 0
            }
        );
    }

    #[test]
    fn wide_words_go_in_phases() {
        let contiguous = |bytes| {
            [Tesla, Fermi, Kepler, Maxwell, Volta].map(|banks| load(banks, bytes, |lane| lane))
        };
        assert_eq!(contiguous(8), [8, 2, 1, 2, 2]);
        assert_eq!(contiguous(16), [32, 6, 2, 4, 4]);
        assert_eq!(
            [
                load(Maxwell, 16, |lane| lane / 2),
                load(Volta, 16, |lane| lane / 2)
            ],
            [4, 2]
        );
        assert_eq!(
            [16, 32].map(|stride| load(Maxwell, 8, |lane| lane * stride)),
            [32, 32]
        );
    }

    #[test]
    fn idle_lanes_cause_no_conflict() {
        let same_bank = std::array::from_fn(|lane| 128 * (31 - lane as u64));
        assert_eq!(
            Volta.passes(&same_bank, 0b1011, 4, false),
            Passes {
                total: 3,
                conflicts: 2
            }
        );
    }
}
