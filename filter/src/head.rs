//! The headers that matter, picked out in one pass.

use mcp_identity_host::Headers;
use mcp_identity_proto::mcp::http::{MediaType, is_compressed};

pub const SESSION_ID: &str = "mcp-session-id";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verb {
    Post,
    Delete,
    Options,
    #[default]
    Other,
}

/// The head of a request or a response. Of a repeated header, the first copy counts.
#[derive(Debug, Default)]
pub struct Head<'a> {
    pub verb: Verb,
    pub status: u16,
    pub authority: &'a [u8],
    pub path: &'a [u8],
    pub query: &'a [u8],
    pub user_agent: Option<&'a [u8]>,
    pub has_mcp_header: bool,
    pub session_id: Option<&'a [u8]>,
    pub protocol_version: Option<&'a [u8]>,
    pub mirrored_method: Option<&'a [u8]>,
    pub mirrored_name: Option<&'a [u8]>,
    pub is_compressed: bool,
    pub expects_continue: bool,
    content_type: Option<&'a [u8]>,
    content_length: Option<&'a [u8]>,
}

impl<'a> Head<'a> {
    pub fn of(headers: &'a Headers) -> Self {
        let mut head = Self::default();
        for (name, value) in headers.iter() {
            head.has_mcp_header |= name.starts_with(b"mcp-");
            let is = |known: &str| name == known.as_bytes();
            let first = |field: &mut Option<_>| *field = field.or(Some(value));
            match () {
                () if is(":method") => head.verb = verb(value),
                () if is(":status") => head.status = number(value).unwrap_or_default(),
                () if is(":authority") => head.authority = value,
                () if is(":path") => (head.path, head.query) = split_query(value),
                () if is("user-agent") => first(&mut head.user_agent),
                () if is("content-type") => first(&mut head.content_type),
                () if is("content-length") => first(&mut head.content_length),
                () if is("content-encoding") => head.is_compressed |= is_compressed(value),
                () if is("expect") => head.expects_continue = true,
                () if is(SESSION_ID) && !value.is_empty() => first(&mut head.session_id),
                () if is("mcp-protocol-version") => first(&mut head.protocol_version),
                () if is("mcp-method") => first(&mut head.mirrored_method),
                () if is("mcp-name") => first(&mut head.mirrored_name),
                () => {}
            }
        }
        head
    }

    pub fn media_type(&self) -> MediaType {
        self.content_type.map_or(MediaType::Other, MediaType::of)
    }

    pub fn content_length(&self) -> Option<usize> {
        number(self.content_length?)
    }
}

fn verb(method: &[u8]) -> Verb {
    match method {
        b"POST" => Verb::Post,
        b"DELETE" => Verb::Delete,
        b"OPTIONS" => Verb::Options,
        _ => Verb::Other,
    }
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn split_query(target: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = target.splitn(2, |&byte| byte == b'?');
    let mut next = || parts.next().unwrap_or_default();
    (next(), next())
}
