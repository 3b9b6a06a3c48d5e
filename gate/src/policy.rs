//! Who may call which tool. Calls and lists are both decided here, so they cannot disagree.

use mcp_identity_host::Host;
use mcp_identity_host::metadata::{Metadata, Object, Value};
use mcp_identity_proto::mcp::Text;

use crate::config::{Auth, Config, Fallback};
use crate::rules::is_plain_name;

/// What `jwt_authn` verified of a request.
#[derive(Debug, Default)]
pub struct Caller {
    /// `None` without a verified token.
    scopes: Option<Vec<String>>,
}

impl Caller {
    pub fn read(host: &impl Host, auth: &Auth) -> Self {
        let scopes_of = |claims: Object| {
            let scopes = match &auth.scope_claim {
                Some(claim) => claims.claim(claim).map(Value::words).unwrap_or_default(),
                None => claims.scopes(),
            };
            scopes.into_iter().map(str::to_owned).collect()
        };
        let scopes = Metadata::read(host).claims(&auth.jwt_key).map(scopes_of);
        Self { scopes }
    }

    pub fn is_verified(&self) -> bool {
        self.scopes.is_some()
    }
}

/// The rules as they apply to one caller.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub config: &'a Config,
    pub caller: &'a Caller,
}

#[derive(Debug, PartialEq)]
pub enum Verdict<'a> {
    Allowed,
    /// The caller lacks at least one of these.
    Needs(&'a [String]),
    /// No rule matches, and the default denies.
    Unlisted,
    /// A server might take the name for another.
    InvalidName,
}

impl<'a> Access<'a> {
    pub fn judge(self, tool: &Text<'_>) -> Verdict<'a> {
        let Some(tool) = tool.exact().and_then(|name| str::from_utf8(name).ok()) else {
            return Verdict::InvalidName;
        };
        let held = self.caller.scopes.as_deref().unwrap_or_default();
        match self.config.tools.needed_for(tool) {
            None if self.config.default == Fallback::Deny => Verdict::Unlisted,
            Some(needed) if !needed.iter().all(|scope| held.contains(scope)) => {
                Verdict::Needs(needed)
            }
            _ if is_plain_name(tool) => Verdict::Allowed,
            _ => Verdict::InvalidName,
        }
    }
}
