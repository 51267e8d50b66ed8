//! Points out rows that are valid, but probably fall into other series than their writer meant.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use crate::collector::{Collector, Note};
use crate::{Record, axis};

const SAME_POINT: Note = Note {
    noun: "row",
    remark: "had the series and time of an earlier one; if a label tells them apart, name its column axis.NAME",
};
const OTHER_CASE: Note = Note {
    noun: "row",
    remark: "named an earlier benchmark in another letter case, which makes another series",
};

/// Labels that explain two results at one time.
const ORIGINS: [&str; 5] = ["project", "run", "uuid", "gpu_uuid", "host"];

/// Keeps only hashes, since a collision costs no more than a note.
#[derive(Default)]
pub(super) struct Lookalikes {
    hasher: RandomState,
    points: HashSet<u64>,
    first_spellings: HashMap<u64, u64>,
}

impl Lookalikes {
    pub fn check(&mut self, record: &Record, collector: &mut Collector) {
        let Record {
            benchmark,
            axes,
            target,
            method,
            time,
            commit,
            labels,
            ..
        } = record;
        let origin = ORIGINS.map(|name| labels.get(name));
        let point = (
            benchmark,
            axis::key(axes),
            target,
            method,
            time,
            commit,
            origin,
        );
        if !self.points.insert(self.hasher.hash_one(point)) {
            collector.note(SAME_POINT);
        }
        let spelling = self.hasher.hash_one(benchmark);
        if *self
            .first_spellings
            .entry(self.hasher.hash_one(benchmark.to_lowercase()))
            .or_insert(spelling)
            != spelling
        {
            collector.note(OTHER_CASE);
        }
    }
}
