//! What makes a span an MCP span.

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::Pair;
use mcp_identity_proto::otlp::wire;

use super::{field, query};
use crate::call::Origin;
use crate::config::UrlPath;

/// How all of MCP's attribute names start.
pub const PREFIX: &[u8] = b"mcp.";

/// Gathered from a span's attributes, one by one.
#[derive(Default)]
pub struct Evidence<'a> {
    pub record: Option<Pair<'a>>,
    plain: bool,
}

impl<'a> Evidence<'a> {
    #[inline(always)]
    pub fn note(&mut self, pair: Pair<'a>) {
        const RECORD: &[u8] = attr::RECORD.as_bytes();
        const RAW: [&str; 3] = [attr::AUTH_ISSUER, attr::AUTH_SUBJECT, attr::AUTH_TENANT];
        match pair.key {
            key if !key.starts_with(PREFIX) => {}
            // Some tracers write an unset tag like this.
            _ if matches!(pair.text(), Some(b"" | b"-")) => {}
            RECORD => self.record = Some(pair),
            key => self.plain = self.plain || !RAW.iter().any(|raw| raw.as_bytes() == key),
        }
    }

    /// `None` for a span that is not MCP.
    pub fn origin(&self, span: &[u8], mcp_paths: &[UrlPath]) -> Option<Origin> {
        match (self.record, self.plain) {
            (Some(_), _) => Some(Origin::Record),
            (None, true) => Some(Origin::Plain),
            (None, false) => is_under(span, mcp_paths).then_some(Origin::Unfiltered),
        }
    }
}

/// Whether Envoy made the span, for a request under one of `paths` that is no preflight.
pub fn is_under(span: &[u8], paths: &[UrlPath]) -> bool {
    if paths.is_empty() {
        return false;
    }
    let (mut from_envoy, mut is_under) = (false, false);
    for pair in wire::children(span, field::ATTRIBUTE).map(Pair::read) {
        match (pair.key, pair.text()) {
            (b"component", Some(b"proxy")) => from_envoy = true,
            (b"http.method" | b"http.request.method", Some(b"OPTIONS")) => return false,
            (b"http.url" | b"url.full" | b"url.path", Some(url)) => {
                let path = query::path_of(url);
                is_under = (paths.iter()).any(|prefix| path.starts_with(prefix.0.as_bytes()));
            }
            _ => {}
        }
    }
    from_envoy && is_under
}
