//! One MCP span's attributes: the plain ones with the record's over them, each name once.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use mcp_identity_proto::otlp::attribute::Value;

use super::printable::Printable;
use super::roles::{Role, Roles, TEXTS, Text};

/// The most attributes of unknown names that an MCP span keeps. Decoded, one takes forty times the
/// two bytes that it can take on the wire.
pub const MAX_UNKNOWN: usize = 4096;

/// An attribute that passes through, unless the scrubber objects.
pub struct Other<'a> {
    pub key: Cow<'a, [u8]>,
    pub value: Value<'a>,
    pub role: Role,
    /// The field as it was sent. The record's members have none.
    pub raw: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct RawIdentity<'a> {
    pub issuer: Option<Cow<'a, [u8]>>,
    pub subject: Option<Cow<'a, [u8]>>,
    pub tenant: Option<Cow<'a, [u8]>>,
}

/// Used again for each span of a request, so that a span allocates nothing.
pub struct Attributes<'a> {
    roles: &'a Roles,
    pub texts: [Option<Cow<'a, str>>; TEXTS.len()],
    pub identity: RawIdentity<'a>,
    pub others: Vec<Other<'a>>,
    pub dropped: u64,
    pub record: Printable<'a>,
    /// Places in `others`: by number for listed names, and by hash for the rest.
    listed: Vec<Option<u16>>,
    unknown: HashMap<u64, u16>,
}

impl<'a> Attributes<'a> {
    pub fn new(roles: &'a Roles) -> Self {
        Self {
            roles,
            texts: Default::default(),
            identity: RawIdentity::default(),
            others: Vec::new(),
            dropped: 0,
            record: Printable::default(),
            listed: Vec::new(),
            unknown: HashMap::default(),
        }
    }

    pub fn reset(&mut self) {
        self.texts.fill(None);
        self.identity = RawIdentity::default();
        self.others.clear();
        self.dropped = 0;
        self.record = Printable::default();
        self.listed.clear();
        self.listed.resize(self.roles.listed(), None);
        self.unknown.clear();
    }

    #[inline]
    pub fn text(&self, text: Text) -> Option<&str> {
        self.texts[text as usize].as_deref()
    }

    /// Adds an attribute, over any earlier one of its name.
    #[inline(always)]
    pub fn set(&mut self, key: Cow<'a, [u8]>, value: Value<'a>, raw: Option<&'a [u8]>) {
        let meaning = self.roles.meaning(&key);
        match meaning.role {
            Role::Issuer => set_identifier(&mut self.identity.issuer, value),
            Role::Subject => set_identifier(&mut self.identity.subject, value),
            Role::Tenant => set_identifier(&mut self.identity.tenant, value),
            Role::Record | Role::Computed | Role::Removed => {}
            Role::Text(text) => self.texts[text as usize] = sanitised(value, text, self.record),
            role => self.set_other(
                Other {
                    key,
                    value,
                    role,
                    raw,
                },
                meaning.number,
            ),
        }
    }

    #[inline(always)]
    fn set_other(&mut self, other: Other<'a>, number: Option<u32>) {
        let Ok(next) = u16::try_from(self.others.len()) else {
            return self.dropped += 1;
        };
        let place = match number {
            Some(number) => *self.listed[number as usize].get_or_insert(next),
            None => {
                let hash = self.unknown.hasher().hash_one(&other.key);
                if self.unknown.len() >= MAX_UNKNOWN && !self.unknown.contains_key(&hash) {
                    return self.dropped += 1;
                }
                *self.unknown.entry(hash).or_insert(next)
            }
        };
        match self.others.get_mut(usize::from(place)) {
            Some(earlier) if number.is_some() || earlier.key == other.key => *earlier = other,
            _ => self.others.push(other),
        }
    }
}

/// Identifiers are neither cut nor cleaned: that would merge users.
fn set_identifier<'a>(slot: &mut Option<Cow<'a, [u8]>>, value: Value<'a>) {
    if let Some(text) = into_text(value).filter(|text| !text.is_empty()) {
        *slot = Some(text);
    }
}

#[inline(always)]
fn sanitised<'a>(value: Value<'a>, text: Text, record: Printable<'a>) -> Option<Cow<'a, str>> {
    let (_, _, limit) = TEXTS[text as usize];
    let raw = match value {
        Value::Text(raw) => raw,
        // SDKs write these two as numbers.
        _ if matches!(text, Text::RequestId | Text::ErrorType) => into_text(value)?,
        _ => return None,
    };
    match raw {
        Cow::Borrowed(raw) => record.sanitise(raw, limit),
        Cow::Owned(raw) => record
            .sanitise(&raw, limit)
            .map(|clean| clean.into_owned().into()),
    }
}

fn into_text(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        Value::Text(text) => Some(text),
        Value::Int(number) => Some(number.to_string().into_bytes().into()),
        _ => None,
    }
}
