//! Points out rows that are valid, but probably fall into other series than their writer meant.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use crate::Record;
use crate::note::{Note, Notes};

const SAME_POINT: Note = Note {
    noun: "row",
    remark: "had the series and time of an earlier one; if a label tells them apart, name its column axis.NAME",
};
const OTHER_CASE: Note = Note {
    noun: "row",
    remark: "named an earlier benchmark in another letter case, which makes another series",
};

/// A difference in one of these labels explains why a series has two results at one time.
const SOURCE_LABELS: [&str; 5] = ["project", "run", "uuid", "gpu_uuid", "host"];

/// Keeps only hashes, since a collision costs no more than a needless note.
#[derive(Default)]
pub(super) struct Lookalikes {
    hashing: RandomState,
    points: HashSet<u64>,
    /// The first spelling of each benchmark's name, by the name in lower case.
    first_spellings: HashMap<u64, u64>,
}

impl Lookalikes {
    pub fn check(&mut self, record: &Record, notes: &mut Notes) {
        if !self.points.insert(self.hash_point(record)) {
            notes.add(SAME_POINT);
        }

        let spelling = self.hashing.hash_one(&record.benchmark);
        let lower_case = self.hashing.hash_one(record.benchmark.to_lowercase());
        let first_spelling = *self.first_spellings.entry(lower_case).or_insert(spelling);
        if spelling != first_spelling {
            notes.add(OTHER_CASE);
        }
    }

    fn hash_point(&self, record: &Record) -> u64 {
        let mut hasher = self.hashing.build_hasher();
        record.benchmark.hash(&mut hasher);
        // `Axes::key` is not needed: the values are normalized, and every row has its axes in the
        // header's order.
        for (name, value) in &record.axes {
            name.hash(&mut hasher);
            std::mem::discriminant(value).hash(&mut hasher);
            value.hash(&mut hasher);
        }
        record.target.hash(&mut hasher);
        record.method.hash(&mut hasher);
        record.time.hash(&mut hasher);
        record.commit.hash(&mut hasher);
        for name in SOURCE_LABELS {
            record.labels.get(name).hash(&mut hasher);
        }
        hasher.finish()
    }
}
