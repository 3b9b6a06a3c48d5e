//! A quick look at a span, to tell whether it is an MCP span.

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute;
use mcp_identity_proto::otlp::wire;

use super::{field, query};
use crate::call::Origin;
use crate::config::UrlPath;

/// What makes `span` an MCP span, if it is one. The record comes with it.
#[inline]
pub fn survey<'a>(
    span: &'a [u8],
    mcp_paths: &[UrlPath],
) -> Option<(Origin, Option<attribute::Value<'a>>)> {
    let (mut record, mut plain) = (None, false);
    for (key, value) in wire::children(span, field::ATTRIBUTE).map(attribute::read) {
        if !key.starts_with(b"mcp.") {
            continue;
        }
        match str::from_utf8(key) {
            // Some tracers write an unset tag like this.
            _ if matches!(value.as_bytes(), Some(b"" | b"-")) => {}
            Ok(attr::RECORD) => record = Some(value),
            Ok(attr::AUTH_ISSUER | attr::AUTH_SUBJECT | attr::AUTH_TENANT) => {}
            _ => plain = true,
        }
    }
    let origin = match (&record, plain) {
        (Some(_), _) => Origin::Record,
        (None, true) => Origin::Plain,
        _ if !mcp_paths.is_empty() && is_under(span, mcp_paths) => Origin::Unfiltered,
        _ => return None,
    };
    Some((origin, record))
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
