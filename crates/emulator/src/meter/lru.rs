//! A set-associative cache of tags, with least-recently-used replacement.

const WAYS: usize = 8;
const NO_TAG: u64 = u64::MAX;
/// Lists the ways from 0 to 7, in the form of `Set::order`.
const FIRST_ORDER: u32 = 0x7654_3210;

const ONE_IN_EACH_BYTE: u64 = 0x0101_0101_0101_0101;

pub struct LruCache<T> {
    sets: Vec<Set>,
    /// Only this many of the sets are in use.
    set_count: usize,
    /// The values of each set's ways, one set after another.
    values: Vec<T>,
    /// How often the cache was cleared. A set that was last used before that is empty, so clearing touches no
    /// set.
    epoch: u32,
}

#[derive(Clone, Copy)]
struct Set {
    tags: [u64; WAYS],
    /// Each way has a byte of its tag's hash here, so that one subtraction searches all ways.
    fingerprints: u64,
    /// Each hexadecimal digit names a way. The lowest digit is the way that was used last.
    order: u32,
    epoch: u32,
}

impl Set {
    const fn empty(epoch: u32) -> Self {
        Self {
            tags: [NO_TAG; WAYS],
            fingerprints: 0,
            order: FIRST_ORDER,
            epoch,
        }
    }

    #[inline(always)]
    fn way_of(&self, tag: u64) -> Option<usize> {
        // A matching byte becomes zero, and so borrows. Only a byte above such a byte can borrow without
        // matching.
        let differences = self.fingerprints ^ (fingerprint(tag) * ONE_IN_EACH_BYTE);
        let mut candidates =
            differences.wrapping_sub(ONE_IN_EACH_BYTE) & !differences & (ONE_IN_EACH_BYTE << 7);
        while candidates != 0 {
            let way = candidates.trailing_zeros() as usize / 8 % WAYS;
            if self.tags[way] == tag {
                return Some(way);
            }
            candidates &= candidates - 1;
        }
        None
    }

    #[inline(always)]
    fn put(&mut self, way: usize, tag: u64) {
        self.tags[way] = tag;
        self.fingerprints =
            self.fingerprints & !(0xff << (8 * way)) | fingerprint(tag) << (8 * way);
    }

    /// The position of the lowest bit of the way's digit in `order`.
    #[inline(always)]
    fn digit_of(&self, way: usize) -> u32 {
        // The way's digit becomes zero, and is then the lowest one from which the subtraction borrows.
        let differences = self.order ^ (way as u32 * 0x1111_1111);
        let borrows = differences.wrapping_sub(0x1111_1111) & !differences & 0x8888_8888;
        borrows.trailing_zeros() & 28
    }

    #[inline(always)]
    fn make_newest(&mut self, way: usize) {
        let newer = (1 << self.digit_of(way)) - 1;
        let older = !newer << 4;
        self.order = (self.order & older) | (self.order & newer) << 4 | way as u32;
    }

    fn make_oldest(&mut self, way: usize) {
        self.make_newest(way);
        self.order = self.order.rotate_right(4);
    }

    /// Makes the oldest way the newest, and returns it.
    #[inline(always)]
    fn take_oldest(&mut self) -> usize {
        self.order = self.order.rotate_left(4);
        self.order as usize % WAYS
    }
}

/// Fibonacci hashing spreads strides evenly over the sets, as the hashes of real caches aim to.
#[inline(always)]
fn hash(tag: u64) -> u64 {
    tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// The set is picked by the hash's high bits, so this takes the low ones.
#[inline(always)]
fn fingerprint(tag: u64) -> u64 {
    hash(tag) & 0xff
}

impl<T: Copy + Default> LruCache<T> {
    pub fn new(entries: u64) -> Self {
        let mut cache = Self {
            sets: Vec::new(),
            set_count: 0,
            values: Vec::new(),
            epoch: 0,
        };
        cache.clear_and_resize(entries);
        cache
    }

    pub fn clear_and_resize(&mut self, entries: u64) {
        self.set_count = (entries as usize / WAYS).max(1);
        if self.set_count > self.sets.len() {
            self.sets.resize(self.set_count, Set::empty(self.epoch));
            self.values.resize(self.set_count * WAYS, T::default());
        }
        self.clear();
    }

    pub fn clear(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    /// The value for `tag`. An absent tag evicts the oldest tag of its set, and starts with the default
    /// value.
    #[inline(always)]
    pub fn entry(&mut self, tag: u64) -> &mut T {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        if set.epoch != self.epoch {
            *set = Set::empty(self.epoch);
        } else if let Some(way) = set.way_of(tag) {
            set.make_newest(way);
            return &mut self.values[index * WAYS + way];
        }

        let way = set.take_oldest();
        set.put(way, tag);
        let value = &mut self.values[index * WAYS + way];
        *value = T::default();
        value
    }

    #[inline(always)]
    pub fn evict(&mut self, tag: u64) {
        let index = self.set_of(tag);
        let set = &mut self.sets[index];
        if let Some(way) = set.way_of(tag) {
            set.tags[way] = NO_TAG;
            set.make_oldest(way);
        }
    }

    #[inline(always)]
    fn set_of(&self, tag: u64) -> usize {
        ((hash(tag) * self.set_count as u64) >> 32) as usize
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut()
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

        cache.evict(5);
        assert!(!hits(&mut cache, 9));
        assert!(
            hits(&mut cache, 3),
            "the evicted tag should have made the room"
        );
        assert!(!hits(&mut cache, 5));

        cache.clear();
        assert!(!hits(&mut cache, 0));
    }
}
