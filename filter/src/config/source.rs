//! Where the operator says that a verified value is.

use mcp_identity_host::metadata::Claim;
use serde::Deserialize;

/// Headers that hold a secret, which no attribute may repeat.
const CREDENTIALS: [&str; 5] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "x-api-key",
    "mcp-session-id",
];

/// The places to look, in this order. The first that has a value gives it.
#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[serde(expecting = "an object with `claim`, `metadata`, `trusted_header` or `fixed`")]
pub struct Source {
    pub claim: Option<Claim>,
    /// A filter's namespace, then the keys within it.
    pub metadata: Option<Vec<String>>,
    pub trusted_header: Option<HeaderName>,
    pub fixed: Option<String>,
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let problem = match Self::deserialize(deserializer)? {
            Self {
                claim: None,
                metadata: None,
                trusted_header: None,
                fixed: None,
            } => "give `claim`, `metadata`, `trusted_header` or `fixed`",
            source if source.metadata.as_ref().is_some_and(|path| path.len() < 2) => {
                "`metadata` is a namespace and its keys, such as \
                 [\"envoy.filters.http.ext_authz\", \"sub\"]"
            }
            source => return Ok(source),
        };
        Err(serde::de::Error::custom(problem))
    }
}

/// The name, in lower case, of a header that may be recorded.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct HeaderName(pub String);

impl TryFrom<String> for HeaderName {
    type Error = String;

    fn try_from(mut name: String) -> Result<Self, String> {
        name.make_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_allowed) {
            Err(format!("`{name}` is not a header's name"))
        } else if CREDENTIALS.contains(&name.as_str()) {
            Err(format!("`{name}` holds a credential, so it is never read"))
        } else {
            Ok(Self(name))
        }
    }
}
