//! Removes what must not leave, and keeps the bytes of everything else.

use std::borrow::Cow;

use mcp_identity_proto::otlp::attribute::{self, Pair, Value};
use mcp_identity_proto::otlp::wire::{self, Field, Value as Wire};
use mcp_identity_proto::sanitise::{self, LONG};

use super::field;
use super::origin::PREFIX;
use super::query::{self, Cut};
use super::roles::{Role, Roles};
use super::vocabulary::QUERIES;
use crate::config::Privacy;

/// A shorter identifier, such as `1`, equals unrelated values by chance.
const MIN_TELLING_LENGTH: usize = 4;
/// The most values that a header keeps if one of them has to change.
const MAX_HEADER_VALUES: usize = 16;

/// Where a message has attributes, and where it has text that may hold a URL. Zero is no field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    attribute: u32,
    text: u32,
}

impl Shape {
    pub const RESOURCE: Self = Self::new(field::RESOURCE_ATTRIBUTE, 0);
    pub const SCOPE: Self = Self::new(field::SCOPE_ATTRIBUTE, 0);
    pub const SPAN: Self = Self::new(field::ATTRIBUTE, field::NAME);

    const fn new(attribute: u32, text: u32) -> Self {
        Self { attribute, text }
    }

    /// The shape of the message in field `number`, if that has anything to scrub.
    #[inline(always)]
    pub fn inner(self, number: u32) -> Option<Self> {
        match number {
            _ if self != Self::SPAN => None,
            field::EVENT => Some(Self::new(field::EVENT_ATTRIBUTE, field::EVENT_NAME)),
            field::LINK => Some(Self::new(field::LINK_ATTRIBUTE, 0)),
            field::STATUS => Some(Self::new(0, field::STATUS_MESSAGE)),
            _ => None,
        }
    }
}

/// What becomes of one attribute.
pub enum Fate<'v> {
    Kept,
    Removed,
    /// Boxed to keep the usual answers in a register.
    Replaced(Box<Value<'v>>),
}

#[derive(Clone, Copy)]
pub struct Scrubber<'s> {
    roles: &'s Roles,
    /// Set for an MCP span, which loses more than others.
    privacy: Option<&'s Privacy>,
    /// The span's raw subject and tenant, which other attributes may repeat.
    identifiers: [Option<&'s [u8]>; 2],
}

impl<'s> Scrubber<'s> {
    /// For resources, scopes and spans that are not MCP.
    pub fn lenient(roles: &'s Roles) -> Self {
        Self {
            roles,
            privacy: None,
            identifiers: [None; 2],
        }
    }

