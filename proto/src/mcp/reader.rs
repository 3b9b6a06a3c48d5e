//! Picks the fields of [`Message`] out of a streaming body.

use std::borrow::Cow;

use super::json::{Error, Kind, Scanner, Visitor};
use super::{Capabilities, ClientInfo, Handshake, Message, Text, is_mcp_method};
use crate::sanitise;

/// Reads a body that holds one message, or an array of them.
#[derive(Debug)]
pub struct Reader {
    scanner: Scanner,
    cursor: Cursor,
}

impl Reader {
    /// Reads what a client sends: everything but `result` and `error`. Of an array it reads the
    /// first member, and of the rest only whether one has an MCP method.
    pub fn of_request() -> Self {
        Self::new(false)
    }

    /// Reads what a server sends: everything but `params` and the method's name, of every message.
    pub fn of_response() -> Self {
        Self::new(true)
    }

    fn new(is_response: bool) -> Self {
        let cursor = Cursor {
            is_response,
            ..Cursor::default()
        };
        let scanner = Scanner::default();
        Self { scanner, cursor }
    }

    /// Reads the next chunk, and calls `each` with every message that ends in it. A value that is
    /// not an object gives an empty message.
    pub fn feed(&mut self, chunk: &[u8], each: &mut dyn FnMut(&Message)) -> Result<(), Error> {
        let cursor = &mut self.cursor;
        self.scanner.feed(chunk, &mut Picker { cursor, each })
    }

    /// Ends the body, which must have held one whole document.
    pub fn finish(&mut self) -> Result<(), Error> {
        let (cursor, each) = (&mut self.cursor, &mut |_: &Message| ());
        self.scanner.finish(&mut Picker { cursor, each })
    }

    /// Starts on another document, with no more copying than a response needs.
    pub fn restart_response(&mut self) {
        let Cursor {
            message,
            batch_size,
            within,
            ..
        } = &mut self.cursor;
        (message.is_json_rpc, message.has_id, message.has_method) = (false, false, false);
        (message.id, message.answer) = Default::default();
        (*batch_size, *within) = (None, Node::Outside);
        self.scanner.restart();
    }

    /// Whether the document has ended, with no error so far.
    pub fn is_complete(&self) -> bool {
        self.scanner.is_complete()
    }

    /// Whether it has been neither fed a byte nor finished.
    pub fn is_untouched(&self) -> bool {
        self.scanner.is_untouched()
    }

    /// The latest message, or what has been read of it.
    pub fn message(&self) -> &Message {
        &self.cursor.message
    }

    /// Whether the first message of a request, or any later one, has an MCP method.
    pub fn has_mcp_method(&self) -> bool {
        let first = self.cursor.message.method.as_deref();
        first.is_some_and(is_mcp_method) || self.cursor.has_later_mcp_method
    }

    /// How many members have begun, if the body is an array.
    pub fn batch_size(&self) -> Option<u64> {
        self.cursor.batch_size
    }
}

#[derive(Debug, Default)]
struct Cursor {
    is_response: bool,
    message: Message,
    batch_size: Option<u64>,
    has_later_mcp_method: bool,
    /// The innermost container that is being read.
    within: Node,
    /// The member of it whose value comes next.
    member: Node,
}

/// A place in the body.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Node {
    #[default]
    Outside,
    Message,
    JsonRpc,
    Method,
    ServersMethod,
    LaterMessage,
    LaterMethod,
    Id,
    Name,
    Handshake(Origin),
    ProtocolVersion(Origin),
    Capabilities(Origin),
    Client(Origin),
    ClientName(Origin),
    ClientVersion(Origin),
    Result,
    IsError,
    ResultType,
    ServedVersion,
    Error,
    ErrorCode,
    ErrorData,
    RefusedVersion,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Params,
    Meta,
}

impl Node {
    fn member(self, key: &[u8], is_response: bool) -> Node {
        use Origin::{Meta, Params};
        let is = |name: &str| key == name.as_bytes();
        match self {
            Node::Message if is("jsonrpc") => Node::JsonRpc,
            Node::Message if is("method") && is_response => Node::ServersMethod,
            Node::Message if is("method") => Node::Method,
            Node::Message if is("id") => Node::Id,
            Node::Message if is("params") && !is_response => Node::Handshake(Params),
            Node::Message if is("result") && is_response => Node::Result,
            Node::Message if is("error") && is_response => Node::Error,
            Node::LaterMessage if is("method") => Node::LaterMethod,
            Node::Handshake(Params) if is("name") => Node::Name,
            Node::Handshake(Params) if is("_meta") => Node::Handshake(Meta),
            Node::Handshake(Params) if is("clientInfo") => Node::Client(Params),
            Node::Handshake(Params) if is("capabilities") => Node::Capabilities(Params),
            Node::Handshake(Params) if is("protocolVersion") => Node::ProtocolVersion(Params),
            Node::Handshake(Meta) => match key.strip_prefix(b"io.modelcontextprotocol/") {
                Some(key) if key == b"clientInfo" => Node::Client(Meta),
                Some(key) if key == b"clientCapabilities" => Node::Capabilities(Meta),
                Some(key) if key == b"protocolVersion" => Node::ProtocolVersion(Meta),
                _ => Node::Other,
            },
            Node::Client(origin) if is("name") => Node::ClientName(origin),
            Node::Client(origin) if is("version") => Node::ClientVersion(origin),
            Node::Result if is("isError") => Node::IsError,
            Node::Result if is("resultType") => Node::ResultType,
            Node::Result if is("protocolVersion") => Node::ServedVersion,
            Node::Error if is("code") => Node::ErrorCode,
            Node::Error if is("data") => Node::ErrorData,
            Node::ErrorData if is("requested") => Node::RefusedVersion,
            _ => Node::Other,
        }
    }

