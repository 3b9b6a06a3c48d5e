//! Rewrites an MCP span, and describes its call.

use std::borrow::Cow;

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{self, Value};
use mcp_identity_proto::otlp::record;
use mcp_identity_proto::otlp::wire::{self, Field, Value as Wire};

use super::attributes::{Attributes, Other};
use super::describe::{Computed, describe};
use super::facts::Facts;
use super::printable::Printable;
use super::roles::{TEXTS, Text};
use super::scrub::{Fate, Scrubber, Shape};
use super::{Enricher, field};
use crate::call::{Call, Origin, SpanLink};
use crate::family::Rules;
use crate::insight::Batch;
use crate::pseudonym::{Key, KeyId, Pid};

/// The fields of a span that are read.
#[derive(Default)]
struct Outline<'a> {
    link: SpanLink,
    name: &'a [u8],
    start: u64,
    end: u64,
    dropped: u64,
}

impl Outline<'_> {
    /// Envoy's second span for a request, which repeats the first one's tags.
    fn is_upstream(&self) -> bool {
        self.name.starts_with(b"router ") && self.name.ends_with(b" egress")
    }
}

/// Rewrites the MCP spans of one request.
pub struct SpanWriter<'a> {
    enricher: &'a Enricher,
    key: Option<&'a Key>,
    rules: &'a Rules,
    attributes: Attributes<'a>,
    /// The resource's `service.name`.
    pub service: Option<&'a str>,
    pub invalid_records: u64,
    /// Set once a record has had an escape, which can spell invalid UTF-8.
    pub saw_escape: bool,
}

impl<'a> SpanWriter<'a> {
    pub fn new(enricher: &'a Enricher, key: Option<&'a Key>, rules: &'a Rules) -> Self {
        Self {
            enricher,
            key,
            rules,
            attributes: Attributes::new(&enricher.roles),
            service: None,
            invalid_records: 0,
            saw_escape: false,
        }
    }

    /// Appends the span's new contents, and tells `insight` of its call.
    pub fn write(
        &mut self,
        span: &'a [u8],
        origin: Origin,
        record: Option<Value<'a>>,
        insight: &mut Batch<'_>,
        out: &mut Vec<u8>,
    ) {
        let outline = self.read(span);
        if record.is_some_and(|record| !self.read_record(record)) {
            self.invalid_records += 1;
            self.read(span);
        }
        if outline.is_upstream() {
            insight.upstream_span(&outline.link);
            return self.write_upstream(span, out);
        }
        self.drop_unsafe_identity(origin);

        let scrubber = self.scrubber();
        let mut facts = Facts::default();
        for other in &self.attributes.others {
            facts.note(other, &scrubber, self.attributes.record);
        }
        let lists = std::mem::take(&mut facts.lists);
        let computed = Computed::new(
            &self.attributes,
            &facts,
            self.key,
            self.enricher.default_issuer.as_deref(),
        );
        let call = Call {
            link: outline.link,
            origin,
            start_unix_nanos: outline.start,
            end_unix_nanos: outline.end,
            service: self.service,
            ..describe(&self.attributes, &facts, lists, &computed, self.rules)
        };
        let rename = call
            .method
            .filter(|_| origin == Origin::Record || facts.from_envoy);

        for field in wire::fields(span) {
            let replaced = matches!(field.number, field::ATTRIBUTE | field::DROPPED_ATTRIBUTES)
                || field.number == field::NAME && rename.is_some();
            if !replaced {
                scrubber.put_field(Shape::SPAN, field, out);
            }
        }
        if let Some(method) = rename {
            put_name(method, call.tool.or(call.prompt), out);
        }
        self.put_attributes(&call, &scrubber, out);
        let dropped = outline.dropped.saturating_add(self.attributes.dropped);
        if dropped > 0 {
            wire::put(
                out,
                field::DROPPED_ATTRIBUTES,
                Wire::Varint(dropped.min(u32::MAX.into())),
            );
        }
        insight.call(&call, &|text| self.key.map(|key| key.correlate(text)));
    }

