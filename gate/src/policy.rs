//! Who may call which tool. Calls and lists are both decided here, so they cannot disagree.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use mcp_identity_host::Host;
use mcp_identity_host::metadata::{Metadata, Object, Value};
use mcp_identity_proto::mcp::Text;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};

use crate::config::{Auth, Config};

/// The scopes that tools need, by exact name and by prefix.
#[derive(Debug, Default)]
pub struct Rules {
    names: BTreeMap<String, Vec<String>>,
    /// Longest first.
    prefixes: Vec<(String, Vec<String>)>,
}

/// What holds for a tool that no rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Allow,
    Deny,
}

impl Rules {
    /// Every scope that a rule names.
    pub fn scopes(&self) -> impl Iterator<Item = &String> {
        let by_prefix = self.prefixes.iter().map(|(_, scopes)| scopes);
        self.names.values().chain(by_prefix).flatten()
    }

    fn needed_for(&self, tool: &str) -> Option<&[String]> {
        let mut prefixes = self.prefixes.iter();
        let by_prefix = || Some(&prefixes.find(|(prefix, _)| tool.starts_with(prefix))?.1);
        self.names.get(tool).or_else(by_prefix).map(Vec::as_slice)
    }

    fn add(&mut self, pattern: &str, scopes: Vec<String>) -> Result<(), &'static str> {
        let prefix = pattern.strip_suffix('*');
        if prefix.unwrap_or(pattern).contains('*') {
            return Err("may have a * only at its end");
        }
        if !is_plain_name(pattern) {
            return Err("is empty, or has a control character or a space at either end");
        }
        let is_repeat = match prefix {
            None => self.names.insert(pattern.to_owned(), scopes).is_some(),
            Some(prefix) => {
                let place = self
                    .prefixes
                    .binary_search_by_key(&(Reverse(prefix.len()), prefix), |(known, _)| {
                        (Reverse(known.len()), known)
                    });
                let insert = |at| self.prefixes.insert(at, (prefix.to_owned(), scopes));
                place.map_err(insert).is_ok()
            }
        };
        if is_repeat {
            return Err("is listed twice");
        }
        Ok(())
    }
}

// By hand, because a map would let the later of two rules for one tool win in silence.
impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Rules {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from tool names to lists of scopes")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((pattern, scopes)) = map.next_entry::<String, _>()? {
            self.add(&pattern, scopes)
                .map_err(|fault| de::Error::custom(format!("`{pattern}` {fault}")))?;
        }
        Ok(self)
    }
}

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

/// Whether trimming the name, or ending it at a NUL, leaves it as it is.
fn is_plain_name(name: &str) -> bool {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    !name.is_empty() && name.trim_matches(is_padding) == name && !name.contains(char::is_control)
}

/// Whether OAuth allows `text` as one scope. It is then safe between the quotes of a challenge.
pub fn is_scope_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    !text.is_empty() && text.bytes().all(is_allowed)
}
