//! What each attribute name means to enrichment.

use std::collections::BTreeMap;

use mcp_identity_proto::attr;
use mcp_identity_proto::sanitise::{LONG, SHORT};

use super::names::Names;
use super::vocabulary::{self, header_attributes};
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

/// A name's role, and its number if the table lists it.
#[derive(Clone, Copy)]
pub struct Meaning {
    pub role: Role,
    pub number: Option<u32>,
}

pub struct Roles {
    listed: Names<Meaning>,
    removed_prefixes: Vec<String>,
}

impl Roles {
    pub fn new(privacy: &Privacy, pseudonyms: &Pseudonyms) -> Self {
        let Draft {
            exact,
            removed_prefixes,
        } = Draft::new(privacy, pseudonyms);
        let numbered = exact.iter().zip(0..).map(|((name, &role), number)| {
            (
                &**name,
                Meaning {
                    role,
                    number: Some(number),
                },
            )
        });
        Self {
            listed: Names::new(numbered),
            removed_prefixes,
        }
    }

    /// How many names have a number.
    pub fn listed(&self) -> usize {
        self.listed.len()
    }

    /// The role of a name that the table lists. That covers all raw identity.
    #[inline(always)]
    pub fn listed_role(&self, name: &[u8]) -> Role {
        self.listed
            .get(name)
            .map_or(Role::Unknown, |found| found.role)
    }

    #[inline(always)]
    pub fn meaning(&self, name: &[u8]) -> Meaning {
        self.listed.get(name).unwrap_or_else(|| self.unlisted(name))
    }

    fn unlisted(&self, name: &[u8]) -> Meaning {
        let removed =
            (self.removed_prefixes.iter()).any(|prefix| name.starts_with(prefix.as_bytes()));
        let role = if removed {
            Role::Removed
        } else {
            Role::Unknown
        };
        Meaning { role, number: None }
    }
}

/// The table while it is built. A later role replaces an earlier one.
#[derive(Default)]
struct Draft {
    exact: BTreeMap<String, Role>,
    removed_prefixes: Vec<String>,
}

impl Draft {
    fn new(privacy: &Privacy, pseudonyms: &Pseudonyms) -> Self {
        let mut roles = Self::default();
        roles.add_read_names();
        let keep = privacy.keep_session_ids;
        roles.add(Role::SessionId { keep }, vocabulary::SESSION_IDS);
        roles.add(
            Role::SessionId { keep },
            &header_attributes(&["mcp-session-id"]),
        );
        roles.remove(&header_attributes(vocabulary::CREDENTIAL_HEADERS));
        if !privacy.keep_url_queries {
            roles.remove(vocabulary::QUERIES);
        }
        if !privacy.keep_client_addresses {
            roles.remove(vocabulary::ADDRESSES);
            roles.remove(&header_attributes(vocabulary::ADDRESS_HEADERS));
        }
        if !privacy.keep_payloads {
            roles.remove(vocabulary::PAYLOADS);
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
        self.add(Role::Harmless, vocabulary::HARMLESS);
        self.add(Role::Url, vocabulary::URLS);
        self.add(Role::UserAgent, vocabulary::USER_AGENTS);
        self.add(Role::UserAgent, &header_attributes(&["user-agent"]));
    }

    fn add(&mut self, role: Role, names: &[impl AsRef<str>]) {
        (self.exact).extend(names.iter().map(|name| (name.as_ref().to_owned(), role)));
    }

    fn remove(&mut self, patterns: &[impl AsRef<str>]) {
        for pattern in patterns {
            let Some(prefix) = pattern.as_ref().strip_suffix('*') else {
                self.add(Role::Removed, &[pattern]);
                continue;
            };
            self.removed_prefixes.push(prefix.to_owned());
            for (_, role) in self
                .exact
                .iter_mut()
                .filter(|(name, _)| name.starts_with(prefix))
            {
                *role = Role::Removed;
            }
        }
    }
}
