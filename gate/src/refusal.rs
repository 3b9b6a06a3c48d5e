//! What the client gets in place of the server's answer. Of the client's own text, only the id is echoed.

use mcp_identity_host::{Host, refusal};
use mcp_identity_proto::mcp::Text;
use mcp_identity_proto::mcp::json::Kind;

use crate::cause::Cause;
use crate::config::Auth;
use crate::rules::is_scope_token;

/// A JSON-RPC id, as JSON.
#[derive(Clone, Debug)]
pub struct Id(String);

impl Id {
    /// `None` for what is neither a string nor a number, or cannot be given back exactly.
    pub fn new(kind: Kind, text: &Text<'_>) -> Option<Self> {
        let text = str::from_utf8(text.exact()?).ok()?;
        match kind {
            Kind::Number => Some(Self(text.to_owned())),
            Kind::String => serde_json::to_string(text).ok().map(Self),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Refusal {
    pub cause: Cause,
    /// The scopes that would let the request through.
    pub scopes: Vec<String>,
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        let scopes = Vec::new();
        Self { cause, scopes }
    }
}

impl Refusal {
    pub fn send(&self, host: &impl Host, auth: &Auth, id: Option<&Id>) {
        let challenge = self.challenge(auth);
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(challenge.as_deref().map(|text| ("www-authenticate", text)));
        let wording = self.cause.wording();
        refusal::mark_reply(host, wording.code);
        host.reply(wording.status, &headers, self.to_json(id).as_bytes());
    }

    /// The JSON-RPC error, on one line.
    pub fn to_json(&self, id: Option<&Id>) -> String {
        let wording = self.cause.wording();
        let (code, message, slug) = (wording.code, wording.message, wording.slug);
        let id = id.map_or("null", |id| &id.0);
        let scopes = match serde_json::to_string(&self.scopes) {
            Ok(list) if !self.scopes.is_empty() => format!(r#","scopes":{list}"#),
            _ => String::new(),
        };
        let data = format!(r#"{{"reason":"{slug}"{scopes}}}"#);
        let error = format!(r#"{{"code":{code},"message":"{message}","data":{data}}}"#);
        format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
    }

    /// As in RFC 6750, where a request with no credentials gets no error code.
    fn challenge(&self, auth: &Auth) -> Option<String> {
        let error = match self.cause {
            Cause::NoToken => "",
            Cause::InvalidToken => "invalid_token",
            Cause::InsufficientScope | Cause::UnlistedTool => "insufficient_scope",
            _ => return None,
        };
        let scopes = self.scopes.iter().map(String::as_str);
        let scopes: Vec<_> = scopes.filter(|scope| is_scope_token(scope)).collect();
        let metadata = auth.resource_metadata.as_deref().unwrap_or_default();
        let parameters: Vec<_> = [
            ("error", error),
            ("scope", &scopes.join(" ")),
            ("resource_metadata", metadata),
        ]
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!(r#" {name}="{value}""#))
        .collect();
        Some(format!("Bearer{}", parameters.join(",")))
    }
}
