//! Enriches a trace request on its wire bytes: MCP spans are rewritten, and the rest is copied.

mod attributes;
mod cleaner;
mod describe;
mod facts;
mod field;
mod names;
mod origin;
mod query;
mod roles;
mod scrub;
mod span;
#[cfg(test)]
mod tests;
mod vocabulary;

use mcp_identity_proto::otlp::attribute::Pair;
use mcp_identity_proto::otlp::request::{CONTENTS, DESCRIPTION, RESOURCES};
use mcp_identity_proto::otlp::wire::{self, Field, Value as Wire};
use memchr::memmem::Finder;

use self::roles::Roles;
use self::scrub::{Scrubber, Shape};
use self::span::SpanWriter;
use crate::budget::{Exhausted, Lease};
use crate::config::{Alias, Config, Privacy, UrlPath};
use crate::family::Rules;
use crate::insight::{Batch, Events, Insights};
use crate::pseudonym::Key;
use crate::reload::Live;

/// Events are handed over after this many MCP spans, since they can be ten times the spans' size.
const SPANS_A_BATCH: usize = 1024;

pub struct Enricher {
    roles: Roles,
    prefix: Finder<'static>,
    privacy: Privacy,
    mcp_paths: Vec<UrlPath>,
    default_issuer: Option<String>,
    aliases: Vec<&'static str>,
    key: Live<Option<Key>>,
    rules: Live<Rules>,
}

pub struct Enriched {
    pub request: Vec<u8>,
    pub invalid_records: u64,
    /// Whether a record may have added text that is not UTF-8.
    pub needs_check: bool,
}

impl Enricher {
    pub fn new(config: &Config, key: Live<Option<Key>>, rules: Live<Rules>) -> Self {
        let pseudonyms = &config.pseudonyms;
        let name = |alias: &Alias| match alias {
            Alias::UserHash => "user.hash",
            Alias::UserId => "user.id",
        };
        let mut aliases: Vec<_> = pseudonyms.also_write.iter().map(name).collect();
        aliases.sort_unstable();
        aliases.dedup();
        Self {
            roles: Roles::new(&config.privacy, pseudonyms),
            prefix: Finder::new(origin::PREFIX),
            privacy: config.privacy.clone(),
            mcp_paths: config.mcp_paths.clone(),
            default_issuer: pseudonyms.default_issuer.clone().map(|issuer| issuer.0),
            aliases,
            key,
            rules,
        }
    }

    /// Whether a validated request has no MCP span and nothing to remove, and so needs no copy.
    pub fn leaves_alone(&self, request: &[u8]) -> bool {
        let scrubber = Scrubber::lenient(&self.roles);
        let is_clean = |shape, message| {
            wire::children(message, DESCRIPTION).all(|about| scrubber.is_clean(shape, about))
        };
        let is_clean_span =
            |span| scrubber.is_clean(Shape::SPAN, span) && !origin::is_under(span, &self.mcp_paths);
        wire::children(request, RESOURCES).all(|resource| {
            let is_clean_scope = |scope| {
                wire::children(scope, CONTENTS).all(is_clean_span) && is_clean(Shape::SCOPE, scope)
            };
            wire::children(resource, CONTENTS).all(is_clean_scope)
                && is_clean(Shape::RESOURCE, resource)
        })
    }

    /// Rewrites a validated request. `lease` grows with the result, and with the events.
    pub fn enrich(
        &self,
        request: &[u8],
        insights: &Insights,
        lease: &mut Lease,
        emit: &mut dyn FnMut(Events),
    ) -> Result<Enriched, Exhausted> {
        let (key, rules) = (self.key.load(), self.rules.load());
        let mut walk = Walk {
            enricher: self,
            scrubber: Scrubber::lenient(&self.roles),
            writer: SpanWriter::new(self, key.as_ref().as_ref(), &rules),
            insights,
            batch: insights.batch(),
            batched: 0,
            emit,
            lease,
            leased: 0,
        };
        walk.lease_up_to(request.len())?;
        let mut out = walk.lease.buffer(request.len() + request.len() / 4);
        let result = rewrite(request, RESOURCES, &mut out, |resource, out| {
            walk.resource(resource, out)
        });
        // These calls are counted now, so a retry of the request would not bring their events back.
        (walk.emit)(walk.batch.finish());
        result.map(|()| Enriched {
            request: out,
            invalid_records: walk.writer.invalid_records,
            needs_check: walk.writer.saw_escape,
        })
    }
}

