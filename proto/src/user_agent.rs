//! The client as its User-Agent names it.

use std::borrow::Cow;

use crate::sanitise;

/// A sanitised product name and its version.
#[derive(Debug, PartialEq, Eq)]
pub struct Product<'a> {
    /// The text before the first `/` or `(`.
    pub name: Cow<'a, str>,
    /// The text from that `/` to the next space.
    pub version: Option<Cow<'a, str>>,
}

/// The first product of a User-Agent, if it has a name.
pub fn first_product(user_agent: &[u8]) -> Option<Product<'_>> {
    let before_comment = user_agent.split(|&byte| byte == b'(').next()?;
    let mut parts = before_comment.splitn(2, |&byte| byte == b'/');
    let name = sanitise::text(parts.next()?, sanitise::SHORT)?;
    let version = parts
        .next()
        .and_then(|rest| rest.split(|&byte| byte == b' ').next())
        .and_then(|version| sanitise::text(version, sanitise::SHORT));
    Some(Product { name, version })
}
