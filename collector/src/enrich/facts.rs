//! What an MCP span's passing attributes say about its call.

use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{Pair, Value};
use mcp_identity_proto::sanitise::{LONG, SHORT};

use super::attributes::Other;
use super::cleaner::Cleaner;
use super::roles::{Role, Text};
use super::scrub::Scrubber;
use crate::call::Call;
use crate::family::LONGEST_USER_AGENT;

const MAX_LIST_ITEMS: usize = 256;
const MAX_CONTEXT: usize = 64;

/// What enrichment needs of them, and a call has no place for.
#[derive(Default)]
pub struct Facts<'a> {
    pub whole_user_agent: Option<&'a str>,
    pub name_stand_in: Option<&'a str>,
    pub version_stand_in: Option<&'a str>,
    pub session_id: Option<&'a [u8]>,
    pub from_envoy: bool,
}

impl<'a> Facts<'a> {
    /// Also fills in those parts of `call` that come straight from `others`. Only events read its lists.
    #[inline]
    pub fn gather(
        others: &[Other<'a>],
        call: &mut Call<'a>,
        cleaner: Cleaner<'a>,
        scrubber: &Scrubber<'_>,
        for_events: bool,
    ) -> Self {
        let clean = |text| cleaner.sanitise(text, LONG);
        let list = |pair: Pair<'a>| {
            Some(
                pair.texts()?
                    .take(MAX_LIST_ITEMS)
                    .filter_map(clean)
                    .collect(),
            )
        };
        let mut facts = Self::default();
        for &Other { pair, role, .. } in others.iter().filter(|other| other.role != Role::Harmless)
        {
            // A header is recorded as a list.
            let first = || pair.text().or_else(|| pair.texts()?.next());
            let text = |limit| cleaner.sanitise(first()?, limit);
            match role {
                // Envoy writes `-` for a missing header.
                Role::UserAgent if first() != Some(b"-") => {
                    facts.whole_user_agent = text(LONGEST_USER_AGENT)
                }
                Role::StandIn(Text::ClientName) => facts.name_stand_in = text(SHORT),
                Role::StandIn(_) => facts.version_stand_in = text(SHORT),
                Role::SessionId { .. } => facts.session_id = first().filter(|id| !id.is_empty()),
                Role::Component => facts.from_envoy = pair.text() == Some(b"proxy"),
                Role::HttpMethod => call.http_method = text(SHORT),
                Role::HttpStatus => {
                    call.http_status = parsed(pair).or_else(|| pair.integer()?.try_into().ok())
                }
                Role::Mismatch => call.mismatch = parsed(pair).or_else(|| flag(pair)),
                Role::Capabilities if for_events => call.capabilities = list(pair),
                Role::Scopes if for_events => call.scopes = list(pair),
                Role::Unknown
                    if for_events
                        && pair.key.starts_with(attr::CONTEXT_PREFIX.as_bytes())
                        && call.context.len() < MAX_CONTEXT =>
                {
                    let text = pair
                        .text()
                        .filter(|text| !scrubber.repeats_identifier(pair.key, text));
                    call.context
                        .extend(clean(pair.key).zip(text.and_then(clean)));
                }
                _ => {}
            }
        }
        call.user_agent = facts.whole_user_agent.and_then(|whole| match whole.len() {
            ..=LONG => Some(whole),
            _ => clean(whole.as_bytes()),
        });
        facts
    }
}

/// Envoy's own tags are all strings.
fn parsed<T: std::str::FromStr>(pair: Pair<'_>) -> Option<T> {
    str::from_utf8(pair.text()?).ok()?.parse().ok()
}

fn flag(pair: Pair<'_>) -> Option<bool> {
    match pair.value() {
        Value::Bool(flag) => Some(flag),
        _ => None,
    }
}
