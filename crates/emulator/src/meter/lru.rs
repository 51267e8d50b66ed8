//! A set-associative cache of tags, with least-recently-used replacement.

const WAYS: usize = 8;
const NO_TAG: u64 = u64::MAX;

pub struct LruCache<T> {
    sets: Vec<Set<T>>,
    /// The number of lookups so far, which orders the ways by age.
    now: u64,
    /// A way that was last used at or before this time is empty, so clearing touches no set.
    cleared_at: u64,
}

#[derive(Clone, Copy)]
struct Set<T> {
    tags: [u64; WAYS],
    used_at: [u64; WAYS],
    values: [T; WAYS],
}

impl<T> Set<T> {
    #[inline]
    fn way_of(&self, tag: u64) -> Option<usize> {
        self.tags.iter().position(|&held| held == tag)
    }

    /// Each way's number is packed below its time, so that a plain minimum finds the way without
    /// branches.
    #[inline]
    fn oldest_way(&self) -> usize {
        let mut oldest = u64::MAX;
        for way in 0..WAYS {
            oldest = oldest.min((self.used_at[way] << WAYS.ilog2()) | way as u64);
        }
        oldest as usize % WAYS
    }
}

impl<T: Copy + Default> LruCache<T> {
    pub fn new(entries: u64) -> Self {
        let empty = Set {
            tags: [NO_TAG; WAYS],
            used_at: [0; WAYS],
            values: [T::default(); WAYS],
        };
        let set_count = (entries as usize / WAYS).max(1);
        Self {
            sets: vec![empty; set_count],
            now: 0,
            cleared_at: 0,
        }
    }

    pub fn clear(&mut self) {
        self.cleared_at = self.now;
    }

    /// The value for `tag`. An absent tag evicts the oldest tag of its set, and starts with the default
    /// value.
    #[inline]
    pub fn entry(&mut self, tag: u64) -> &mut T {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        let found = set.way_of(tag);
        let way = found.unwrap_or_else(|| set.oldest_way());
        if found.is_none() || set.used_at[way] <= self.cleared_at {
            set.tags[way] = tag;
            set.values[way] = T::default();
        }
        self.now += 1;
        set.used_at[way] = self.now;
        &mut set.values[way]
    }

    pub fn evict(&mut self, tag: u64) {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        if let Some(way) = set.way_of(tag) {
            set.used_at[way] = 0;
        }
    }

    /// Fibonacci hashing spreads strides evenly over the sets, as the hashes of real caches aim to.
    #[inline]
    fn set_of(&self, tag: u64) -> usize {
        let hash = tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.sets.len() as u64) >> 32) as usize
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.sets.iter_mut().flat_map(|set| &mut set.values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks up `tag`, and returns whether it was there.
    fn hits(cache: &mut LruCache<bool>, tag: u64) -> bool {
        std::mem::replace(cache.entry(tag), true)
    }

    #[test]
    fn the_least_recently_used_tag_goes_first_and_clearing_forgets_all() {
        let mut cache = LruCache::new(8);
        for tag in 0..8 {
            assert!(!hits(&mut cache, tag));
        }
        assert!(hits(&mut cache, 0));
        assert!(!hits(&mut cache, 8));
        assert!(hits(&mut cache, 0));
        assert!(!hits(&mut cache, 1));

        cache.clear();
        assert!(!hits(&mut cache, 0));
    }
}
