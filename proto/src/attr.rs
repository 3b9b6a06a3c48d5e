//! Attribute names. They are public: dashboards and stored traces depend on them.

/// The span tag that carries the filter's record to the collector.
pub const RECORD: &str = "mcp.record";
/// The client's name, from `_meta` or the User-Agent.
pub const CLIENT_NAME: &str = "mcp.client.name";
/// The version that came with the name.
pub const CLIENT_VERSION: &str = "mcp.client.version";
/// `meta`, `user_agent` or `none`.
pub const CLIENT_SOURCE: &str = "mcp.client.source";
/// The name in `initialize`.
pub const DECLARED_NAME: &str = "mcp.client.declared.name";
/// The version in `initialize`.
pub const DECLARED_VERSION: &str = "mcp.client.declared.version";
/// `initialize`, `session` or `caller`.
pub const DECLARED_SOURCE: &str = "mcp.client.declared.source";
/// A vendor's header that tells its products apart.
pub const CLIENT_HINT: &str = "mcp.client.hint";
/// Sorted top-level capability names.
pub const CLIENT_CAPABILITIES: &str = "mcp.client.capabilities";
/// The JSON-RPC method.
pub const METHOD: &str = "mcp.method.name";
/// The tool that is called.
pub const TOOL: &str = "gen_ai.tool.name";
/// The prompt that is fetched.
pub const PROMPT: &str = "gen_ai.prompt.name";
/// The JSON-RPC id, as text.
pub const REQUEST_ID: &str = "jsonrpc.request.id";
/// How many messages an array body holds.
pub const BATCH_SIZE: &str = "mcp.batch.size";
/// `malformed` or `unread`, when the body was not read.
pub const REQUEST_BODY: &str = "mcp.request.body";
/// The revision in force.
pub const PROTOCOL_VERSION: &str = "mcp.protocol.version";
/// The revision that the client asked for.
pub const REQUESTED_VERSION: &str = "mcp.protocol.requested_version";
/// The revision that the server answered with.
pub const SERVED_VERSION: &str = "mcp.protocol.served_version";
/// Whether the client did not get the revision that it asked for.
pub const PROTOCOL_MISMATCH: &str = "mcp.protocol.mismatch";
/// How the request ended.
pub const OUTCOME: &str = "mcp.outcome";
/// The JSON-RPC code, the HTTP status or `tool_error`.
pub const ERROR_TYPE: &str = "error.type";
/// The JSON-RPC error code.
pub const RPC_STATUS_CODE: &str = "rpc.response.status_code";
/// A digest of the server's session id.
pub const SESSION_HASH: &str = "mcp.session.hash";
/// `oauth`, `api_key` or `none`.
pub const AUTH_MODE: &str = "mcp.auth.mode";
/// The verified OAuth client.
pub const AUTH_CLIENT_ID: &str = "mcp.auth.client_id";
/// The verified scopes, sorted.
pub const AUTH_SCOPES: &str = "mcp.auth.scopes";
/// The raw issuer. It never leaves the collector.
pub const AUTH_ISSUER: &str = "mcp.auth.issuer";
/// The raw subject. It never leaves the collector.
pub const AUTH_SUBJECT: &str = "mcp.auth.subject";
/// The raw tenant. It never leaves the collector.
pub const AUTH_TENANT: &str = "mcp.auth.tenant";
/// Starts the name of each value that the operator maps.
pub const CONTEXT_PREFIX: &str = "mcp.context.";
/// Why the tool gate refused the request or its answer.
pub const GATE_REFUSAL: &str = "mcp.gate.refusal";
/// The pseudonym of issuer and subject.
pub const USER_PID: &str = "user_pid";
/// The pseudonym of the tenant.
pub const ACCOUNT_PID: &str = "account_pid";
/// Names the key behind the pseudonyms.
pub const KEY_ID: &str = "mcp.pid.key_id";
/// The product behind the client's names.
pub const CLIENT_FAMILY: &str = "mcp.client.family";
/// A bridge named in the client's name.
pub const CLIENT_VIA: &str = "mcp.client.via";
