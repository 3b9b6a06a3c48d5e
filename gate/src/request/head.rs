//! What a request's headers say of its body.

use mcp_identity_host::Headers;
use mcp_identity_proto::mcp::Text;
use mcp_identity_proto::mcp::http::{MediaType, is_compressed, unwrap_mirrored};

use crate::cause::Cause;
use crate::spelling::resembles;

const CONTENT_TYPE: &str = "content-type";
const CONTENT_ENCODING: &str = "content-encoding";
const MCP_METHOD: &str = "mcp-method";
const MCP_NAME: &str = "mcp-name";

#[derive(Debug, Default)]
pub struct Head {
    pub is_upgrade: bool,
    pub has_credentials: bool,
    pub content_length: Option<u64>,
    /// Why a body would be refused. It counts only if one comes.
    pub body_fault: Option<Cause>,
    is_json_post: bool,
    mirrored_methods: Vec<Vec<u8>>,
    mirrored_names: Vec<Vec<u8>>,
}

impl Head {
    pub fn read(headers: &Headers) -> Self {
        let method = headers.get(":method").unwrap_or_default();
        let length = headers.get("content-length").map(str::from_utf8);
        let body_fault = body_fault(headers);
        Self {
            is_upgrade: method == b"CONNECT" || headers.get("upgrade").is_some(),
            has_credentials: headers.get("authorization").is_some(),
            content_length: length.and_then(|digits| digits.ok()?.parse().ok()),
            body_fault,
            is_json_post: method == b"POST" && body_fault.is_none(),
            mirrored_methods: copies(headers, MCP_METHOD).map(Vec::from).collect(),
            mirrored_names: copies(headers, MCP_NAME).map(Vec::from).collect(),
        }
    }

    /// Whether every `Mcp-Method` is `method`.
    pub fn agrees_on_method(&self, method: Option<&Text<'_>>) -> bool {
        let mut mirrored = self.mirrored_methods.iter();
        mirrored.all(|value| method.and_then(Text::exact) == Some(value))
    }

    /// Whether every `Mcp-Name` is `name`.
    pub fn agrees_on_name(&self, name: &Text<'_>) -> bool {
        let mut mirrored = self.mirrored_names.iter();
        mirrored.all(|value| unwrap_mirrored(value).is_some_and(|v| name.exact() == Some(&v)))
    }

    /// Why the request is refused if it has no body.
    pub fn fault_without_body(&self) -> Option<Cause> {
        let mut mirrored = self.mirrored_methods.iter();
        if mirrored.any(|method| resembles(&Text::new(method), "toolscall")) {
            return Some(Cause::HeaderMismatch);
        }
        self.is_json_post.then_some(Cause::Malformed)
    }
}

/// Whether trailers would change how the body is read, on a server that merges them into the headers.
pub fn describes_body(trailers: &Headers) -> bool {
    [CONTENT_TYPE, CONTENT_ENCODING, MCP_METHOD, MCP_NAME]
        .iter()
        .any(|name| copies(trailers, name).next().is_some())
}

fn body_fault(headers: &Headers) -> Option<Cause> {
    // Envoy joins repeated headers with a comma, and servers differ in which one they take.
    let types = || copies(headers, CONTENT_TYPE).flat_map(|value| value.split(|b| *b == b','));
    let is_json = |value| MediaType::of(value) == MediaType::Json;
    if copies(headers, CONTENT_ENCODING).any(is_compressed) {
        Some(Cause::Compressed)
    } else if headers.get(CONTENT_TYPE).is_none() || !types().all(is_json) {
        Some(Cause::ContentType)
    } else {
        types().any(names_other_charset).then_some(Cause::Charset)
    }
}

/// Some servers decode by the charset, and in UTF-7 plain ASCII can spell any other message.
fn names_other_charset(content_type: &[u8]) -> bool {
    let mut value = content_type.to_ascii_lowercase();
    value.retain(|byte| !matches!(byte, b' ' | b'\t' | b'"'));
    value.split(|byte| *byte == b';').any(|parameter| {
        memchr::memmem::find(parameter, b"charset").is_some()
            && !matches!(parameter, b"charset=utf-8" | b"charset=utf8")
    })
}

/// Every copy of a header, with those that have `_` for `-`: CGI and WSGI cannot tell them apart.
fn copies<'a>(headers: &'a Headers, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let dashed = |byte: &u8| if *byte == b'_' { b'-' } else { *byte };
    let matching = headers
        .iter()
        .filter(move |(key, _)| key.iter().map(dashed).eq(name.bytes()));
    matching.map(|(_, value)| value)
}
