//! A set-associative cache of tags, with least-recently-used replacement.

const WAYS: usize = 8;
const NO_TAG: u64 = u64::MAX;

pub struct Cache<T> {
    sets: Vec<Set<T>>,
    /// Counts lookups, to order the ways by age.
    now: u64,
    /// Ways last used before this are empty, so that clearing touches nothing.
    cleared_at: u64,
}

#[derive(Clone, Copy)]
struct Set<T> {
    tags: [u64; WAYS],
    used_at: [u64; WAYS],
    values: [T; WAYS],
}

impl<T: Copy + Default> Cache<T> {
    pub fn new(entries: u64) -> Self {
        let empty = Set {
            tags: [NO_TAG; WAYS],
            used_at: [0; WAYS],
            values: [T::default(); WAYS],
        };
        Self {
            sets: vec![empty; (entries as usize / WAYS).max(1)],
            now: 0,
            cleared_at: 0,
        }
    }

    pub fn clear(&mut self) {
        self.cleared_at = self.now;
    }

    /// A tag that was absent displaces the oldest of its set and starts with the default value.
    #[inline]
    pub fn entry(&mut self, tag: u64) -> &mut T {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        let found = set.tags.iter().position(|&held| held == tag);
        let way = found.unwrap_or_else(|| {
            (0..WAYS)
                .map(|way| set.used_at[way] << 3 | way as u64)
                .fold(u64::MAX, u64::min) as usize
                % WAYS
        });
        if found.is_none() || set.used_at[way] <= self.cleared_at {
            (set.tags[way], set.values[way]) = (tag, T::default());
        }
        self.now += 1;
        set.used_at[way] = self.now;
        &mut set.values[way]
    }

    pub fn forget(&mut self, tag: u64) {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        if let Some(way) = set.tags.iter().position(|&held| held == tag) {
            set.used_at[way] = 0;
        }
    }

    /// Fibonacci hashing spreads strides evenly, as the hashes of real caches aim to.
    #[inline]
    fn set_of(&self, tag: u64) -> usize {
        (((tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * self.sets.len() as u64) >> 32) as usize
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.sets.iter_mut().flat_map(|set| &mut set.values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_tag_goes_first_and_clearing_forgets_all() {
        let mut cache = Cache::<bool>::new(8);
        let mut hit = |tag| std::mem::replace(cache.entry(tag), true);
        assert!(!(0..8).any(&mut hit));
        assert_eq!([0, 8, 0, 1].map(&mut hit), [true, false, true, false]);
        cache.clear();
        assert!(!*cache.entry(0));
    }
}
