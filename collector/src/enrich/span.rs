//! Rewrites an MCP span, and describes its call.

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{self, Pair};
use mcp_identity_proto::otlp::record;
use mcp_identity_proto::otlp::wire::{self, Field, Value as Wire};

use super::attributes::{Attributes, Other, Scratch};
use super::describe::{Identifier, describe};
use super::facts::Facts;
use super::origin::Evidence;
use super::roles::TEXTS;
use super::scrub::{Fate, Scrubber, Shape};
use super::{Enricher, field};
use crate::call::{Call, Origin};
use crate::family::Rules;
use crate::insight::Batch;
use crate::insight::counting::is_upstream;
use crate::pseudonym::Key;

/// The parts of a span that are written only once its attributes are known.
#[derive(Default)]
struct Deferred<'a> {
    name: &'a [u8],
    dropped: u64,
    /// The span from its first event, link or status on.
    tail: &'a [u8],
}

/// Rewrites the MCP spans of one request.
pub struct SpanWriter<'a> {
    enricher: &'a Enricher,
    key: Option<&'a Key>,
    rules: &'a Rules,
    scratch: Scratch,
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
            scratch: Scratch::default(),
            service: None,
            invalid_records: 0,
            saw_escape: false,
        }
    }

    /// Appends an MCP span's new contents, and tells `insight` of its call.
    ///
    /// Any other span gives `false`, and what was appended for it must be dropped.
    pub fn write(&mut self, span: &[u8], insight: &mut Batch<'_>, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        self.attempt(span, true, insight, out)
            .unwrap_or_else(|BadRecord| {
                self.invalid_records += 1;
                out.truncate(start);
                matches!(self.attempt(span, false, insight, out), Ok(true))
            })
    }

    fn attempt(
        &mut self,
        span: &[u8],
        with_record: bool,
        insight: &mut Batch<'_>,
        out: &mut Vec<u8>,
    ) -> Result<bool, BadRecord> {
        let (enricher, start) = (self.enricher, out.len());
        let mut attributes = Attributes::new(&enricher.roles, &mut self.scratch);
        let (mut call, mut evidence) = (Call::default(), Evidence::default());
        let deferred = read(span, &mut attributes, &mut evidence, &mut call, out);
        let Some(origin) = evidence.origin(span, &enricher.mcp_paths) else {
            return Ok(false);
        };
        if let Some(record) = evidence.record.filter(|_| with_record) {
            let text = record.text().ok_or(BadRecord)?;
            self.saw_escape |= memchr::memchr(b'\\', text).is_some();
            attributes.cleaner.note_record(text);
            record::visit(text, &mut attributes)
                .then_some(())
                .ok_or(BadRecord)?;
        }
        let identifiers = [attributes.identity.subject, attributes.identity.tenant];
        let scrubber = Scrubber::strict(&enricher.roles, &enricher.privacy, identifiers);

        // Envoy's second span for a request repeats the first one's tags. It gains nothing, or a
        // backend would count the call twice.
        if is_upstream(deferred.name, span) {
            insight.upstream_span(&call.link);
            out.truncate(start);
            wire::fields(span).for_each(|field| scrubber.put_field(Shape::SPAN, field, out));
            return Ok(true);
        }

        (call.origin, call.service) = (origin, self.service);
        let facts = Facts::gather(
            &attributes.others,
            &mut call,
            attributes.cleaner,
            &scrubber,
            insight.writes_events(),
        );
        let identifier = Identifier {
            key: self.key,
            default_issuer: enricher.default_issuer.as_deref(),
        };
        identifier.apply(&mut attributes, &facts, origin, &scrubber);
        describe(&mut call, &attributes, &facts, self.rules);

        match call
            .method
            .filter(|_| origin == Origin::Record || facts.from_envoy)
        {
            Some(method) => put_name(method, call.tool.or(call.prompt), out),
            None => scrubber.put_text(field::NAME, deferred.name, out),
        }
        put_attributes(&attributes, &call, &enricher.aliases, &scrubber, out);
        let dropped = deferred.dropped.saturating_add(attributes.dropped);
        if dropped > 0 {
            wire::put(
                out,
                field::DROPPED_ATTRIBUTES,
                Wire::Varint(dropped.min(u32::MAX.into())),
            );
        }
        for field in
            wire::fields(deferred.tail).filter(|field| Shape::SPAN.inner(field.number).is_some())
        {
            scrubber.put_field(Shape::SPAN, field, out);
        }
        insight.call(&call, &|text| self.key.map(|key| key.correlate(text)));
        Ok(true)
    }
}

