//! One span's attributes: the plain ones with the record's over them, each name once.
//!
//! All that is here is a slice, of the request or of the span's arena. Values that own memory
//! would be moved through the stack, which costs more than reading them does.

use std::borrow::Cow;
use std::hash::BuildHasher;

use bumpalo::Bump;
use bumpalo::collections::Vec;
use foldhash::HashMap;
use mcp_identity_proto::otlp::attribute::{Pair, Value};
use mcp_identity_proto::otlp::record;

use super::cleaner::Cleaner;
use super::roles::{Role, Roles, TEXTS, Text};

/// The most attributes of unknown names that an MCP span keeps. Decoded, one takes thirty times the
/// two bytes that it can take on the wire.
pub const MAX_UNKNOWN: usize = 4096;
const USUAL_COUNT: usize = 32;
const NOWHERE: u32 = u32::MAX;

/// An attribute that passes through, unless the scrubber objects.
#[derive(Clone, Copy)]
pub struct Other<'a> {
    pub pair: Pair<'a>,
    pub role: Role,
    /// The field as it was sent. Empty for the record's members.
    pub raw: &'a [u8],
}

/// Neither cut nor cleaned, since that would merge users.
#[derive(Default)]
pub struct RawIdentity<'a> {
    pub issuer: Option<&'a [u8]>,
    pub subject: Option<&'a [u8]>,
    pub tenant: Option<&'a [u8]>,
}

/// Memory that each span of a request uses in turn, so that a span allocates next to nothing.
#[derive(Default)]
pub struct Scratch {
    arena: Bump,
    /// Places in `others` by the hash of an unknown name.
    unknown: HashMap<u64, u32>,
    encoded: std::vec::Vec<u8>,
}

pub struct Attributes<'a> {
    roles: &'a Roles,
    pub cleaner: Cleaner<'a>,
    pub texts: [Option<&'a str>; TEXTS.len()],
    pub identity: RawIdentity<'a>,
    pub others: Vec<'a, Other<'a>>,
    pub dropped: u64,
    /// Places in `others` by the number of a listed name.
    listed: &'a mut [u32],
    unknown: &'a mut HashMap<u64, u32>,
    encoded: &'a mut std::vec::Vec<u8>,
}

impl<'a> Attributes<'a> {
    #[inline(always)]
    pub fn new(roles: &'a Roles, scratch: &'a mut Scratch) -> Self {
        let Scratch {
            arena,
            unknown,
            encoded,
        } = scratch;
        arena.reset();
        unknown.clear();
        Self {
            roles,
            cleaner: Cleaner::new(arena),
            texts: [None; TEXTS.len()],
            identity: RawIdentity::default(),
            others: Vec::with_capacity_in(USUAL_COUNT, arena),
            dropped: 0,
            listed: arena.alloc_slice_fill_copy(roles.listed(), NOWHERE),
            unknown,
            encoded,
        }
    }

    #[inline(always)]
    pub fn text(&self, text: Text) -> Option<&'a str> {
        self.texts[text as usize]
    }

    /// Adds an attribute, over any earlier one of its name.
    #[inline(always)]
    pub fn set(&mut self, pair: Pair<'a>, raw: &'a [u8]) {
        let meaning = self.roles.meaning(pair.key);
        let identifier = || self.text_or_number(pair).filter(|text| !text.is_empty());
        match meaning.role {
            Role::Issuer => self.identity.issuer = identifier().or(self.identity.issuer),
            Role::Subject => self.identity.subject = identifier().or(self.identity.subject),
            Role::Tenant => self.identity.tenant = identifier().or(self.identity.tenant),
            Role::Record | Role::Computed | Role::Removed => {}
            Role::Text(text) => {
                let raw = match text {
                    // SDKs write these two as numbers.
                    Text::RequestId | Text::ErrorType => self.text_or_number(pair),
                    _ => pair.text(),
                };
                let (_, _, limit) = TEXTS[text as usize];
                self.texts[text as usize] = raw.and_then(|raw| self.cleaner.sanitise(raw, limit));
            }
            role => {
                let next = self.others.len() as u32;
                let place = match meaning.number {
                    Some(number) => &mut self.listed[number as usize],
                    None => return self.set_unknown(Other { pair, role, raw }),
                };
                match self.others.get_mut(*place as usize) {
                    Some(earlier) => *earlier = Other { pair, role, raw },
                    None => {
                        *place = next;
                        self.others.push(Other { pair, role, raw });
                    }
                }
            }
        }
    }

    fn set_unknown(&mut self, other: Other<'a>) {
        let hash = self.unknown.hasher().hash_one(other.pair.key);
        let earlier = self.unknown.get(&hash).map(|&place| place as usize);
        match earlier.filter(|&place| self.others[place].pair.key == other.pair.key) {
            Some(place) => self.others[place] = other,
            None if self.unknown.len() >= MAX_UNKNOWN => self.dropped += 1,
            None => {
                self.unknown.insert(hash, self.others.len() as u32);
                self.others.push(other);
            }
        }
    }

    #[inline(always)]
    fn text_or_number(&self, pair: Pair<'a>) -> Option<&'a [u8]> {
        pair.text()
            .or_else(|| Some(self.cleaner.keep(pair.integer()?.to_string().as_bytes())))
    }
}

impl<'a> record::Visitor<'a> for Attributes<'a> {
    #[inline(always)]
    fn plain_text(&mut self, key: &'a [u8], text: &'a [u8]) {
        self.set(Pair::of_text(key, text), &[]);
    }

    fn member(&mut self, key: Cow<'a, [u8]>, value: Value<'a>) {
        let key = match key {
            Cow::Borrowed(key) => key,
            Cow::Owned(key) => self.cleaner.keep(&key),
        };
        self.encoded.clear();
        value.write(self.encoded);
        self.set(Pair::new(key, self.cleaner.keep(self.encoded)), &[]);
    }
}
