//! The few fields of a JSON-RPC message that say who calls, what for, and how it ended.

use super::Capabilities;

/// What was read of one message. Text is sanitised, a field of the wrong type is absent, and of a
/// repeated key the last counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// Whether it has a `jsonrpc` or `id` key, which other JSON with an `error` key lacks.
    pub is_json_rpc: bool,
    /// Whether it has an `id` that is a string or a number, even if sanitising leaves nothing.
    pub has_id: bool,
    /// Whether it has a `method` that is a string.
    pub has_method: bool,
    /// `method`, of a request.
    pub method: Option<String>,
    /// `id`, a string or a number.
    pub id: Option<String>,
    /// `params.name`: the tool or prompt.
    pub name: Option<String>,
    /// The handshake in `params`, where `initialize` has it.
    pub params: Handshake,
    /// The handshake in `params._meta`, where every request has it from 2026-07-28.
    pub meta: Handshake,
    /// `result` and `error`.
    pub answer: Answer,
}

/// What a client says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handshake {
    /// Its name and version.
    pub client: ClientInfo,
    /// The revision that it asks for.
    pub protocol_version: Option<String>,
    /// What it can do.
    pub capabilities: Option<Capabilities>,
}

/// A `clientInfo` object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientInfo {
    /// `name`.
    pub name: Option<String>,
    /// `version`.
    pub version: Option<String>,
}

/// What a response holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Whether there is a `result`, of any type.
    pub has_result: bool,
    /// `result.isError`.
    pub is_tool_error: bool,
    /// Whether `result.resultType` is `input_required`.
    pub needs_input: bool,
    /// `result.protocolVersion`.
    pub served_version: Option<String>,
    /// Whether there is an `error` object.
    pub has_error: bool,
    /// `error.code`, when it is an integer.
    pub error_code: Option<i64>,
    /// `error.data.requested`: the revision that the server refused.
    pub refused_version: Option<String>,
}

/// Whether MCP defines `method`, or the group that it is in.
pub fn is_mcp_method(method: &str) -> bool {
    match method.split_once('/') {
        None => matches!(method, "initialize" | "ping"),
        Some((group, _)) => matches!(
            group,
            "tools"
                | "prompts"
                | "resources"
                | "notifications"
                | "completion"
                | "logging"
                | "tasks"
                | "server"
                | "subscriptions"
        ),
    }
}
