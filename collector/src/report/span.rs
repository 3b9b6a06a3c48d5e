//! Picks out of a stored span what the report uses. A file is as untrusted as a client.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{self, Value};
use mcp_identity_proto::otlp::wire::{self, Value as Wire};
use mcp_identity_proto::otlp::{record, request};
use mcp_identity_proto::sanitise::{self, LONG, SHORT};

use crate::call::{Origin, SpanLink};
use crate::family::LONGEST_USER_AGENT;
use crate::insight::counting::is_upstream;

const TRACE_ID: u32 = 1;
const SPAN_ID: u32 = 2;
const PARENT_ID: u32 = 4;
const NAME: u32 = 5;
const START: u32 = 7;
const END: u32 = 8;
const ATTRIBUTES: u32 = 9;
const RESOURCE_ATTRIBUTES: u32 = 1;
const MOST_CAPABILITIES: usize = 32;

/// Text as it was stored.
#[derive(Default, Hash)]
pub struct Raw<'a>(Option<Cow<'a, [u8]>>);

impl Raw<'_> {
    pub fn short(&self) -> Option<Cow<'_, str>> {
        sanitise::text(self.0.as_ref()?, SHORT)
    }

    pub fn long(&self) -> Option<Cow<'_, str>> {
        sanitise::text(self.0.as_ref()?, LONG)
    }

    pub fn user_agent(&self) -> Option<Cow<'_, str>> {
        sanitise::text(self.0.as_ref()?, LONGEST_USER_AGENT)
    }

    /// For comparing, never for showing.
    pub fn unchecked(&self) -> Option<&str> {
        str::from_utf8(self.0.as_ref()?).ok()
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }
}

impl<'a> From<Value<'a>> for Raw<'a> {
    fn from(value: Value<'a>) -> Self {
        Self(match value {
            Value::Text(text) if !text.is_empty() => Some(text),
            Value::Int(number) => Some(number.to_string().into_bytes().into()),
            _ => None,
        })
    }
}

/// Everything that decides a client's family and version.
#[derive(Default, Hash)]
pub struct Names<'a> {
    pub family: Raw<'a>,
    pub hint: Raw<'a>,
    pub user_agent: Raw<'a>,
    pub name: Raw<'a>,
    pub version: Raw<'a>,
    pub source: Raw<'a>,
    pub declared_name: Raw<'a>,
    pub declared_version: Raw<'a>,
}

#[derive(Default, Hash)]
pub struct Revisions<'a> {
    pub in_force: Raw<'a>,
    pub requested: Raw<'a>,
    pub served: Raw<'a>,
    pub mismatch: bool,
}

/// A list of names.
pub struct Capabilities<'a>(Value<'a>);

impl Capabilities<'_> {
    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.texts().into_iter().flatten().take(MOST_CAPABILITIES)
    }

    pub fn sorted(&self) -> Vec<String> {
        let names = self.names().filter_map(|name| sanitise::text(name, SHORT));
        let names: BTreeSet<_> = names.map(Cow::into_owned).collect();
        names.into_iter().collect()
    }
}

impl Hash for Capabilities<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.names().for_each(|name| name.hash(state));
    }
}

#[derive(Default)]
pub struct Span<'a> {
    pub link: SpanLink,
    pub start_unix_nanos: u64,
    pub end_unix_nanos: u64,
    pub is_upstream: bool,
    is_envoys: bool,
    pub names: Names<'a>,
    pub revisions: Revisions<'a>,
    pub capabilities: Option<Capabilities<'a>>,
    pub method: Raw<'a>,
    pub tool: Raw<'a>,
    pub prompt: Raw<'a>,
    pub request_id: Raw<'a>,
    pub outcome: Raw<'a>,
    pub error_type: Raw<'a>,
    pub http_status: Raw<'a>,
    pub key_id: Raw<'a>,
    /// A pseudonym, or in a file that no collector of ours has seen, the raw subject.
    pub user: Raw<'a>,
    pub issuer: Raw<'a>,
    pub account: Raw<'a>,
}

