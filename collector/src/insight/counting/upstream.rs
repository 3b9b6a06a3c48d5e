//! Envoy's upstream spans, which stand between a proxy's span and the next hop's.
//!
//! Envoy often ends one just after its parent, so it may come in the next export. Until it does,
//! nothing links the two hops, and this knows which spans are in that state.

use mcp_identity_proto::otlp::wire::{self, Value as Wire};

use crate::insight::recent::Recent;

/// A service is expected to make upstream spans until this many of its spans in a row had none.
const PATIENCE: u8 = 16;

/// The name alone cannot tell: a caller can choose that of Envoy's server span, with a header.
#[inline]
pub fn is_upstream(name: &[u8], span: &[u8]) -> bool {
    const KIND: u32 = 6;
    const SERVER: u64 = 2;
    name.starts_with(b"router ")
        && name.ends_with(b" egress")
        && !wire::fields(span)
            .any(|it| matches!((it.number, it.value), (KIND, Wire::Varint(SERVER))))
}

pub struct Upstreams {
    parents: Recent<u64>,
    has_one: Recent<()>,
    /// For each service, its spans since the last that had one.
    misses: Recent<u8>,
}

impl Upstreams {
    pub fn new(remembered_spans: usize) -> Self {
        Self {
            parents: Recent::new(remembered_spans),
            has_one: Recent::new(remembered_spans),
            misses: Recent::new(remembered_spans),
        }
    }

    /// `service` is the parent's, if that has come.
    pub fn add(&mut self, own: u64, parent: u64, service: Option<u16>) {
        self.parents.insert(own, parent);
        self.has_one.insert(parent, ());
        if let Some(service) = service {
            self.misses.insert(service.into(), 0);
        }
    }

    /// The span itself, or for an upstream span, the proxy's span above it.
    pub fn skip(&self, span: u64) -> u64 {
        self.parents.get(span).copied().unwrap_or(span)
    }

    pub fn has_one(&self, span: u64) -> bool {
        self.has_one.get(span).is_some()
    }

    /// Notes a proxy's span, and tells whether its upstream span is likely still to come.
    pub fn is_awaited(&mut self, span: u64, service: u16) -> bool {
        let before = self.misses.get(service.into()).copied().unwrap_or(0);
        let misses = match self.has_one(span) {
            true => 0,
            false => PATIENCE.min(before + 1),
        };
        if misses != before {
            self.misses.insert(service.into(), misses);
        }
        (1..PATIENCE).contains(&misses)
    }
}