    fn parent(self) -> Node {
        match self {
            Node::Handshake(Origin::Params) | Node::Result | Node::Error => Node::Message,
            Node::Handshake(Origin::Meta) => Node::Handshake(Origin::Params),
            Node::Client(origin) | Node::Capabilities(origin) => Node::Handshake(origin),
            Node::ErrorData => Node::Error,
            _ => Node::Outside,
        }
    }
}

impl Message {
    fn handshake(&mut self, origin: Origin) -> &mut Handshake {
        match origin {
            Origin::Params => &mut self.params,
            Origin::Meta => &mut self.meta,
        }
    }

    fn text_field(&mut self, node: Node) -> Option<&mut Option<String>> {
        Some(match node {
            Node::Method => &mut self.method,
            Node::Id => &mut self.id,
            Node::Name => &mut self.name,
            Node::ProtocolVersion(origin) => &mut self.handshake(origin).protocol_version,
            Node::ClientName(origin) => &mut self.handshake(origin).client.name,
            Node::ClientVersion(origin) => &mut self.handshake(origin).client.version,
            Node::ServedVersion => &mut self.answer.served_version,
            Node::RefusedVersion => &mut self.answer.refused_version,
            _ => return None,
        })
    }

    /// Forgets what an earlier key of the same name gave, and says whether to read this value.
    fn begin(&mut self, node: Node, kind: Kind) -> bool {
        let is_object = kind == Kind::Object;
        self.is_json_rpc |= matches!(node, Node::JsonRpc | Node::Id);
        match node {
            Node::Id => self.has_id = matches!(kind, Kind::String | Kind::Number),
            Node::Method | Node::ServersMethod => self.has_method = kind == Kind::String,
            _ => {}
        }
        if let Some(field) = self.text_field(node) {
            *field = None;
            return kind == Kind::String || (kind == Kind::Number && node == Node::Id);
        }
        match node {
            Node::Handshake(Origin::Params) => {
                (self.name, self.params, self.meta) = Default::default();
            }
            Node::Handshake(Origin::Meta) => self.meta = Handshake::default(),
            Node::Client(origin) => self.handshake(origin).client = ClientInfo::default(),
            Node::Capabilities(origin) => {
                self.handshake(origin).capabilities = is_object.then(Capabilities::default);
            }
            Node::Result => {
                let answer = &mut self.answer;
                answer.has_result = true;
                answer.served_version = None;
                (answer.is_tool_error, answer.needs_input) = (false, false);
            }
            Node::Error => {
                self.answer.has_error = is_object;
                (self.answer.error_code, self.answer.refused_version) = (None, None);
            }
            Node::ErrorData => self.answer.refused_version = None,
            Node::IsError => {
                self.answer.is_tool_error = kind == Kind::True;
                return false;
            }
            Node::ResultType => {
                self.answer.needs_input = false;
                return kind == Kind::String;
            }
            Node::LaterMethod => return kind == Kind::String,
            Node::ErrorCode => {
                self.answer.error_code = None;
                return kind == Kind::Number;
            }
            _ => return false,
        }
        is_object
    }
}

struct Picker<'a> {
    cursor: &'a mut Cursor,
    each: &'a mut dyn FnMut(&Message),
}

impl Visitor for Picker<'_> {
    fn begin(&mut self, kind: Kind, _at: usize) -> bool {
        let cursor = &mut *self.cursor;
        if cursor.within != Node::Outside {
            let wanted = cursor.message.begin(cursor.member, kind);
            if wanted && kind == Kind::Object {
                cursor.within = cursor.member;
            }
            return wanted;
        }
        match &mut cursor.batch_size {
            Some(size) => {
                *size += 1;
                if *size > 1 && !cursor.is_response {
                    let is_wanted = kind == Kind::Object && !cursor.has_later_mcp_method;
                    if is_wanted {
                        cursor.within = Node::LaterMessage;
                    }
                    return is_wanted;
                }
                cursor.message = Message::default();
            }
            None if kind == Kind::Array => {
                cursor.batch_size = Some(0);
                return true;
            }
            None => {}
        }
        match kind {
            Kind::Object => cursor.within = Node::Message,
            _ => (self.each)(&cursor.message),
        }
        kind == Kind::Object
    }

    fn key(&mut self, key: Text<'_>) {
        let cursor = &mut *self.cursor;
        let name = key.exact().unwrap_or_default();
        cursor.member = cursor.within.member(name, cursor.is_response);
        if let Node::Capabilities(origin) = cursor.within
            && let Some(capabilities) = &mut cursor.message.handshake(origin).capabilities
        {
            capabilities.insert(&key);
        }
    }

    fn scalar(&mut self, text: Text<'_>, _end: usize) {
        let Cursor {
            message, member, ..
        } = &mut *self.cursor;
        if let Some(field) = message.text_field(*member) {
            let limit = match member {
                Node::Name => sanitise::LONG,
                _ => sanitise::SHORT,
            };
            *field = text.sanitised(limit).map(Cow::into_owned);
        } else if *member == Node::LaterMethod {
            let method = text.sanitised(sanitise::SHORT);
            self.cursor.has_later_mcp_method |= method.as_deref().is_some_and(is_mcp_method);
        } else if *member == Node::ResultType {
            message.answer.needs_input = text.exact() == Some(b"input_required");
        } else if *member == Node::ErrorCode {
            let digits = text.exact().and_then(|code| str::from_utf8(code).ok());
            message.answer.error_code = digits.and_then(|code| code.parse().ok());
        }
    }

    fn close(&mut self, _end: usize) {
        let cursor = &mut *self.cursor;
        if cursor.within == Node::Message {
            (self.each)(&cursor.message);
        }
        cursor.within = cursor.within.parent();
    }
}
