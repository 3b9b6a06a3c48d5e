//! The fields of an event, in groups.

use mcp_identity_proto::attr;

use crate::call::Call;

pub enum Field<'a> {
    Text(&'a str),
    Texts(&'a [&'a str]),
    Bool(bool),
    Int(i64),
    Number(f64),
}

/// Takes fields. Those with no value are left out.
pub trait Fields {
    /// Adds a field whose name needs no escaping.
    fn put(&mut self, name: &'static str, value: Field<'_>);

    /// Adds a field whose name came with the span.
    fn put_named(&mut self, name: &str, text: &str);

    fn texts<const N: usize>(&mut self, fields: [(&'static str, Option<&str>); N]) {
        for (name, text) in fields {
            self.maybe(name, text.map(Field::Text));
        }
    }

    fn maybe(&mut self, name: &'static str, value: Option<Field<'_>>) {
        if let Some(value) = value {
            self.put(name, value);
        }
    }
}

/// Who is calling.
pub fn caller(out: &mut impl Fields, call: &Call<'_>, correlation_id: Option<&str>) {
    out.texts([
        ("correlation_id", correlation_id),
        (attr::USER_PID, call.user_pid),
        (attr::ACCOUNT_PID, call.account_pid),
        (attr::KEY_ID, call.key_id),
        (attr::AUTH_MODE, call.auth_mode),
        (attr::AUTH_CLIENT_ID, call.oauth_client_id),
    ]);
    out.maybe(attr::AUTH_SCOPES, call.scopes.as_deref().map(Field::Texts));
    for (name, text) in &call.context {
        out.put_named(name, text);
    }
}

/// With what software.
pub fn client(out: &mut impl Fields, call: &Call<'_>) {
    out.texts([
        (attr::CLIENT_FAMILY, Some(call.family)),
        ("family_version", call.family_version),
        (attr::CLIENT_NAME, call.client_name),
        (attr::CLIENT_VERSION, call.client_version),
        (attr::CLIENT_SOURCE, call.client_source),
        (attr::DECLARED_NAME, call.declared_name),
        (attr::DECLARED_VERSION, call.declared_version),
        (attr::DECLARED_SOURCE, call.declared_source),
        (attr::CLIENT_HINT, call.hint),
        (attr::CLIENT_VIA, call.via),
        ("user_agent", call.user_agent),
        (attr::PROTOCOL_VERSION, call.protocol_version),
        ("service.name", call.service),
    ]);
    let capabilities = call.capabilities.as_deref().map(Field::Texts);
    out.maybe(attr::CLIENT_CAPABILITIES, capabilities);
}

/// What was asked, and how it went.
pub fn operation(out: &mut impl Fields, call: &Call<'_>) {
    out.texts([
        (attr::METHOD, call.method),
        (attr::TOOL, call.tool),
        (attr::REQUEST_ID, call.request_id),
        (attr::REQUEST_BODY, call.request_body),
        (attr::REQUESTED_VERSION, call.requested_version),
        (attr::SERVED_VERSION, call.served_version),
        (attr::SESSION_HASH, call.session_hash),
        (attr::OUTCOME, Some(call.outcome_or_inferred())),
        (attr::ERROR_TYPE, call.error_type),
        (attr::GATE_REFUSAL, call.gate_refusal),
    ]);
    out.maybe(attr::PROTOCOL_MISMATCH, call.mismatch.map(Field::Bool));
    let status = call.http_status.map(|status| Field::Int(status.into()));
    out.maybe("http.status_code", status);
    let millis = call.duration().as_micros() as f64 / 1000.0;
    out.put("duration_ms", Field::Number(millis));
}
