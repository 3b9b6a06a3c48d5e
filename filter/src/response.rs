//! How a request ended, from the response as it streams past.

use std::ops::ControlFlow;

use mcp_identity_proto::attr;
use mcp_identity_proto::mcp::http::MediaType;
use mcp_identity_proto::mcp::json::Error;
use mcp_identity_proto::mcp::sse::{self, Piece};
use mcp_identity_proto::mcp::{Answer, Message, Reader};

use crate::head::Head;
use crate::record::Fields;
use crate::request::{Reading, Request};

const UNSUPPORTED_VERSION: i64 = -32022;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    /// Holds until an answer comes, since a hang-up gives no callback.
    #[default]
    Interrupted,
    Ok,
    ToolError,
    RpcError,
    HttpError,
    InputRequired,
    Accepted,
    Unread,
}

impl Outcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Interrupted => "interrupted",
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::RpcError => "rpc_error",
            Self::HttpError => "http_error",
            Self::InputRequired => "input_required",
            Self::Accepted => "accepted",
            Self::Unread => "unread",
        }
    }
}

#[derive(Default)]
pub struct Response {
    pub outcome: Outcome,
    pub is_event_stream: bool,
    status: Option<u16>,
    answer: Option<Answer>,
    /// There until the answer is found, or cannot be.
    body: Option<Box<Body>>,
}

struct Body {
    /// Absent when the body is JSON.
    events: Option<sse::Scanner>,
    /// Reads the body, or the data of its current event.
    reader: Reader,
    /// The answer, if it is in the current event.
    found: Option<Answer>,
}

impl Response {
    pub fn start(&mut self, head: &Head<'_>, request: &Request, end: bool) {
        let media_type = head.media_type();
        let is_readable = media_type != MediaType::Other && !head.is_compressed;
        self.status = Some(head.status);
        self.is_event_stream = media_type == MediaType::EventStream;
        self.outcome = match head.status {
            ..200 => Outcome::Unread,
            202 => Outcome::Accepted,
            300.. => Outcome::HttpError,
            _ if !awaits_answer(request, media_type) => Outcome::Ok,
            _ if is_readable || end => Outcome::Interrupted,
            _ => Outcome::Unread,
        };
        let may_hold_answer = request.reading != Reading::NoBody && head.status != 202;
        self.body = (may_hold_answer && is_readable && !end).then(|| {
            Box::new(Body {
                events: self.is_event_stream.then(sse::Scanner::default),
                reader: Reader::of_response(),
                found: None,
            })
        });
    }

    pub fn has_started(&self) -> bool {
        self.status.is_some()
    }

    /// Whether more of the body can still change the record.
    pub fn is_open(&self) -> bool {
        self.body.is_some()
    }

    /// Reads on, and breaks when the rest is of no use.
    pub fn feed(&mut self, mut chunk: &[u8], request: &Request) -> ControlFlow<()> {
        while let Some(body) = &mut self.body {
            let Some(events) = &mut body.events else {
                // One JSON message can only be the answer, whatever its id.
                let result = body.read(chunk, request.is_batch().then_some(request));
                match body.found.take() {
                    Some(answer) => self.conclude(answer),
                    None if result.is_ok() => return ControlFlow::Continue(()),
                    None => self.finish(),
                }
                break;
            };
            match events.next(&mut chunk) {
                None => return ControlFlow::Continue(()),
                Some(Piece::Data(data)) => _ = body.read(data, Some(request)),
                Some(Piece::End { is_message }) => match body.end_event() {
                    Ok(Some(answer)) if is_message => self.conclude(answer),
                    Err(()) if is_message => self.give_up(),
                    _ => {}
                },
            }
        }
        ControlFlow::Break(())
    }

    /// Ends the body.
    pub fn finish(&mut self) {
        let is_json = |body: Box<Body>| body.events.is_none() && !body.reader.is_untouched();
        if self.body.take().is_some_and(is_json) {
            self.give_up();
        }
    }

    /// Notes that what may have been the answer could not be read.
    fn give_up(&mut self) {
        if self.outcome == Outcome::Interrupted {
            self.outcome = Outcome::Unread;
        }
    }

