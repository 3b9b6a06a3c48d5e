//! A table of fixed size, in which what is used often takes the place of what is not.

use std::hash::Hash;

use foldhash::HashMap;

use crate::insight::recent::digest;

/// How many outsiders can be gathering hits at once.
const WAITING: usize = 2048;
/// The most that a member's own hits add to the price of its place, so that a burst of junk
/// cannot buy places for long.
const LONGEST_LEAD: u32 = 24;
/// Every so many replacements raise the price by one. Each replacement is a new series to
/// Prometheus, so they must grow dearer as they grow frequent.
const REPLACEMENTS_A_STEP: u32 = 4;

struct Member<V> {
    value: V,
    hits: u32,
    permanent: bool,
}

/// What became of a key.
pub enum Visit<K, V> {
    Member,
    Refused,
    /// It became a member in place of this one.
    Replaced(K, V),
}

pub struct Roster<K, V> {
    members: HashMap<K, Member<V>>,
    capacity: usize,
    /// An outsider's digest and hits. Outsiders that share a place wear each other down, so a
    /// frequent one outlasts any number that come once.
    waiting: Vec<(u64, u32)>,
    replacements: u32,
    /// No member has fewer hits. It spares most outsiders the search for the coldest.
    fewest_hits: u32,
}

impl<K: Copy + Eq + Hash, V> Roster<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self {
            members: HashMap::default(),
            capacity,
            waiting: Vec::new(),
            replacements: 0,
            fewest_hits: 0,
        }
    }

    /// Adds a member that is never replaced and takes no one's place.
    pub fn reserve(&mut self, key: K, value: V) {
        self.capacity += 1;
        self.add(key, value, 0, true);
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.members.get(key).map(|member| &member.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.members.iter().map(|(key, it)| (key, &it.value))
    }

    /// Credits `key` with `hits`, and runs `update` on its value if it has or gains a place.
    #[inline]
    pub fn visit(
        &mut self,
        key: K,
        hits: u32,
        create: impl FnOnce() -> V,
        update: impl FnOnce(&mut V),
    ) -> Visit<K, V> {
        if let Some(member) = self.members.get_mut(&key) {
            member.hits = member.hits.saturating_add(hits);
            update(&mut member.value);
            return Visit::Member;
        }
        let (visit, hits) = if self.members.len() < self.capacity {
            (Visit::Member, hits)
        } else {
            let hits = self.wait(digest(key), hits);
            let Some((old_key, old)) = self.remove_coldest(hits) else {
                return Visit::Refused;
            };
            (Visit::Replaced(old_key, old), hits)
        };
        let mut value = create();
        update(&mut value);
        self.add(key, value, hits, false);
        visit
    }

    pub fn remove_where(&mut self, test: impl Fn(&K) -> bool) -> impl Iterator<Item = (K, V)> {
        let removed = self.members.extract_if(move |key, _| test(key));
        removed.map(|(key, member)| (key, member.value))
    }

    /// Halves every count, so that the past weighs less than the present.
    pub fn age(&mut self) {
        let members = self.members.values_mut().map(|member| &mut member.hits);
        let waiting = self.waiting.iter_mut().map(|(_, hits)| hits);
        let own = [&mut self.replacements, &mut self.fewest_hits];
        members.chain(waiting).chain(own).for_each(|it| *it /= 2);
    }

    fn add(&mut self, key: K, value: V, hits: u32, permanent: bool) {
        self.fewest_hits = self.fewest_hits.min(hits);
        let member = Member {
            value,
            hits,
            permanent,
        };
        self.members.insert(key, member);
    }

    /// The hits that an outsider has gathered.
    fn wait(&mut self, outsider: u64, hits: u32) -> u32 {
        self.waiting.resize(WAITING, (0, 0));
        let (holder, held) = &mut self.waiting[outsider as usize % WAITING];
        if *holder == outsider {
            *held = held.saturating_add(hits);
        } else if *held <= hits {
            (*holder, *held) = (outsider, hits);
        } else {
            *held = (*held - hits).min(LONGEST_LEAD);
            return hits;
        }
        *held
    }

    fn remove_coldest(&mut self, offer: u32) -> Option<(K, V)> {
        let surcharge = 2 + self.replacements / REPLACEMENTS_A_STEP;
        let affordable = |hits: u32| offer >= hits.min(LONGEST_LEAD) + surcharge;
        affordable(self.fewest_hits).then_some(())?;
        let members = self.members.iter().filter(|(_, member)| !member.permanent);
        let (&key, coldest) = members.min_by_key(|(_, member)| member.hits)?;
        self.fewest_hits = coldest.hits;
        affordable(coldest.hits).then_some(())?;
        self.replacements += 1;
        Some((key, self.members.remove(&key)?.value))
    }
}
