//! What each attribute name means to enrichment.

use foldhash::HashMap;
use mcp_identity_proto::attr;
use mcp_identity_proto::sanitise::{LONG, SHORT};

use crate::config::{Privacy, Pseudonyms};

macro_rules! texts {
    ($($variant:ident: $name:ident, $limit:ident;)+) => {
        /// Our own attributes that hold sanitised text.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Text {
            $($variant),+
        }

        /// Each one's name and most characters, in the order of `text as usize`.
        pub const TEXTS: &[(Text, &str, usize)] = &[$((Text::$variant, attr::$name, $limit)),+];
    };
}

texts! {
    ClientName: CLIENT_NAME, SHORT;
    ClientVersion: CLIENT_VERSION, SHORT;
    ClientSource: CLIENT_SOURCE, SHORT;
    DeclaredName: DECLARED_NAME, SHORT;
    DeclaredVersion: DECLARED_VERSION, SHORT;
    DeclaredSource: DECLARED_SOURCE, SHORT;
    Hint: CLIENT_HINT, SHORT;
    Method: METHOD, SHORT;
    Tool: TOOL, LONG;
    Prompt: PROMPT, LONG;
    RequestId: REQUEST_ID, SHORT;
    RequestBody: REQUEST_BODY, SHORT;
    ProtocolVersion: PROTOCOL_VERSION, SHORT;
    RequestedVersion: REQUESTED_VERSION, SHORT;
    ServedVersion: SERVED_VERSION, SHORT;
    Outcome: OUTCOME, SHORT;
    ErrorType: ERROR_TYPE, LONG;
    GateRefusal: GATE_REFUSAL, SHORT;
    SessionHash: SESSION_HASH, SHORT;
    AuthMode: AUTH_MODE, SHORT;
    ClientId: AUTH_CLIENT_ID, LONG;
    UserPid: USER_PID, LONG;
    AccountPid: ACCOUNT_PID, LONG;
    KeyId: KEY_ID, LONG;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// These four leave every span.
    Record,
    Issuer,
    Subject,
    Tenant,

    /// An MCP span loses these.
    Removed,
    SessionId {
        keep: bool,
    },
    Url,
    UserAgent,

    Text(Text),
    /// Another library's name for one of ours, read when ours is absent.
    StandIn(Text),
    /// Always computed anew.
    Computed,
    Capabilities,
    Scopes,
    Mismatch,
    HttpStatus,
    HttpMethod,
    Component,
    /// Known to say nothing about the user.
    Harmless,
    Unknown,
}

impl Role {
    pub fn is_raw_identity(self) -> bool {
        matches!(
            self,
            Self::Record | Self::Issuer | Self::Subject | Self::Tenant
        )
    }

    pub fn is_private(self) -> bool {
        matches!(self, Self::Removed | Self::SessionId { keep: false })
    }
}

#[rustfmt::skip]
mod names {
    pub const URLS: &[&str] = &[
        "http.url", "http.target", "url.full", "url.original", "url.path", "http.path", "mcp.resource.uri",
    ];
    pub const QUERIES: &[&str] = &["url.query", "url.fragment", "http.query", "http.query.string"];
    pub const USER_AGENTS: &[&str] = &["user_agent", "user_agent.original", "http.user_agent", "http.useragent"];
    pub const ADDRESSES: &[&str] = &[
        "peer.address", "peer.ipv4", "peer.ipv6", "peer.port", "client.address", "client.port", "client.ip",
        "client.socket.address", "client.socket.port", "network.peer.address", "network.peer.port",
        "net.peer.ip", "net.peer.port", "net.sock.peer.addr", "net.sock.peer.port", "source.address",
        "source.port", "http.client_ip", "http.remote_addr",
    ];
    pub const ADDRESS_HEADERS: &[&str] = &[
        "x-forwarded-for", "forwarded", "x-real-ip", "x-envoy-external-address", "cf-connecting-ip", "true-client-ip",
    ];
    pub const SESSION_IDS: &[&str] = &["mcp.session.id", "mcp.session_id", "mcp.sessionId", "session.id"];
    pub const PAYLOADS: &[&str] = &[
        "gen_ai.tool.call.arguments", "gen_ai.tool.call.arguments.*", "gen_ai.tool.call.result",
        "gen_ai.tool.call.result.*", "mcp.request.argument.*", "mcp.tool.arguments", "mcp.tool.arguments.*",
        "mcp.tool.result", "mcp.tool.result.*", "mcp.response.value", "traceloop.entity.input",
        "traceloop.entity.output", "http.request.header.mcp-param-*", "http.request.header.mcp_param_*",
    ];
    /// A token holds the raw subject, so no setting keeps these.
    pub const CREDENTIAL_HEADERS: &[&str] = &[
        "authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "api-key",
    ];
    pub const HARMLESS: &[&str] = &[
        "node_id", "zone", "guid:x-request-id", "downstream_cluster", "upstream_cluster", "upstream_cluster.name",
        "upstream_address", "http.protocol", "request_size", "response_size", "response_flags", "error",
        "istio.mesh_id", "istio.canonical_revision", "istio.canonical_service", "istio.cluster_id",
        "istio.namespace", "mcp.batch.size", "rpc.response.status_code",
    ];
}