    #[inline(never)]
    fn read(&mut self, span: &'a [u8]) -> Outline<'a> {
        self.attributes.reset();
        let mut outline = Outline::default();
        let link = &mut outline.link;
        for Field { number, value, raw } in wire::fields(span) {
            match (number, value) {
                (field::ATTRIBUTE, Wire::Bytes(bytes)) => {
                    let (key, value) = attribute::read(bytes);
                    self.attributes.set(Cow::Borrowed(key), value, Some(raw));
                }
                (field::TRACE_ID, Wire::Bytes(id)) => {
                    link.trace_id = id.try_into().unwrap_or_default()
                }
                (field::SPAN_ID, Wire::Bytes(id)) => {
                    link.span_id = id.try_into().unwrap_or_default()
                }
                (field::PARENT_ID, Wire::Bytes(id)) => {
                    link.parent_id = id.try_into().unwrap_or_default()
                }
                (field::NAME, Wire::Bytes(name)) => outline.name = name,
                (field::START, Wire::Fixed64(time)) => outline.start = time,
                (field::END, Wire::Fixed64(time)) => outline.end = time,
                (field::DROPPED_ATTRIBUTES, Wire::Varint(count)) => outline.dropped = count,
                _ => {}
            }
        }
        outline
    }

    /// `false` if it is no record, and then some of it may have been taken.
    #[inline(never)]
    fn read_record(&mut self, record: Value<'a>) -> bool {
        let Value::Text(Cow::Borrowed(text)) = record else {
            return false;
        };
        match Printable::new(text) {
            Some(printable) => self.attributes.record = printable,
            None => self.saw_escape |= memchr::memchr(b'\\', text).is_some(),
        }
        record::visit(text, |key, value| self.attributes.set(key, value, None))
    }

    fn scrubber(&self) -> Scrubber<'_> {
        let identity = &self.attributes.identity;
        let identifiers = [identity.subject.as_deref(), identity.tenant.as_deref()];
        Scrubber::strict(&self.enricher.roles, &self.enricher.privacy, identifiers)
    }

    /// The upstream span gains nothing, or a backend would count its call twice.
    fn write_upstream(&self, span: &[u8], out: &mut Vec<u8>) {
        let scrubber = self.scrubber();
        wire::fields(span).for_each(|field| scrubber.put_field(Shape::SPAN, field, out));
    }

    /// Drops a client id that is the subject, and pseudonyms that no collector ahead of us wrote.
    fn drop_unsafe_identity(&mut self, origin: Origin) {
        let attributes = &self.attributes;
        let identity = &attributes.identity;
        let from_a_collector = origin != Origin::Record
            && identity.subject.is_none()
            && identity.tenant.is_none()
            && attributes.text(Text::KeyId).is_some_and(KeyId::fits)
            && [Text::UserPid, Text::AccountPid]
                .iter()
                .all(|&pid| attributes.text(pid).is_none_or(Pid::fits));
        let client_id = attributes.text(Text::ClientId).map(str::as_bytes);
        let key = attr::AUTH_CLIENT_ID.as_bytes();
        if client_id.is_some_and(|id| self.scrubber().repeats_identifier(key, id)) {
            self.attributes.texts[Text::ClientId as usize] = None;
        }
        if !from_a_collector {
            for text in [Text::UserPid, Text::AccountPid, Text::KeyId] {
                self.attributes.texts[text as usize] = None;
            }
        }
    }

    #[inline(never)]
    fn put_attributes(&self, call: &Call<'_>, scrubber: &Scrubber<'_>, out: &mut Vec<u8>) {
        let aliases = call.user_pid.map_or(&[][..], |_| &self.enricher.aliases);
        for Other {
            key,
            value,
            role,
            raw,
        } in &self.attributes.others
        {
            if aliases.iter().any(|alias| alias.as_bytes() == &**key) {
                continue;
            }
            match (scrubber.fate(key, *role, value), raw) {
                (Fate::Removed, _) => {}
                (Fate::Kept, Some(raw)) => out.extend_from_slice(raw),
                (Fate::Kept, None) => attribute::put(out, field::ATTRIBUTE, key, value),
                (Fate::Replaced(value), _) => attribute::put(out, field::ATTRIBUTE, key, &value),
            }
        }
        let mut put = |name: &str, text: Option<&str>| {
            if let Some(text) = text {
                attribute::put_text(out, field::ATTRIBUTE, name.as_bytes(), text.as_bytes());
            }
        };
        for &(text, name, _) in TEXTS {
            put(
                name,
                match text {
                    Text::ClientName => call.client_name,
                    Text::ClientVersion => call.client_version,
                    Text::SessionHash => call.session_hash,
                    Text::UserPid => call.user_pid,
                    Text::AccountPid => call.account_pid,
                    Text::KeyId => call.key_id,
                    _ => self.attributes.text(text),
                },
            );
        }
        put(attr::CLIENT_FAMILY, Some(call.family));
        put(attr::CLIENT_VIA, call.via);
        aliases.iter().for_each(|alias| put(alias, call.user_pid));
    }
}

fn put_name(method: &str, target: Option<&str>, out: &mut Vec<u8>) {
    let length = method.len() + target.map_or(0, |target| 1 + target.len());
    wire::put_header(out, field::NAME, length);
    out.extend_from_slice(method.as_bytes());
    if let Some(target) = target {
        out.push(b' ');
        out.extend_from_slice(target.as_bytes());
    }
}