/// The `service.name` of a `ResourceSpans`.
pub fn service(resource_spans: &[u8]) -> Raw<'_> {
    let resource = wire::children(resource_spans, request::DESCRIPTION);
    let attributes = resource.flat_map(|it| wire::children(it, RESOURCE_ATTRIBUTES));
    let mut attributes = attributes.map(attribute::read);
    let found = attributes.find(|(key, _)| *key == b"service.name");
    found.map(|(_, value)| value.into()).unwrap_or_default()
}

impl<'a> Span<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let mut span = Self::default();
        let mut members = Vec::new();
        for field in wire::fields(bytes) {
            match (field.number, field.value) {
                (ATTRIBUTES, Wire::Bytes(pair)) => match attribute::read(pair) {
                    (key, Value::Text(Cow::Borrowed(text))) if key == attr::RECORD.as_bytes() => {
                        record::read(text, &mut members);
                    }
                    (key, value) => span.set(key, value),
                },
                (TRACE_ID, Wire::Bytes(id)) => span.link.trace_id = fixed(id),
                (SPAN_ID, Wire::Bytes(id)) => span.link.span_id = fixed(id),
                (PARENT_ID, Wire::Bytes(id)) => span.link.parent_id = fixed(id),
                (NAME, Wire::Bytes(name)) => span.is_upstream = is_upstream(name, bytes),
                (START, Wire::Fixed64(time)) => span.start_unix_nanos = time,
                (END, Wire::Fixed64(time)) => span.end_unix_nanos = time,
                _ => {}
            }
        }
        for (key, value) in members {
            span.set(&key, value);
        }
        // A client can invent a method and tool that spell the same name, but then it has a family.
        span.is_upstream &= !span.names.family.is_set();
        span
    }

    /// `None` for a span that is not MCP.
    pub fn origin(&self) -> Option<Origin> {
        let names = &self.names;
        if names.source.is_set() {
            Some(Origin::Record)
        } else if self.method.is_set() {
            Some(Origin::Plain)
        } else if self.is_envoys {
            names.family.is_set().then_some(Origin::Unfiltered)
        } else {
            names.family.is_set().then_some(Origin::Plain)
        }
    }

    fn set(&mut self, key: &[u8], value: Value<'a>) {
        let field = match str::from_utf8(key).unwrap_or_default() {
            attr::CLIENT_FAMILY => &mut self.names.family,
            attr::CLIENT_HINT => &mut self.names.hint,
            "user_agent" | "user_agent.original" | "http.user_agent" => &mut self.names.user_agent,
            attr::CLIENT_NAME | "mcp.client_name" => &mut self.names.name,
            attr::CLIENT_VERSION | "mcp.client_version" => &mut self.names.version,
            attr::CLIENT_SOURCE => &mut self.names.source,
            attr::DECLARED_NAME => &mut self.names.declared_name,
            attr::DECLARED_VERSION => &mut self.names.declared_version,
            attr::PROTOCOL_VERSION => &mut self.revisions.in_force,
            attr::REQUESTED_VERSION => &mut self.revisions.requested,
            attr::SERVED_VERSION => &mut self.revisions.served,
            attr::METHOD => &mut self.method,
            attr::TOOL => &mut self.tool,
            attr::PROMPT => &mut self.prompt,
            attr::REQUEST_ID => &mut self.request_id,
            attr::OUTCOME => &mut self.outcome,
            attr::ERROR_TYPE => &mut self.error_type,
            "http.status_code" | "http.response.status_code" => &mut self.http_status,
            attr::KEY_ID => &mut self.key_id,
            attr::USER_PID | attr::AUTH_SUBJECT => &mut self.user,
            attr::AUTH_ISSUER => &mut self.issuer,
            attr::ACCOUNT_PID | attr::AUTH_TENANT => &mut self.account,
            attr::PROTOCOL_MISMATCH => {
                self.revisions.mismatch =
                    value == Value::Bool(true) || value == Value::text("true");
                return;
            }
            attr::CLIENT_CAPABILITIES => {
                let is_list = value.texts().is_some();
                self.capabilities = is_list.then_some(Capabilities(value));
                return;
            }
            "component" => {
                self.is_envoys = value == Value::text("proxy");
                return;
            }
            _ => return,
        };
        *field = value.into();
    }
}

fn fixed<const N: usize>(id: &[u8]) -> [u8; N] {
    id.try_into().unwrap_or([0; N])
}
