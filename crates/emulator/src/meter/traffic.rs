//! Sums up the traffic between a block and one region of memory.

use crate::rules::LINE_BYTES;

/// One block's traffic with one region, or a weighted sum of that over blocks. Except in `stored_bytes`, only
/// the block's first read and first write of a sector count.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub read_bytes: f64,
    /// The bytes of the whole sectors that were written.
    pub written_bytes: f64,
    /// The part of `written_bytes` that the block had not read first.
    pub unread_written_bytes: f64,
    /// The bytes that the lanes stored, including repeated stores to one address.
    pub stored_bytes: f64,
    /// The stores of consecutive elements that leave a sector or a line for another warp to complete.
    pub split_stores: f64,
    /// The loads that touch at least one line for the first time.
    pub waiting_requests: f64,
    /// The lines that those loads touch for the first time.
    pub awaited_lines: f64,
    /// The lines of which the block had touched no sector before.
    pub lines: f64,
    pub span: Span,
    /// In a sum over blocks, the number of blocks that touch the region.
    pub blocks: f64,
    /// In a sum over blocks, the sizes of those blocks' own spans together.
    pub block_span_bytes: f64,
}

impl Traffic {
    /// Adds one block's traffic to a sum over blocks.
    pub fn add_block(&mut self, block: &Self, weight: f64) {
        self.read_bytes += weight * block.read_bytes;
        self.written_bytes += weight * block.written_bytes;
        self.unread_written_bytes += weight * block.unread_written_bytes;
        self.stored_bytes += weight * block.stored_bytes;
        self.split_stores += weight * block.split_stores;
        self.waiting_requests += weight * block.waiting_requests;
        self.awaited_lines += weight * block.awaited_lines;
        self.lines += weight * block.lines;
        if !block.span.is_empty() {
            self.span = self.span.union(block.span);
            self.blocks += weight;
            self.block_span_bytes += weight * block.span.bytes();
        }
    }
}

/// The lines from the first that was touched to the last.
#[derive(Clone, Copy)]
pub struct Span {
    first: u64,
    end: u64,
}

impl Default for Span {
    fn default() -> Self {
        Self {
            first: u64::MAX,
            end: 0,
        }
    }
}

impl Span {
    pub fn add(&mut self, line: u64) {
        *self = self.union(Self {
            first: line,
            end: line + 1,
        });
    }

    pub fn bytes(self) -> f64 {
        (self.end.saturating_sub(self.first) * LINE_BYTES) as f64
    }

    pub fn intersection(self, other: Self) -> Self {
        Self {
            first: self.first.max(other.first),
            end: self.end.min(other.end),
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            end: self.end.max(other.end),
        }
    }

    fn is_empty(self) -> bool {
        self.end <= self.first
    }
}
