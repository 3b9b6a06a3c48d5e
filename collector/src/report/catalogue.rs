//! Gives each distinct value a number, in bounded memory.

use std::hash::Hash;
use std::ops::Index;

use foldhash::HashMap;

use crate::insight::recent::{Recent, digest};

/// Past this many values, a new one must come twice, so that junk leaves room for real names.
const OPEN_TO_ALL: usize = 20_000;
const MOST: usize = 2 * OPEN_TO_ALL;

pub type Id = u32;

pub struct Catalogue<T> {
    values: Vec<T>,
    ids: HashMap<u64, Id>,
    turned_away: Recent<()>,
    /// Whether any value has been counted under its stand-in.
    pub overflowed: bool,
}

impl<T> Default for Catalogue<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            ids: HashMap::default(),
            turned_away: Recent::new(MOST),
            overflowed: false,
        }
    }
}

impl<T: Hash> Catalogue<T> {
    /// The number of the value that `make` builds from `raw`, which happens once for most.
    /// When there is no room, the value gives way to its `stand_in`.
    pub fn id(&mut self, raw: impl Hash, make: impl FnOnce() -> T, stand_in: fn(T) -> T) -> Id {
        let raw = digest(raw);
        if let Some(&id) = self.ids.get(&raw) {
            return id;
        }
        let value = make();
        let key = key_of(&value);
        let has_room = self.ids.contains_key(&key)
            || self.values.len() < OPEN_TO_ALL
            || (self.values.len() < MOST && !self.turned_away.is_new(key));
        if !has_room {
            self.overflowed = true;
            return self.add(stand_in(value));
        }
        let id = self.add(value);
        // Many spellings can give one value, so these shortcuts need a bound of their own.
        if self.ids.len() < 4 * MOST {
            self.ids.insert(raw, id);
        }
        id
    }

    fn add(&mut self, value: T) -> Id {
        *self.ids.entry(key_of(&value)).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as Id - 1
        })
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }
}

fn key_of(value: &impl Hash) -> u64 {
    digest(("value", value))
}

impl<T> Index<Id> for Catalogue<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.values[id as usize]
    }
}
