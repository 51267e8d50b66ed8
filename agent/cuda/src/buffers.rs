//! Device memory for one launch after another.

use warpfleet_model::Reason;

use crate::driver::{Allocation, Result, Span};

/// The driver maps memory in pages of this size, so rounding up to it hides no access that would otherwise fault.
const PAGE_BYTES: usize = 2 << 20;

/// An allocation is used again only at its own size. Cutting buffers from one large block would be faster still, but an
/// access far out of bounds would then go unnoticed.
#[derive(Default)]
pub struct Pool {
    in_use: Vec<Allocation>,
    spare: Vec<Allocation>,
}

impl Pool {
    /// Ends the last launch's use of its memory.
    pub fn recycle(&mut self) {
        self.spare = std::mem::take(&mut self.in_use);
    }

    /// Valid until the next `recycle`.
    pub fn take(&mut self, bytes: u64, purpose: &str) -> Result<Span> {
        let rounded = (bytes as usize).next_multiple_of(PAGE_BYTES);
        let allocation = match self
            .spare
            .iter()
            .position(|spare| spare.span().bytes == rounded)
        {
            Some(index) => Ok(self.spare.remove(index)),
            None => Allocation::new(rounded).or_else(|_| {
                self.spare.clear();
                Allocation::new(rounded)
            }),
        };
        let allocation = allocation.map_err(|reason| {
            Reason::new(
                reason.code,
                format!(
                    "cannot allocate {} MiB for {purpose}: {reason}",
                    rounded >> 20
                ),
            )
        })?;
        let span = allocation.span().part(0, bytes as usize);
        self.in_use.push(allocation);
        Ok(span)
    }
}