    pub fn strict(
        roles: &'s Roles,
        privacy: &'s Privacy,
        identifiers: [Option<&'s [u8]>; 2],
    ) -> Self {
        Self {
            roles,
            privacy: Some(privacy),
            identifiers,
        }
    }

    /// Appends `field`, a message of this shape.
    #[inline]
    pub fn put_message(&self, shape: Shape, field: Field<'_>, message: &[u8], out: &mut Vec<u8>) {
        if self.is_clean(shape, message) {
            return out.extend_from_slice(field.raw);
        }
        wire::put_nested(out, field.number, |out| {
            wire::fields(message).for_each(|field| self.put_field(shape, field, out));
        });
    }

    /// Appends one field of a message of this shape.
    pub fn put_field(&self, shape: Shape, field: Field<'_>, out: &mut Vec<u8>) {
        match (field.value, shape.inner(field.number)) {
            (Wire::Bytes(bytes), _) if field.number == shape.attribute => {
                let pair = Pair::read(bytes);
                match self.fate(pair, self.role(pair.key)) {
                    Fate::Kept => out.extend_from_slice(field.raw),
                    Fate::Removed => {}
                    Fate::Replaced(value) => attribute::put(out, field.number, pair.key, &value),
                }
            }
            (Wire::Bytes(text), _) if field.number == shape.text => {
                self.put_text(field.number, text, out)
            }
            (Wire::Bytes(bytes), Some(inner)) => self.put_message(inner, field, bytes, out),
            _ => out.extend_from_slice(field.raw),
        }
    }

    /// Appends free text, such as a name, as field `number`.
    pub fn put_text(&self, number: u32, text: &[u8], out: &mut Vec<u8>) {
        if !text.is_empty() {
            let cut = query::cut_text(text, self.cut());
            wire::put(out, number, Wire::Bytes(cut.as_deref().unwrap_or(text)));
        }
    }

    /// Whether a message stays as it is, and has no `mcp.` attribute that might make it MCP.
    pub fn is_clean(&self, shape: Shape, message: &[u8]) -> bool {
        for field in wire::fields(message) {
            let Wire::Bytes(bytes) = field.value else {
                continue;
            };
            let clean = if field.number == shape.attribute {
                let pair = Pair::read(bytes);
                !(shape == Shape::SPAN && pair.key.starts_with(PREFIX))
                    && matches!(self.fate(pair, self.role(pair.key)), Fate::Kept)
            } else if field.number == shape.text {
                query::cut_text(bytes, self.cut()).is_none()
            } else {
                (shape.inner(field.number)).is_none_or(|inner| self.is_clean(inner, bytes))
            };
            if !clean {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn role(&self, key: &[u8]) -> Role {
        // An `mcp.` name shows what it holds wherever it stands, as in another span's event.
        if self.privacy.is_some() || key.starts_with(PREFIX) {
            return self.roles.meaning(key).role;
        }
        match self.roles.listed_role(key) {
            role if role.is_private() => Role::Unknown,
            role => role,
        }
    }

    fn cut(&self) -> Cut {
        match self.privacy {
            Some(privacy) if !privacy.keep_url_queries => Cut::All,
            _ => Cut::Secret,
        }
    }

    #[inline(always)]
    pub fn fate<'v>(&self, pair: Pair<'v>, role: Role) -> Fate<'v> {
        match (role, pair.text()) {
            (Role::Harmless | Role::HttpMethod | Role::HttpStatus | Role::Component, _) => {
                Fate::Kept
            }
            _ if role.is_raw_identity() || role.is_private() => Fate::Removed,
            (_, Some(text)) => self.fate_of_text(pair.key, text, role),
            (_, None) => self.fate_of_other_type(pair, role),
        }
    }

    fn fate_of_text<'v>(&self, key: &[u8], text: &'v [u8], role: Role) -> Fate<'v> {
        let is_a_query = || QUERIES.iter().any(|name| name.as_bytes() == key);
        let replacement = match role {
            Role::Url => query::cut_url(text, self.cut()).map(Cow::Borrowed),
            Role::UserAgent | Role::StandIn(_) if self.sanitises(role) => {
                match sanitise::text(text, LONG) {
                    None => return Fate::Removed,
                    Some(clean) if clean.len() == text.len() => None,
                    Some(clean) => Some(Cow::Owned(clean.into_owned().into_bytes())),
                }
            }
            _ if self.repeats_identifier(key, text) => return Fate::Removed,
            _ if is_a_query() && query::is_secret(text) => return Fate::Removed,
            _ => query::cut_text(text, self.cut()).map(Cow::Owned),
        };
        replacement.map_or(Fate::Kept, |text| Fate::Replaced(Value::Text(text).into()))
    }

    fn fate_of_other_type<'v>(&self, pair: Pair<'v>, role: Role) -> Fate<'v> {
        let is_the_user =
            |number: i64| self.repeats_identifier(pair.key, number.to_string().as_bytes());
        if role == Role::Unknown
            && self.privacy.is_some()
            && pair.integer().is_some_and(is_the_user)
        {
            return Fate::Removed;
        }
        // Headers are recorded as lists.
        let items = || {
            pair.key
                .starts_with(b"http.")
                .then(|| pair.texts())
                .flatten()
                .into_iter()
                .flatten()
        };
        let fate = |text| self.fate_of_text(pair.key, text, role);
        if items().all(|text| matches!(fate(text), Fate::Kept)) {
            return Fate::Kept;
        }
        let kept = items()
            .take(MAX_HEADER_VALUES)
            .filter_map(|text| match fate(text) {
                Fate::Kept => Some(Value::Text(text.into())),
                Fate::Removed => None,
                Fate::Replaced(value) => Some(*value),
            });
        Fate::Replaced(Value::List(kept.collect()).into())
    }

    fn sanitises(&self, role: Role) -> bool {
        (self.privacy)
            .is_some_and(|privacy| role != Role::UserAgent || !privacy.keep_raw_user_agent)
    }

    /// Whether an attribute's text is the span's raw subject or tenant under another name.
    #[inline]
    pub fn repeats_identifier(&self, key: &[u8], text: &[u8]) -> bool {
        const ABOUT_USERS: [&[u8]; 4] = [b"mcp.auth.", b"mcp.context.", b"user.", b"enduser."];
        self.identifiers.contains(&Some(text))
            && (text.len() >= MIN_TELLING_LENGTH
                || ABOUT_USERS.iter().any(|start| key.starts_with(start)))
    }
}
