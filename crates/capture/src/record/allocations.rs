//! The memory that a process has allocated, which tells pointers from other values.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::wire::MemoryKind;

#[derive(Default)]
pub struct Allocations {
    by_start: BTreeMap<u64, Allocation>,
}

#[derive(Clone)]
pub struct Allocation {
    pub range: Range<u64>,
    pub kind: MemoryKind,
}

/// An aligned 64-bit word of some data.
#[derive(Clone, Copy)]
pub struct Word {
    pub at_byte: usize,
    pub value: u64,
}

pub fn words_of(bytes: &[u8]) -> impl Iterator<Item = Word> {
    let (words, _) = bytes.as_chunks::<8>();
    words.iter().enumerate().map(|(index, &word)| Word {
        at_byte: 8 * index,
        value: u64::from_le_bytes(word),
    })
}

impl Allocations {
    pub fn add(&mut self, address: u64, bytes: u64, kind: MemoryKind) {
        let range = address..address.saturating_add(bytes);
        // The end of a context frees its memory without a call for each allocation.
        if let Some(earlier) = self
            .containing(address)
            .filter(|earlier| earlier.range.end > address)
        {
            let start = earlier.range.start;
            self.by_start.remove(&start);
        }
        self.remove(address, bytes);
        self.by_start.insert(address, Allocation { range, kind });
    }

    /// Removes the allocations that start in the range, or at `address` if the range is empty.
    pub fn remove(&mut self, address: u64, bytes: u64) {
        let last = address.saturating_add(bytes.saturating_sub(1));
        self.by_start
            .extract_if(address..=last, |_, _| true)
            .for_each(drop);
    }

    /// As in C, a pointer may point just behind its allocation.
    fn containing(&self, address: u64) -> Option<&Allocation> {
        let (_, allocation) = self.by_start.range(..=address).next_back()?;
        (address <= allocation.range.end).then_some(allocation)
    }

    /// The allocations that the aligned words of `bytes` point into, each once.
    pub fn pointed_to_by(&self, bytes: &[u8]) -> Vec<Allocation> {
        let lowest = self.by_start.keys().next().copied().unwrap_or(u64::MAX);
        let highest = self
            .by_start
            .values()
            .next_back()
            .map_or(0, |last| last.range.end);

        let mut found = BTreeMap::new();
        for word in words_of(bytes).filter(|word| (lowest..=highest).contains(&word.value)) {
            if let Some(allocation) = self.containing(word.value) {
                found.insert(allocation.range.start, allocation);
            }
        }
        found
            .into_values()
            .map(|allocation| self.with_neighbours(allocation))
            .collect()
    }

    fn with_neighbours(&self, allocation: &Allocation) -> Allocation {
        let mut whole = allocation.clone();
        if whole.kind != MemoryKind::Mapped {
            return whole;
        }
        for (_, before) in self.by_start.range(..whole.range.start).rev() {
            if before.kind != MemoryKind::Mapped || before.range.end != whole.range.start {
                break;
            }
            whole.range.start = before.range.start;
        }
        for (_, behind) in self.by_start.range(whole.range.end..) {
            if behind.kind != MemoryKind::Mapped || behind.range.start != whole.range.end {
                break;
            }
            whole.range.end = behind.range.end;
        }
        whole
    }
}