    fn conclude(&mut self, answer: Answer) {
        self.body = None;
        self.outcome = match answer {
            _ if self.outcome == Outcome::HttpError && answer.error_code.is_none() => return,
            Answer {
                has_error: true, ..
            } => Outcome::RpcError,
            _ if answer.is_tool_error => Outcome::ToolError,
            _ if answer.needs_input => Outcome::InputRequired,
            _ => Outcome::Ok,
        };
        self.answer = Some(answer);
    }

    pub fn has_answer(&self) -> bool {
        self.answer.is_some()
    }

    /// The revision in the answer to `initialize`.
    pub fn served_version(&self, request: &Request) -> Option<&str> {
        let served = self.answer.as_ref()?.served_version.as_deref();
        served.filter(|_| request.is_initialize())
    }

    /// Writes the outcome and the revisions. `session_version` is the one remembered for the session.
    pub fn write(&self, request: &Request, session_version: Option<&str>, fields: &mut Fields<'_>) {
        let code = self.answer.as_ref().and_then(|answer| answer.error_code);
        let mut digits = itoa::Buffer::new();
        let error_type = match (self.outcome, code, self.status) {
            (Outcome::RpcError, Some(code), _) => Some(digits.format(code)),
            (Outcome::RpcError, None, _) => Some("_OTHER"),
            (Outcome::HttpError, _, Some(status)) => Some(digits.format(status)),
            (Outcome::ToolError, ..) => Some("tool_error"),
            _ => None,
        };
        fields.text(attr::OUTCOME, Some(self.outcome.as_str()));
        fields.text(attr::ERROR_TYPE, error_type);
        fields.text(attr::RPC_STATUS_CODE, code.and(error_type));

        let (stated, served) = (request.stated_version(), self.served_version(request));
        let in_force = served.or(stated).or(session_version);
        fields.text(attr::PROTOCOL_VERSION, in_force);
        fields.text(attr::SERVED_VERSION, served);
        let mut requested = request.requested_version();
        let mismatch = match &self.answer {
            Some(answer) if code == Some(UNSUPPORTED_VERSION) => {
                requested = stated.or(answer.refused_version.as_deref());
                Some(true)
            }
            _ => served.zip(requested).map(|(a, b)| a != b),
        };
        fields.text(attr::REQUESTED_VERSION, requested);
        if let Some(mismatch) = mismatch {
            let literal = if mismatch { "true" } else { "false" };
            fields.literal(attr::PROTOCOL_MISMATCH, literal);
        }
    }
}

impl Body {
    /// Looks for the answer to `request`, or for any answer if there is no request to match.
    fn read(&mut self, data: &[u8], request: Option<&Request>) -> Result<(), Error> {
        let found = &mut self.found;
        self.reader.feed(data, &mut |message| {
            let is_ours = |request| ids_agree(message, request);
            if found.is_none() && is_answer(message) && request.is_none_or(is_ours) {
                *found = Some(message.answer.clone());
            }
        })
    }

    /// The answer in the event that has just ended, or an error if it looked like a broken one.
    fn end_event(&mut self) -> Result<Option<Answer>, ()> {
        if self.reader.is_untouched() {
            return Ok(None);
        }
        let answer = match (self.reader.finish(), self.found.take()) {
            (Ok(()), found) => Ok(found),
            (Err(_), None) if !is_answer(self.reader.message()) => Ok(None),
            (Err(_), _) => Err(()),
        };
        self.reader.restart_response();
        answer
    }
}

/// Whether a successful response is incomplete until a JSON-RPC answer has come.
fn awaits_answer(request: &Request, media_type: MediaType) -> bool {
    let message = request.message();
    match request.reading {
        Reading::NoBody => false,
        _ if media_type == MediaType::EventStream
            && request.method() == Some("subscriptions/listen") =>
        {
            false
        }
        Reading::Whole => request.is_batch() || (message.has_method && message.has_id),
        _ => true,
    }
}

fn is_answer(message: &Message) -> bool {
    let is_error = message.answer.has_error && message.is_json_rpc;
    !message.has_method && (message.answer.has_result || is_error)
}

/// An answer with no id is about the whole request. The id of a client's own answer is the server's.
fn ids_agree(answer: &Message, request: &Request) -> bool {
    let message = request.message();
    match (&answer.id, &message.id) {
        (Some(theirs), Some(ours)) if message.has_method => theirs == ours,
        _ => true,
    }
}
