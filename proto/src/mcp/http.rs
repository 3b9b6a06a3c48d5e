//! What HTTP headers say of an MCP message.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

/// The format that a `Content-Type` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaType {
    /// `application/json`.
    Json,
    /// `text/event-stream`.
    EventStream,
    /// Anything else.
    Other,
}

impl MediaType {
    /// Ignores parameters and letter case.
    pub fn of(content_type: &[u8]) -> Self {
        // Envoy joins repeated headers with a comma.
        let mut parts = content_type.split(|byte| matches!(byte, b';' | b','));
        let essence = parts.next().unwrap_or_default().trim_ascii();
        if essence.eq_ignore_ascii_case(b"application/json") {
            Self::Json
        } else if essence.eq_ignore_ascii_case(b"text/event-stream") {
            Self::EventStream
        } else {
            Self::Other
        }
    }
}

/// Whether a `Content-Encoding` value means that the body is compressed.
pub fn is_compressed(content_encoding: &[u8]) -> bool {
    let coding = content_encoding.trim_ascii();
    !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity")
}

/// The value of a mirrored header such as `Mcp-Name`, out of its `=?base64?…?=` wrapper if it has
/// one. `None` when the wrapper does not hold Base64.
pub fn unwrap_mirrored(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let wrapped = value.strip_prefix(b"=?base64?");
    match wrapped.and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(encoded) => STANDARD_PAD_INDIFFERENT
            .decode(encoded)
            .ok()
            .map(Cow::Owned),
        None => Some(Cow::Borrowed(value)),
    }
}
