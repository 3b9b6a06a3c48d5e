//! The JSON scanner accepts what `serde_json` accepts, and chunking changes nothing that it reads.

#![no_main]

use mcp_identity_proto::mcp::json::Error;
use mcp_identity_proto::mcp::{BOM, Message, Reader};
use serde::de::IgnoredAny;

fn read(mut reader: Reader, body: &[u8], chunk_size: usize) -> (Result<(), Error>, Vec<Message>) {
    let mut messages = Vec::new();
    for chunk in body.chunks(chunk_size) {
        let _ = reader.feed(chunk, &mut |message| messages.push(message.clone()));
    }
    messages.push(reader.message().clone());
    (reader.finish(), messages)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, body)) = input.split_first() else {
        return;
    };
    let is_json = serde_json::from_slice::<IgnoredAny>(body.strip_prefix(BOM).unwrap_or(body));
    for reader in [Reader::of_request, Reader::of_response] {
        let whole = read(reader(), body, usize::MAX);
        assert_eq!(read(reader(), body, usize::from(size) + 1), whole);
        assert!(whole.0 == Err(Error::TooDeep) || whole.0.is_ok() == is_json.is_ok());
    }
});
