//! Turns an MCP span's attributes into its call: the pseudonyms, the family and the rest.

use sha2::{Digest, Sha256};

use super::attributes::Attributes;
use super::facts::{Facts, Lists};
use super::roles::Text;
use crate::call::Call;
use crate::family::{Rules, Signals};
use crate::pseudonym::{Hex, Key, Pid};

/// The digests that a call borrows.
pub struct Computed<'k> {
    user_pid: Option<Pid>,
    account_pid: Option<Pid>,
    key_id: Option<&'k str>,
    session_hash: Option<Hex<16>>,
}

impl<'k> Computed<'k> {
    pub fn new(
        attributes: &Attributes<'_>,
        facts: &Facts<'_>,
        key: Option<&'k Key>,
        default_issuer: Option<&str>,
    ) -> Self {
        let identity = &attributes.identity;
        let issuer = (identity.issuer.as_deref()).or(default_issuer.map(str::as_bytes));
        let user_pid = key.and_then(|key| key.user(issuer?, identity.subject.as_deref()?));
        let account_pid = key.and_then(|key| key.account(identity.tenant.as_deref()?));
        let has_pid = user_pid.is_some() || account_pid.is_some();
        Self {
            key_id: key.filter(|_| has_pid).map(Key::id),
            session_hash: (facts.session_id).map(|id| Hex::of(&Sha256::digest(id).into())),
            user_pid,
            account_pid,
        }
    }
}

/// Fills in all of a call that comes from attributes.
#[inline]
pub fn describe<'c>(
    attributes: &'c Attributes<'_>,
    facts: &'c Facts<'_>,
    lists: Lists<'c>,
    computed: &'c Computed<'_>,
    rules: &'c Rules,
) -> Call<'c> {
    let text = |text| attributes.text(text);
    let (name, version) = match (text(Text::ClientName), facts.name_stand_in.as_deref()) {
        (None, Some(name)) => (Some(name), facts.version_stand_in.as_deref()),
        (name, _) => (name, text(Text::ClientVersion)),
    };
    let signals = Signals {
        hint: text(Text::Hint),
        user_agent: facts.user_agent.as_deref(),
        name,
        version,
        source: text(Text::ClientSource),
        declared_name: text(Text::DeclaredName),
        declared_version: text(Text::DeclaredVersion),
    };
    let verdict = rules.classify(&signals);
    Call {
        http_method: facts.http_method,
        http_status: facts.http_status,
        user_agent: facts.short_user_agent(),

        family: verdict.family,
        family_version: verdict.version,
        via: verdict.via,
        client_name: name,
        client_version: version,
        client_source: signals.source,
        declared_name: signals.declared_name,
        declared_version: signals.declared_version,
        declared_source: text(Text::DeclaredSource),
        hint: signals.hint,
        capabilities: lists.capabilities,

        method: text(Text::Method),
        tool: text(Text::Tool),
        prompt: text(Text::Prompt),
        request_id: text(Text::RequestId),
        request_body: text(Text::RequestBody),
        protocol_version: text(Text::ProtocolVersion),
        requested_version: text(Text::RequestedVersion),
        served_version: text(Text::ServedVersion),
        mismatch: facts.mismatch,
        outcome: text(Text::Outcome),
        error_type: text(Text::ErrorType),
        gate_refusal: text(Text::GateRefusal),
        session_hash: text(Text::SessionHash).or(computed.session_hash.as_ref().map(Hex::as_str)),

        user_pid: (computed.user_pid.as_ref().map(Hex::as_str)).or(text(Text::UserPid)),
        account_pid: (computed.account_pid.as_ref().map(Hex::as_str)).or(text(Text::AccountPid)),
        key_id: computed.key_id.or(text(Text::KeyId)),
        auth_mode: text(Text::AuthMode),
        oauth_client_id: text(Text::ClientId),
        scopes: lists.scopes,
        context: lists.context,
        ..Call::default()
    }
}
