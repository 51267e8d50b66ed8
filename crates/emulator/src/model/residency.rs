//! What earlier calls, and the flush before them, have left in L2.

use warpfleet_model::Cache;

use crate::meter::Span;
use crate::profile::Hardware;

/// Replacement is not quite by age, so a sweep keeps some hits up to this multiple of the cache's size.
const LAST_HITS: f64 = 1.3;

pub struct Residency {
    /// Latest first.
    held: Vec<Held>,
    /// Writing a buffer is what makes L2 cold, so the cache starts out dirty.
    flushed_bytes: f64,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub region: usize,
    pub span: Span,
    /// What the call touched, the room that this takes, and the share of it that is still there.
    pub footprint: f64,
    pub room: f64,
    pub share: f64,
    pub dirty_bytes: f64,
}

/// The share of a line's chance to be there after so many bytes have been swept.
pub fn surviving(bytes: f64, hardware: &Hardware) -> f64 {
    let near = hardware.l2.as_ref().map_or(0.0, |l2| l2.near_bytes as f64);
    let last = LAST_HITS * near.max(hardware.device.l2_bytes as f64);
    1.0 - ((bytes - near) / (last - near).max(1.0))
        .clamp(0.0, 1.0)
        .sqrt()
}

impl Residency {
    pub fn new(cache: Cache, hardware: &Hardware) -> Self {
        let l2 = hardware.l2.as_ref().filter(|_| cache == Cache::Cold);
        Self {
            held: Vec::new(),
            flushed_bytes: l2.map_or(0.0, |l2| l2.near_bytes as f64),
        }
    }

    /// How much of a footprint within `span` is there already, and how many of the region's bytes are dirty.
    pub fn share_of(&self, region: usize, span: Span, footprint: f64) -> (f64, f64) {
        let Some(held) = self.held.iter().find(|held| held.region == region) else {
            return (0.0, 0.0);
        };
        let common = held.span.common_bytes(span);
        let covered =
            (common / span.bytes()).min(held.footprint * common / held.span.bytes() / footprint);
        (held.share * covered, held.dirty_bytes)
    }

    /// For each byte that a call reads from DRAM, the bytes of the flush that have to be written back.
    pub fn displace_flush(&mut self, moved_bytes: f64, hardware: &Hardware) -> f64 {
        let displaced = -self.flushed_bytes
            * libm::expm1(-moved_bytes / (hardware.device.l2_bytes as f64).max(1.0));
        self.flushed_bytes -= displaced;
        displaced / moved_bytes.max(1.0)
    }

    pub fn update(&mut self, mut touched: Vec<Held>, hardware: &Hardware) {
        let mut since: f64 = touched.iter().map(|held| held.room).sum();
        touched
            .iter_mut()
            .for_each(|held| held.share = surviving(since, hardware));
        let earlier = self
            .held
            .iter()
            .filter(|held| touched.iter().all(|other| other.region != held.region));
        let earlier = Vec::from_iter(earlier.map(|held| {
            since += held.room;
            Held {
                share: held.share.min(surviving(since, hardware)),
                ..*held
            }
        }));
        self.held = [touched, earlier].concat();
    }
}
