//! One pass over a span, to tell whether it is an MCP span, and if not, whether it can stay as it is.

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{self, Value};
use mcp_identity_proto::otlp::wire::{self, Value as Wire};

use super::scrub::{Scrubber, Shape};
use super::{field, query};
use crate::call::Origin;
use crate::config::UrlPath;

pub enum Kind<'a> {
    /// With what makes it one, and its record.
    Mcp(Origin, Option<Value<'a>>),
    Other {
        clean: bool,
    },
}

/// Only with a `scrubber` can a span be found clean.
pub fn survey<'a>(
    span: &'a [u8],
    mcp_paths: &[UrlPath],
    scrubber: Option<&Scrubber<'_>>,
) -> Kind<'a> {
    const RECORD: &[u8] = attr::RECORD.as_bytes();
    const RAW: [&str; 3] = [attr::AUTH_ISSUER, attr::AUTH_SUBJECT, attr::AUTH_TENANT];
    let (mut record, mut plain) = (None, false);
    let mut clean = scrubber.is_some();
    for field in wire::fields(span) {
        let Wire::Bytes(bytes) = field.value else {
            continue;
        };
        if field.number != field::ATTRIBUTE {
            clean = clean
                && scrubber
                    .is_some_and(|scrubber| scrubber.keeps_field(Shape::SPAN, field.number, bytes));
            continue;
        }
        let (key, value) = attribute::read(bytes);
        clean = clean && scrubber.is_some_and(|scrubber| scrubber.keeps(key, &value));
        match key {
            _ if !key.starts_with(b"mcp.") => {}
            // Some tracers write an unset tag like this.
            _ if matches!(value.as_bytes(), Some(b"" | b"-")) => {}
            RECORD => record = Some(value),
            _ => plain |= !RAW.iter().any(|raw| raw.as_bytes() == key),
        }
    }
    match (&record, plain) {
        (Some(_), _) => Kind::Mcp(Origin::Record, record),
        (None, true) => Kind::Mcp(Origin::Plain, None),
        _ if !mcp_paths.is_empty() && is_under(span, mcp_paths) => {
            Kind::Mcp(Origin::Unfiltered, None)
        }
        _ => Kind::Other { clean },
    }
}

/// Whether Envoy made the span, for a request under one of `paths` that is no preflight.
fn is_under(span: &[u8], paths: &[UrlPath]) -> bool {
    let (mut from_envoy, mut is_under) = (false, false);
    for (key, value) in wire::children(span, field::ATTRIBUTE).map(attribute::read) {
        match (key, value.as_bytes()) {
            (b"component", Some(b"proxy")) => from_envoy = true,
            (b"http.method" | b"http.request.method", Some(b"OPTIONS")) => return false,
            (b"http.url" | b"url.full" | b"url.path", Some(url)) => {
                let path = query::path_of(url);
                is_under = paths
                    .iter()
                    .any(|prefix| path.starts_with(prefix.0.as_bytes()));
            }
            _ => {}
        }
    }
    from_envoy && is_under
}