/// The record is not one JSON object, and some of its members may have been taken.
struct BadRecord;

/// The one pass over a span's fields. Those that enrichment never changes go straight to `out`.
#[inline(never)]
fn read<'s>(
    span: &'s [u8],
    attributes: &mut Attributes<'s>,
    evidence: &mut Evidence<'s>,
    call: &mut Call<'_>,
    out: &mut Vec<u8>,
) -> Deferred<'s> {
    let (mut deferred, mut rest) = (Deferred::default(), span);
    while let (from_here, Ok(Field { number, value, raw })) = (rest, wire::read_field(&mut rest)) {
        if let (field::ATTRIBUTE, Wire::Bytes(bytes)) = (number, value) {
            let pair = Pair::read(bytes);
            evidence.note(pair);
            attributes.set(pair, raw);
            continue;
        }
        match (number, value) {
            (field::NAME, Wire::Bytes(name)) => deferred.name = name,
            (field::DROPPED_ATTRIBUTES, Wire::Varint(count)) => deferred.dropped = count,
            _ if Shape::SPAN.inner(number).is_none() => {
                note_place_and_time(number, value, call);
                out.extend_from_slice(raw);
            }
            _ if deferred.tail.is_empty() => deferred.tail = from_here,
            _ => {}
        }
    }
    deferred
}

#[inline(always)]
fn note_place_and_time(number: u32, value: Wire<'_>, call: &mut Call<'_>) {
    let link = &mut call.link;
    match (number, value) {
        (field::TRACE_ID, Wire::Bytes(id)) => link.trace_id = id.try_into().unwrap_or_default(),
        (field::SPAN_ID, Wire::Bytes(id)) => link.span_id = id.try_into().unwrap_or_default(),
        (field::PARENT_ID, Wire::Bytes(id)) => link.parent_id = id.try_into().unwrap_or_default(),
        (field::START, Wire::Fixed64(time)) => call.start_unix_nanos = time,
        (field::END, Wire::Fixed64(time)) => call.end_unix_nanos = time,
        _ => {}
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

#[inline(never)]
fn put_attributes(
    attributes: &Attributes<'_>,
    call: &Call<'_>,
    aliases: &[&str],
    scrubber: &Scrubber<'_>,
    out: &mut Vec<u8>,
) {
    let aliases = call.user_pid.map_or(&[][..], |_| aliases);
    for &Other { pair, role, raw } in &attributes.others {
        if aliases.iter().any(|alias| alias.as_bytes() == pair.key) {
            continue;
        }
        match scrubber.fate(pair, role) {
            Fate::Removed => {}
            Fate::Kept if raw.is_empty() => pair.put(out, field::ATTRIBUTE),
            Fate::Kept => out.extend_from_slice(raw),
            Fate::Replaced(value) => attribute::put(out, field::ATTRIBUTE, pair.key, &value),
        }
    }
    let mut put = |name: &str, text: Option<&str>| {
        if let Some(text) = text {
            attribute::put_text(out, field::ATTRIBUTE, name.as_bytes(), text.as_bytes());
        }
    };
    for (&(_, name, _), text) in TEXTS.iter().zip(attributes.texts) {
        put(name, text);
    }
    put(attr::CLIENT_FAMILY, Some(call.family));
    put(attr::CLIENT_VIA, call.via);
    aliases.iter().for_each(|alias| put(alias, call.user_pid));
}
