//! What a request's methods say of its answer.

use mcp_identity_proto::mcp::{Text, is_mcp_method};

use super::CALL;
use crate::spelling::resembles;

/// Whether a tool list is expected. For a batch, the greatest among its members counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expect {
    #[default]
    Nothing,
    /// A method that MCP does not define, such as a search for tools.
    Perhaps,
    List,
}

impl Expect {
    pub fn of(method: &Text<'_>) -> Self {
        let name = method.exact().and_then(|name| str::from_utf8(name).ok());
        match name {
            _ if resembles(method, "toolslist") => Self::List,
            Some(CALL) => Self::Nothing,
            Some(name) if is_mcp_method(name) && !name.starts_with("tools/") => Self::Nothing,
            _ => Self::Perhaps,
        }
    }
}
