//! Carries the declared client inside a session id.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::client::Client;

/// Parts the server's id from the tag. Its last character is not in the tag's alphabet.
const MARK: &[u8] = b"~mcpid1.";

pub fn append(id: &[u8], client: Option<&Client<'_>>) -> Vec<u8> {
    let tag = URL_SAFE_NO_PAD.encode(Client::encode(client));
    [id, MARK, tag.as_bytes()].concat()
}

/// The server's id and the client in the tag, if there is a tag.
///
/// Only the last tag is taken, so that each of two proxies finds its own.
pub fn split(tagged: &[u8]) -> Option<(&[u8], Option<Client<'static>>)> {
    let at = tagged.windows(MARK.len()).rposition(|text| text == MARK)?;
    let (id, rest) = tagged.split_at(at);
    let decoded = URL_SAFE_NO_PAD.decode(rest.strip_prefix(MARK)?);
    let client = Client::decode(decoded.as_deref().unwrap_or_default());
    Some((id, client.map(Client::into_owned)))
}
