//! What an MCP span's passing attributes say about its call.

use std::borrow::Cow;

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::Value;
use mcp_identity_proto::sanitise::{self, LONG, SHORT};

use super::attributes::Other;
use super::printable::Printable;
use super::roles::{Role, Text};
use super::scrub::Scrubber;

/// A browser's User-Agent names the product last, past what a span keeps of it.
const CLASSIFIED_USER_AGENT: usize = 512;
const MAX_LIST_ITEMS: usize = 256;
const MAX_CONTEXT: usize = 64;

#[derive(Default)]
pub struct Facts<'f> {
    pub user_agent: Option<Cow<'f, str>>,
    pub name_stand_in: Option<Cow<'f, str>>,
    pub version_stand_in: Option<Cow<'f, str>>,
    pub session_id: Option<&'f [u8]>,
    pub from_envoy: bool,
    pub http_method: Option<&'f str>,
    pub http_status: Option<u16>,
    pub mismatch: Option<bool>,
    pub lists: Lists<'f>,
}

#[derive(Default)]
pub struct Lists<'f> {
    pub capabilities: Option<Vec<&'f str>>,
    pub scopes: Option<Vec<&'f str>>,
    pub context: Vec<(&'f str, &'f str)>,
}

impl<'f> Facts<'f> {
    #[inline]
    pub fn note(&mut self, other: &'f Other<'_>, scrubber: &Scrubber<'_>, record: Printable<'f>) {
        let clean = |text| clean(text, record);
        let list = |value: &'f Value<'_>| {
            Some(
                value
                    .texts()?
                    .take(MAX_LIST_ITEMS)
                    .filter_map(clean)
                    .collect(),
            )
        };
        let value = &other.value;
        let text = |limit| sanitise::text(first_text(value)?, limit);
        match other.role {
            // Envoy writes `-` for a missing header.
            Role::UserAgent if first_text(value) != Some(b"-") => {
                self.user_agent = text(CLASSIFIED_USER_AGENT)
            }
            Role::StandIn(Text::ClientName) => self.name_stand_in = text(SHORT),
            Role::StandIn(_) => self.version_stand_in = text(SHORT),
            Role::SessionId { .. } => {
                self.session_id = first_text(value).filter(|id| !id.is_empty())
            }
            Role::Component => self.from_envoy = value.as_bytes() == Some(b"proxy"),
            Role::HttpMethod => self.http_method = value.as_bytes().and_then(clean),
            Role::HttpStatus => self.http_status = status(value),
            Role::Mismatch => self.mismatch = flag(value),
            Role::Capabilities => self.lists.capabilities = list(value),
            Role::Scopes => self.lists.scopes = list(value),
            Role::Unknown if other.key.starts_with(attr::CONTEXT_PREFIX.as_bytes()) => {
                let text = value
                    .as_bytes()
                    .filter(|text| !scrubber.repeats_identifier(&other.key, text));
                let pair = clean(&other.key).zip(text.and_then(clean));
                self.lists
                    .context
                    .extend(pair.filter(|_| self.lists.context.len() < MAX_CONTEXT));
            }
            _ => {}
        }
    }

    /// The User-Agent as a span keeps it.
    pub fn short_user_agent(&self) -> Option<&str> {
        let whole = self.user_agent.as_deref()?;
        let end = (whole.len() > LONG)
            .then(|| whole.char_indices().nth(LONG))
            .flatten();
        Some(end.map_or(whole, |(at, _)| whole[..at].trim_end()))
    }
}

/// A string, or the first of a header's values.
fn first_text<'v>(value: &'v Value<'_>) -> Option<&'v [u8]> {
    value.as_bytes().or_else(|| value.texts()?.next())
}

/// Text that sanitising would leave whole.
#[inline]
fn clean<'t>(text: &'t [u8], record: Printable<'t>) -> Option<&'t str> {
    match record.sanitise(text, LONG)? {
        Cow::Borrowed(clean) => Some(clean),
        Cow::Owned(clean) => str::from_utf8(text).ok().filter(|text| *text == clean),
    }
}

fn status(value: &Value<'_>) -> Option<u16> {
    match value {
        Value::Int(status) => u16::try_from(*status).ok(),
        _ => str::from_utf8(value.as_bytes()?).ok()?.parse().ok(),
    }
}

/// Envoy's own tags are all strings.
fn flag(value: &Value<'_>) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        _ => str::from_utf8(value.as_bytes()?).ok()?.parse().ok(),
    }
}
