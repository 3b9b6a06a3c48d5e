//! The names under which Envoy and other instrumentation record what enrichment looks for.
//!
//! A final `*` matches any ending.

pub const URLS: &[&str] = &[
    "http.url",
    "http.target",
    "url.full",
    "url.original",
    "url.path",
    "http.path",
    "mcp.resource.uri",
];
pub const QUERIES: &[&str] = &[
    "url.query",
    "url.fragment",
    "http.query",
    "http.query.string",
];
pub const USER_AGENTS: &[&str] = &[
    "user_agent",
    "user_agent.original",
    "http.user_agent",
    "http.useragent",
];
pub const ADDRESSES: &[&str] = &[
    "peer.address",
    "peer.ipv4",
    "peer.ipv6",
    "peer.port",
    "client.address",
    "client.port",
    "client.ip",
    "client.socket.address",
    "client.socket.port",
    "network.peer.address",
    "network.peer.port",
    "net.peer.ip",
    "net.peer.port",
    "net.sock.peer.addr",
    "net.sock.peer.port",
    "source.address",
    "source.port",
    "http.client_ip",
    "http.remote_addr",
];
pub const ADDRESS_HEADERS: &[&str] = &[
    "x-forwarded-for",
    "forwarded",
    "x-real-ip",
    "x-envoy-external-address",
    "cf-connecting-ip",
    "true-client-ip",
];
pub const SESSION_IDS: &[&str] = &[
    "mcp.session.id",
    "mcp.session_id",
    "mcp.sessionId",
    "session.id",
];
pub const PAYLOADS: &[&str] = &[
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.arguments.*",
    "gen_ai.tool.call.result",
    "gen_ai.tool.call.result.*",
    "mcp.request.argument.*",
    "mcp.request.arguments",
    "mcp.request.arguments.*",
    "mcp.tool.arguments",
    "mcp.tool.arguments.*",
    "mcp.tool.result",
    "mcp.tool.result.*",
    "mcp.response.value",
    "traceloop.entity.input",
    "traceloop.entity.output",
    "http.request.header.mcp-param-*",
    "http.request.header.mcp_param_*",
];
/// A token holds the raw subject, so no setting keeps these.
pub const CREDENTIAL_HEADERS: &[&str] = &[
    "authorization",
    "proxy-authorization",
    "cookie",
    "set-cookie",
    "x-api-key",
    "api-key",
];
pub const HARMLESS: &[&str] = &[
    "node_id",
    "zone",
    "guid:x-request-id",
    "downstream_cluster",
    "upstream_cluster",
    "upstream_cluster.name",
    "upstream_address",
    "http.protocol",
    "request_size",
    "response_size",
    "response_flags",
    "error",
    "istio.mesh_id",
    "istio.canonical_revision",
    "istio.canonical_service",
    "istio.cluster_id",
    "istio.namespace",
    "mcp.batch.size",
    "rpc.response.status_code",
];

/// The names under which instrumentation records these headers.
pub fn header_attributes(headers: &[&str]) -> Vec<String> {
    let spellings = headers
        .iter()
        .flat_map(|name| [(*name).to_owned(), name.replace('-', "_")]);
    let sides = |name| ["request", "response"].map(|side| format!("http.{side}.header.{name}"));
    spellings.flat_map(sides).collect()
}
