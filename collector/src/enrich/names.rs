//! A table of attribute names. Every attribute of every span is looked up in it, so a usual name is
//! hashed and compared as a few machine words.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

/// A name of 4 to 32 bytes. Its first and last bytes, which may overlap, cover all of it.
#[derive(Eq)]
struct Packed {
    length: usize,
    words: [u64; 4],
}

impl Packed {
    #[inline(always)]
    fn new(name: &[u8]) -> Option<Self> {
        let halves = |bytes: &[u8; 16]| {
            let both = u128::from_le_bytes(*bytes);
            [both as u64, (both >> 64) as u64]
        };
        let ([first, second], [third, last]) = match name.len() {
            16..=32 => (halves(name.first_chunk()?), halves(name.last_chunk()?)),
            8..16 => (
                [u64::from_le_bytes(*name.first_chunk()?), 0],
                [0, u64::from_le_bytes(*name.last_chunk()?)],
            ),
            4..8 => (
                [u32::from_le_bytes(*name.first_chunk()?).into(), 0],
                [0, u32::from_le_bytes(*name.last_chunk()?).into()],
            ),
            _ => return None,
        };
        Some(Self {
            length: name.len(),
            words: [first, second, third, last],
        })
    }
}

/// Word by word, in registers: the derived comparison goes through memory, and stalls.
impl PartialEq for Packed {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let ([a, b, c, d], [e, f, g, h]) = (self.words, other.words);
        self.length == other.length && a == e && d == h && b == f && c == g
    }
}

impl Hash for Packed {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // Callers can choose names that collide, but can add none to the table.
        hasher.write_u64(self.words[0]);
        hasher.write_u64(self.words[3] ^ self.length as u64);
    }
}

pub struct Names<T> {
    usual: HashMap<Packed, T>,
    others: HashMap<Box<[u8]>, T>,
}

impl<T: Copy> Names<T> {
    pub fn new<'n>(entries: impl IntoIterator<Item = (&'n str, T)>) -> Self {
        let (mut usual, mut others) = (HashMap::default(), HashMap::default());
        for (name, value) in entries {
            match Packed::new(name.as_bytes()) {
                Some(packed) => usual.insert(packed, value),
                None => others.insert(name.as_bytes().into(), value),
            };
        }
        Self { usual, others }
    }

    pub fn len(&self) -> usize {
        self.usual.len() + self.others.len()
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<T> {
        match Packed::new(name) {
            Some(packed) => self.usual.get(&packed).copied(),
            None => self.others.get(name).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_name_of_any_length_counts() {
        let all: Vec<_> = (0..40).map(|length| "a".repeat(length)).collect();
        let names = Names::new(all.iter().map(|name| (&**name, name.len())));
        for name in all {
            assert_eq!(names.get(name.as_bytes()), Some(name.len()));
            for at in 0..name.len() {
                let mut other = name.clone().into_bytes();
                other[at] = b'b';
                assert_eq!(names.get(&other), None);
            }
        }
    }
}
