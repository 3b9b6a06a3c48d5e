//! A map of the latest writes, in a ring buffer.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Keeps exactly the last `capacity` writes.
///
/// For large values it takes half the memory of [`Recent`](crate::recent::Recent), which keeps up
/// to twice as many.
pub struct Ring<V> {
    entries: Vec<(u64, V)>,
    /// The place in `entries` of each key's latest write.
    places: HashTable<u32>,
    hasher: RandomState,
    /// The place of the next write, which is that of the oldest once the ring is full.
    next: u32,
    capacity: u32,
}

impl<V> Ring<V> {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: Vec::new(),
            places: HashTable::new(),
            hasher: RandomState::default(),
            next: 0,
            capacity: capacity.clamp(1, u32::MAX as usize) as u32,
        }
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        self.place(key).map(|at| &self.entries[at].1)
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.place(key).map(|at| &mut self.entries[at].1)
    }

    pub fn insert(&mut self, key: u64, value: V) {
        let place = self.next;
        self.next = (place + 1) % self.capacity;
        let hash = |key: u64| self.hasher.hash_one(key);
        match self.entries.get_mut(place as usize) {
            Some(oldest) => {
                // It has no place if its key has been written again.
                if let Ok(entry) = self.places.find_entry(hash(oldest.0), |&at| at == place) {
                    entry.remove();
                }
                *oldest = (key, value);
            }
            None => self.entries.push((key, value)),
        }
        let key_at = |at: &u32| self.entries[*at as usize].0;
        self.places
            .entry(hash(key), |at| key_at(at) == key, |at| hash(key_at(at)))
            .insert(place);
    }

    fn place(&self, key: u64) -> Option<usize> {
        let has_key = |&at: &u32| self.entries[at as usize].0 == key;
        let place = self.places.find(self.hasher.hash_one(key), has_key)?;
        Some(*place as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_the_latest_value_of_each_key_among_the_last_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for capacity in [1, 2, 7, 40] {
            let (mut ring, mut written) = (Ring::new(capacity), Vec::new());
            for value in 0..500 {
                let key = random.u64(..50);
                ring.insert(key, value);
                written.push((key, value));
                for key in 0..50 {
                    let mut last_writes = written.iter().rev().take(capacity);
                    let latest = last_writes.find(|write| write.0 == key);
                    assert_eq!(ring.get(key), latest.map(|write| &write.1));
                }
                assert!(ring.places.len() <= capacity);
            }
        }
    }
}
