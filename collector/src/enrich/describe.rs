//! Completes an MCP span's call: its own attributes, the pseudonyms and the family.

use mcp_identity_proto::attr;
use sha2::{Digest, Sha256};

use super::attributes::Attributes;
use super::facts::Facts;
use super::roles::Text;
use super::scrub::Scrubber;
use crate::call::{Call, Origin};
use crate::family::{Rules, Signals};
use crate::pseudonym::{Hex, Key, KeyId, Pid};

/// Puts the computed values among the span's own attributes, and drops those that are unsafe.
pub struct Identifier<'a> {
    pub key: Option<&'a Key>,
    pub default_issuer: Option<&'a str>,
}

impl<'a> Identifier<'a> {
    #[inline]
    pub fn apply<'s>(
        &self,
        attributes: &mut Attributes<'s>,
        facts: &Facts<'s>,
        origin: Origin,
        scrubber: &Scrubber<'_>,
    ) where
        'a: 's,
    {
        if !has_pseudonyms_from_a_collector(attributes, origin) {
            self.add_pseudonyms(attributes);
        }
        let (cleaner, texts) = (attributes.cleaner, &mut attributes.texts);
        let is_the_user = |id: &mut &str| {
            scrubber.repeats_identifier(attr::AUTH_CLIENT_ID.as_bytes(), id.as_bytes())
        };
        texts[Text::ClientId as usize].take_if(is_the_user);
        if let (hash @ None, Some(id)) = (&mut texts[Text::SessionHash as usize], facts.session_id)
        {
            *hash = Some(cleaner.keep_hex(Hex::<16>::of(&Sha256::digest(id).into())));
        }
        if texts[Text::ClientName as usize].is_none() && facts.name_stand_in.is_some() {
            texts[Text::ClientName as usize] = facts.name_stand_in;
            texts[Text::ClientVersion as usize] = facts.version_stand_in;
        }
    }

    #[inline]
    fn add_pseudonyms<'s>(&self, attributes: &mut Attributes<'s>)
    where
        'a: 's,
    {
        let (identity, cleaner) = (&attributes.identity, attributes.cleaner);
        let issuer = identity.issuer.or(self.default_issuer.map(str::as_bytes));
        let user = (self.key)
            .and_then(|key| Some(cleaner.keep_hex(key.user(issuer?, identity.subject?)?)));
        let account =
            (self.key).and_then(|key| Some(cleaner.keep_hex(key.account(identity.tenant?)?)));
        attributes.texts[Text::UserPid as usize] = user;
        attributes.texts[Text::AccountPid as usize] = account;
        attributes.texts[Text::KeyId as usize] = user.or(account).and(self.key).map(Key::id);
    }
}

/// Such pseudonyms stay, so that collectors can be chained. Any others that came in are dropped.
fn has_pseudonyms_from_a_collector(attributes: &Attributes<'_>, origin: Origin) -> bool {
    let is_a_pid = |&text: &Text| attributes.text(text).is_none_or(Pid::fits);
    origin != Origin::Record
        && attributes
            .identity
            .subject
            .or(attributes.identity.tenant)
            .is_none()
        && attributes.text(Text::KeyId).is_some_and(KeyId::fits)
        && [Text::UserPid, Text::AccountPid].iter().all(is_a_pid)
}

/// Fills in the parts of `call` that come from our own attributes, and its family.
#[inline]
pub fn describe<'a>(
    call: &mut Call<'a>,
    attributes: &Attributes<'a>,
    facts: &Facts<'a>,
    rules: &'a Rules,
) {
    let text = |text| attributes.text(text);
    call.client_name = text(Text::ClientName);
    call.client_version = text(Text::ClientVersion);
    call.client_source = text(Text::ClientSource);
    call.declared_name = text(Text::DeclaredName);
    call.declared_version = text(Text::DeclaredVersion);
    call.declared_source = text(Text::DeclaredSource);
    call.hint = text(Text::Hint);

    call.method = text(Text::Method);
    call.tool = text(Text::Tool);
    call.prompt = text(Text::Prompt);
    call.request_id = text(Text::RequestId);
    call.request_body = text(Text::RequestBody);
    call.protocol_version = text(Text::ProtocolVersion);
    call.requested_version = text(Text::RequestedVersion);
    call.served_version = text(Text::ServedVersion);
    call.outcome = text(Text::Outcome);
    call.error_type = text(Text::ErrorType);
    call.gate_refusal = text(Text::GateRefusal);
    call.session_hash = text(Text::SessionHash);

    call.user_pid = text(Text::UserPid);
    call.account_pid = text(Text::AccountPid);
    call.key_id = text(Text::KeyId);
    call.auth_mode = text(Text::AuthMode);
    call.oauth_client_id = text(Text::ClientId);

    let verdict = rules.classify(&Signals {
        hint: call.hint,
        user_agent: facts.whole_user_agent,
        name: call.client_name,
        version: call.client_version,
        source: call.client_source,
        declared_name: call.declared_name,
        declared_version: call.declared_version,
    });
    call.family = verdict.family;
    call.family_version = verdict.version;
    call.via = verdict.via;
}
