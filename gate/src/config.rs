//! The gate's configuration, checked so that a mistake stops Envoy rather than opens a tool.

use mcp_identity_host::metadata::Claim;
use serde::Deserialize;

use crate::rules::{Rules, is_scope_token};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub tools: Rules,
    pub default: Fallback,
    pub auth: Auth,
    exempt_paths: Vec<String>,
    /// The most bytes of a message that holds a tool list.
    pub list_limit: usize,
}

/// What holds for a tool that no rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Allow,
    Deny,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub jwt_key: String,
    /// Stands in for `scope` and `scp`.
    pub scope_claim: Option<Claim>,
    /// The URL that challenges give for the server's OAuth metadata.
    pub resource_metadata: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            tools: Rules::default(),
            default: Fallback::Deny,
            auth: Auth::default(),
            exempt_paths: Vec::new(),
            list_limit: 8 << 20,
        }
    }
}

impl Default for Auth {
    fn default() -> Self {
        Self {
            jwt_key: "payload".to_owned(),
            scope_claim: None,
            resource_metadata: None,
        }
    }
}

impl Config {
    pub fn parse(configuration: &[u8]) -> Result<Self, String> {
        let config: Self = mcp_identity_host::config::parse(configuration)?;
        config.check().map(|()| config)
    }

    /// Nothing is decoded or normalised, so no other spelling of a path can borrow its exemption.
    pub fn is_exempt(&self, target: &[u8]) -> bool {
        let path = target.split(|byte| *byte == b'?').next();
        let mut exempt = self.exempt_paths.iter();
        exempt.any(|exempt| Some(exempt.as_bytes()) == path)
    }

    fn check(&self) -> Result<(), String> {
        // A role may have spaces in it.
        let is_role = |name: &str| self.auth.scope_claim.is_some() && !name.is_empty();
        let mut scopes = self.tools.scopes();
        if let Some(scope) = scopes.find(|scope| !is_scope_token(scope) && !is_role(scope)) {
            return Err(format!(
                "tools: `{scope}` is not a scope; list each one by itself, as in [\"read\", \"write\"]"
            ));
        }
        let is_path = |path: &&String| path.starts_with('/') && !path.contains(['?', '#', '*']);
        if let Some(path) = self.exempt_paths.iter().find(|path| !is_path(path)) {
            return Err(format!(
                "exempt_paths: `{path}` is not an exact path, such as /token"
            ));
        }
        let is_url = |url: &str| url.starts_with("http") && is_scope_token(url);
        if !self.auth.resource_metadata.as_deref().is_none_or(is_url) {
            return Err("auth.resource_metadata: it must be an http or https URL".to_owned());
        }
        if self.auth.jwt_key.is_empty() {
            return Err("auth.jwt_key: it must not be empty".to_owned());
        }
        if self.list_limit < 1024 {
            return Err("list_limit: it counts bytes, and must be at least 1024".to_owned());
        }
        Ok(())
    }
}
