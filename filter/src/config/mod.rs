//! The filter's configuration.

mod source;

use std::collections::BTreeMap;

use mcp_identity_host::metadata::Claim;
use mcp_identity_proto::attr;
use serde::Deserialize;

pub use source::{HeaderName, Source};

const MAX_CAPACITY: u32 = 1 << 20;

/// What `expose` accepts, beside the configured context.
const EXPOSABLE: [&str; 26] = [
    attr::CLIENT_NAME,
    attr::CLIENT_VERSION,
    attr::CLIENT_SOURCE,
    attr::DECLARED_NAME,
    attr::DECLARED_VERSION,
    attr::DECLARED_SOURCE,
    attr::CLIENT_HINT,
    attr::CLIENT_CAPABILITIES,
    attr::METHOD,
    attr::TOOL,
    attr::PROMPT,
    attr::REQUEST_ID,
    attr::BATCH_SIZE,
    attr::REQUEST_BODY,
    attr::PROTOCOL_VERSION,
    attr::REQUESTED_VERSION,
    attr::SERVED_VERSION,
    attr::PROTOCOL_MISMATCH,
    attr::OUTCOME,
    attr::ERROR_TYPE,
    attr::RPC_STATUS_CODE,
    attr::SESSION_HASH,
    attr::AUTH_MODE,
    attr::AUTH_CLIENT_ID,
    attr::AUTH_SCOPES,
    attr::GATE_REFUSAL,
];

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub paths: Vec<String>,
    pub hold_headers: bool,
    pub hold_limit: usize,
    pub expose: Vec<String>,
    pub hint_headers: Vec<HeaderName>,
    pub auth: Auth,
    pub context: BTreeMap<ContextAttribute, Source>,
    pub declared: Declared,
    pub session_tag: SessionTag,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            paths: Vec::new(),
            hold_headers: false,
            hold_limit: 16384,
            expose: vec![attr::CLIENT_NAME.into(), attr::CLIENT_VERSION.into()],
            hint_headers: vec![HeaderName("x-anthropic-client".into())],
            auth: Auth::default(),
            context: BTreeMap::new(),
            declared: Declared::default(),
            session_tag: SessionTag::Off,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub jwt_key: String,
    pub tenant_claim: Option<Claim>,
    /// Tried in order, when there is no verified JWT.
    pub sources: Vec<AuthSource>,
}

impl Default for Auth {
    fn default() -> Self {
        Self {
            jwt_key: "payload".into(),
            tenant_claim: None,
            sources: Vec::new(),
        }
    }
}

/// Where a filter other than `jwt_authn` leaves the caller that it verified.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuthSource {
    pub mode: AuthMode,
    pub issuer: Source,
    pub subject: Source,
    #[serde(default)]
    pub tenant: Source,
    #[serde(default)]
    pub client_id: Source,
    #[serde(default)]
    pub scopes: Source,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthMode {
    Oauth,
    ApiKey,
}

/// How declared clients are remembered.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    pub by_caller: bool,
    pub capacity: u32,
    pub session_idle_seconds: u32,
}

impl Default for Declared {
    fn default() -> Self {
        Self {
            by_caller: true,
            capacity: 32768,
            session_idle_seconds: 24 * 60 * 60,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "FlagOrWord")]
pub enum SessionTag {
    Off,
    /// Honours tags and hands out none: the step between off and on that breaks no session.
    Accept,
    On,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, false or \"accept\"")]
enum FlagOrWord {
    Flag(bool),
    Word(String),
}

impl TryFrom<FlagOrWord> for SessionTag {
    type Error = &'static str;

    fn try_from(value: FlagOrWord) -> Result<Self, Self::Error> {
        match value {
            FlagOrWord::Flag(false) => Ok(Self::Off),
            FlagOrWord::Flag(true) => Ok(Self::On),
            FlagOrWord::Word(word) if word == "accept" => Ok(Self::Accept),
            FlagOrWord::Word(_) => Err("expected true, false or \"accept\""),
        }
    }
}

/// `mcp.context.<name>`, which needs no escaping in JSON.
#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct ContextAttribute(pub String);

impl TryFrom<String> for ContextAttribute {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(format!(
                "`{name}` must be 1 to 64 letters, digits, `_`, `-` or `.`"
            ));
        }
        Ok(Self([attr::CONTEXT_PREFIX, &name].concat()))
    }
}

impl Config {
    pub fn parse(configuration: &[u8]) -> Result<Self, String> {
        let mut config: Self = mcp_identity_host::config::parse(configuration)?;
        config.expose.sort_unstable();
        config.expose.dedup();
        config.check()?;
        Ok(config)
    }

    /// Whether the filter looks at a request for `path`, which has no query.
    pub fn covers(&self, path: &[u8]) -> bool {
        let is_prefix = |prefix: &String| path.starts_with(prefix.as_bytes());
        self.paths.is_empty() || self.paths.iter().any(is_prefix)
    }

    fn check(&self) -> Result<(), String> {
        let is_path = |path: &&String| path.starts_with('/') && !path.contains(['?', '*']);
        if let Some(path) = self.paths.iter().find(|path| !is_path(path)) {
            return Err(format!(
                "paths: `{path}` must be a plain prefix, such as /mcp, with no `?` or `*`"
            ));
        }
        if self.auth.jwt_key.is_empty() {
            return Err("auth.jwt_key: give jwt_authn's payload_in_metadata".into());
        }
        if !(1..=MAX_CAPACITY).contains(&self.declared.capacity) {
            return Err(format!("declared.capacity: must be 1 to {MAX_CAPACITY}"));
        }
        if self.declared.session_idle_seconds == 0 {
            return Err("declared.session_idle_seconds: must be above 0".into());
        }
        for (index, source) in self.auth.sources.iter().enumerate() {
            if source.subject.fixed.is_some() || source.client_id.fixed.is_some() {
                return Err(format!(
                    "auth.sources[{index}]: a `fixed` subject or client_id would make every \
                     anonymous request a caller"
                ));
            }
            let is_identity = |hint: &&HeaderName| {
                let raw = [&source.issuer, &source.subject, &source.tenant];
                raw.iter()
                    .any(|raw| raw.trusted_header.as_ref() == Some(hint))
            };
            if let Some(HeaderName(hint)) = self.hint_headers.iter().find(is_identity) {
                return Err(format!("hint_headers: `{hint}` holds a raw identity"));
            }
        }
        self.expose
            .iter()
            .try_for_each(|name| self.check_exposed(name))
    }

    fn check_exposed(&self, name: &str) -> Result<(), String> {
        if [
            attr::AUTH_ISSUER,
            attr::AUTH_SUBJECT,
            attr::AUTH_TENANT,
            attr::RECORD,
        ]
        .contains(&name)
        {
            Err(format!(
                "expose: remove `{name}`: a raw identity leaves only inside the record, for the \
                 collector to replace"
            ))
        } else if EXPOSABLE.contains(&name) || self.context.keys().any(|key| key.0 == name) {
            Ok(())
        } else {
            Err(format!(
                "expose: the filter writes no `{name}`; it writes {} and {}<name> for each name \
                 under `context`",
                EXPOSABLE.join(", "),
                attr::CONTEXT_PREFIX
            ))
        }
    }
}