type Walked = Result<(), Exhausted>;

struct Walk<'a, 'w> {
    enricher: &'a Enricher,
    scrubber: Scrubber<'a>,
    writer: SpanWriter<'a>,
    insights: &'a Insights,
    batch: Batch<'a>,
    batched: usize,
    emit: &'w mut dyn FnMut(Events),
    lease: &'w mut Lease,
    /// How much of the output the lease covers.
    leased: usize,
}

impl<'a> Walk<'a, '_> {
    fn resource(&mut self, resource: &'a [u8], out: &mut Vec<u8>) -> Walked {
        self.writer.service = service_name(resource);
        self.level(resource, Shape::RESOURCE, out, |walk, field, scope, out| {
            wire::put_nested_like(out, field.number, scope.len(), |out| {
                walk.level(scope, Shape::SCOPE, out, Self::span)
            })
        })
    }

    /// Copies a resource or a scope, with its description scrubbed and its contents through `each`.
    #[inline]
    fn level(
        &mut self,
        message: &'a [u8],
        description: Shape,
        out: &mut Vec<u8>,
        each: impl Fn(&mut Self, Field<'a>, &'a [u8], &mut Vec<u8>) -> Walked,
    ) -> Walked {
        for field in wire::fields(message) {
            match (field.number, field.value) {
                (CONTENTS, Wire::Bytes(child)) => each(self, field, child, out)?,
                (DESCRIPTION, Wire::Bytes(child)) => {
                    self.scrubber.put_message(description, field, child, out)
                }
                _ => out.extend_from_slice(field.raw),
            }
        }
        Ok(())
    }

    fn span(&mut self, field: Field<'a>, span: &'a [u8], out: &mut Vec<u8>) -> Walked {
        let start = out.len();
        let may_be_mcp =
            !self.enricher.mcp_paths.is_empty() || self.enricher.prefix.find(span).is_some();
        let write = |out: &mut Vec<u8>| self.writer.write(span, &mut self.batch, out);
        if !(may_be_mcp && wire::put_nested_like(out, field.number, span.len(), write)) {
            out.truncate(start);
            self.scrubber.put_message(Shape::SPAN, field, span, out);
            return Ok(());
        }
        self.batched += 1;
        if self.batched.is_multiple_of(SPANS_A_BATCH) {
            (self.emit)(std::mem::replace(&mut self.batch, self.insights.batch()).finish());
            // Fails if the events have used up the budget.
            self.lease.grow(0)?;
        }
        self.lease_up_to(out.len())
    }

    #[inline]
    fn lease_up_to(&mut self, size: usize) -> Walked {
        if size > self.leased {
            let more = size - self.leased + size / 16;
            self.lease.grow(more)?;
            self.leased += more;
        }
        Ok(())
    }
}

/// Copies `message`, with each field `number` rewritten by `each`.
fn rewrite<'a>(
    message: &'a [u8],
    number: u32,
    out: &mut Vec<u8>,
    mut each: impl FnMut(&'a [u8], &mut Vec<u8>) -> Walked,
) -> Walked {
    for field in wire::fields(message) {
        match field.value {
            Wire::Bytes(child) if field.number == number => {
                wire::put_nested_like(out, number, child.len(), |out| each(child, out))?
            }
            _ => out.extend_from_slice(field.raw),
        }
    }
    Ok(())
}

fn service_name(resource_spans: &[u8]) -> Option<&str> {
    let attributes = wire::children(resource_spans, DESCRIPTION)
        .flat_map(|resource| wire::children(resource, field::RESOURCE_ATTRIBUTE));
    let name = attributes
        .map(Pair::read)
        .find(|pair| pair.key == b"service.name")?;
    str::from_utf8(name.text()?).ok()
}
