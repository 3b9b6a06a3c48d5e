//! Carries the tool gate's refusals to the identity filter's record.
//!
//! They travel in filter state, which neither a client nor a server can write.

use mcp_identity_proto::attr::{GATE_REFUSAL, RECORD};

use crate::Host;

/// Notes why the gate refuses; `cause` is a fixed slug. The first cause of an exchange stays.
///
/// The record is amended here, and begun if there is none, since the identity filter gets no
/// further callback after a reset and keeps no record of a request that it cannot read.
pub fn mark(host: &impl Host, cause: &'static str) {
    if read(host).is_some() {
        return;
    }
    host.set_property(GATE_REFUSAL, cause.as_bytes());
    let mut record = host.property(RECORD).unwrap_or_default();
    match record.last_mut() {
        Some(closing_brace) => *closing_brace = b',',
        None => record.push(b'{'),
    }
    record.extend_from_slice(format!("\"{GATE_REFUSAL}\":\"{cause}\"}}").as_bytes());
    host.set_property(RECORD, &record);
}

/// The cause that the gate has noted, if any.
pub fn read(host: &impl Host) -> Option<Vec<u8>> {
    host.property(GATE_REFUSAL)
}
