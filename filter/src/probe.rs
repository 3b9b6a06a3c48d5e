//! Answers `mcp-identity doctor`.

use mcp_identity_host::metadata::{JWT_AUTHN, Metadata, Value};
use mcp_identity_host::{Host, Map};
use mcp_identity_proto::probe::{Note, PRODUCT};

use crate::config::Config;

/// Appends the filter's note to a probe's User-Agent.
///
/// Anyone can pose as a probe, so the note holds names from the configuration and never a claim.
pub fn annotate(user_agent: &[u8], config: &Config, host: &impl Host) {
    if !user_agent.starts_with(PRODUCT.as_bytes()) {
        return;
    }
    let metadata = Metadata::read(host);
    // jwt_authn can also store a token's header, or why it failed. Neither has these.
    let is_payload = |key: &&str| {
        let has = |claim: &&str| metadata.at(&[JWT_AUTHN, key, claim]).is_some();
        ["iss", "sub", "aud", "exp"].iter().any(has)
    };
    let verified = match metadata.at(&[JWT_AUTHN]) {
        Some(Value::Object(stored)) => stored.keys().filter(is_payload).map(Into::into).collect(),
        _ => Vec::new(),
    };
    let note = Note {
        version: env!("CARGO_PKG_VERSION").into(),
        jwt_key: config.auth.jwt_key.clone(),
        verified,
    };
    host.set_header(
        Map::RequestHeaders,
        "user-agent",
        &note.append_to(user_agent),
    );
}