/// The names under which instrumentation records these headers.
fn header_attributes(headers: &[&str]) -> Vec<String> {
    let spellings = headers
        .iter()
        .flat_map(|name| [(*name).to_owned(), name.replace('-', "_")]);
    let sides = |name| ["request", "response"].map(|side| format!("http.{side}.header.{name}"));
    spellings.flat_map(sides).collect()
}

/// A name's role, and its number if the table lists it.
#[derive(Clone, Copy)]
pub struct Meaning {
    pub role: Role,
    pub number: Option<usize>,
}

#[derive(Default)]
pub struct Roles {
    exact: HashMap<Box<[u8]>, Meaning>,
    removed_prefixes: Vec<Box<[u8]>>,
}

impl Roles {
    pub fn new(privacy: &Privacy, pseudonyms: &Pseudonyms) -> Self {
        let mut roles = Self::default();
        roles.add_read_names();
        let keep = privacy.keep_session_ids;
        roles.add(Role::SessionId { keep }, names::SESSION_IDS);
        roles.add(
            Role::SessionId { keep },
            &header_attributes(&["mcp-session-id"]),
        );
        roles.remove(&header_attributes(names::CREDENTIAL_HEADERS));
        if !privacy.keep_url_queries {
            roles.remove(names::QUERIES);
        }
        if !privacy.keep_client_addresses {
            roles.remove(names::ADDRESSES);
            roles.remove(&header_attributes(names::ADDRESS_HEADERS));
        }
        if !privacy.keep_payloads {
            roles.remove(names::PAYLOADS);
        }
        roles.remove(&privacy.remove);

        // Last, so that no setting can give these another role.
        roles.add(Role::Tenant, &pseudonyms.tenant_attributes);
        roles.add(Role::Issuer, &pseudonyms.issuer_attributes);
        roles.add(Role::Subject, &pseudonyms.subject_attributes);
        roles.add(Role::Tenant, &[attr::AUTH_TENANT]);
        roles.add(Role::Issuer, &[attr::AUTH_ISSUER]);
        roles.add(Role::Subject, &[attr::AUTH_SUBJECT]);
        roles.add(Role::Record, &[attr::RECORD]);
        roles
    }

    fn add_read_names(&mut self) {
        for (text, name, _) in TEXTS {
            self.add(Role::Text(*text), &[name]);
        }
        self.add(Role::StandIn(Text::ClientName), &["mcp.client_name"]);
        self.add(Role::StandIn(Text::ClientVersion), &["mcp.client_version"]);
        self.add(Role::Computed, &[attr::CLIENT_FAMILY, attr::CLIENT_VIA]);
        self.add(Role::Capabilities, &[attr::CLIENT_CAPABILITIES]);
        self.add(Role::Scopes, &[attr::AUTH_SCOPES]);
        self.add(Role::Mismatch, &[attr::PROTOCOL_MISMATCH]);
        self.add(
            Role::HttpStatus,
            &["http.status_code", "http.response.status_code"],
        );
        self.add(Role::HttpMethod, &["http.method", "http.request.method"]);
        self.add(Role::Component, &["component"]);
        self.add(Role::Harmless, names::HARMLESS);
        self.add(Role::Url, names::URLS);
        self.add(Role::UserAgent, names::USER_AGENTS);
        self.add(Role::UserAgent, &header_attributes(&["user-agent"]));
    }

    fn add(&mut self, role: Role, names: &[impl AsRef<str>]) {
        for name in names {
            let number = Some(self.exact.len());
            let entry = self.exact.entry(name.as_ref().as_bytes().into());
            entry.or_insert(Meaning { role, number }).role = role;
        }
    }

    fn remove(&mut self, patterns: &[impl AsRef<str>]) {
        for pattern in patterns {
            let Some(prefix) = pattern.as_ref().strip_suffix('*') else {
                self.add(Role::Removed, &[pattern]);
                continue;
            };
            self.removed_prefixes.push(prefix.as_bytes().into());
            let listed = self.exact.iter_mut();
            for (_, meaning) in listed.filter(|(name, _)| name.starts_with(prefix.as_bytes())) {
                meaning.role = Role::Removed;
            }
        }
    }

    /// How many names have a number.
    pub fn listed(&self) -> usize {
        self.exact.len()
    }

    /// The role of a name that the table lists. That covers all raw identity.
    #[inline]
    pub fn listed_role(&self, name: &[u8]) -> Role {
        self.exact
            .get(name)
            .map_or(Role::Unknown, |found| found.role)
    }

    #[inline]
    pub fn meaning(&self, name: &[u8]) -> Meaning {
        self.exact.get(name).copied().unwrap_or_else(|| {
            let removed = self
                .removed_prefixes
                .iter()
                .any(|prefix| name.starts_with(prefix));
            let role = if removed {
                Role::Removed
            } else {
                Role::Unknown
            };
            Meaning { role, number: None }
        })
    }
}
