//! The SSE scanner uses up any input, and chunking changes none of its events.

#![no_main]

use mcp_identity_proto::mcp::sse::{Piece, Scanner};

/// The stream's data, and where in it each event ends.
fn scan(stream: &[u8], chunk_size: usize) -> (Vec<u8>, Vec<(usize, bool)>) {
    let (mut scanner, mut data, mut ends) = (Scanner::default(), Vec::new(), Vec::new());
    for mut chunk in stream.chunks(chunk_size) {
        while let Some(piece) = scanner.next(&mut chunk) {
            match piece {
                Piece::Data(more) => data.extend_from_slice(more),
                Piece::End { is_message } => ends.push((data.len(), is_message)),
            }
        }
        assert!(chunk.is_empty());
    }
    (data, ends)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&size, stream)) = input.split_first() {
        let whole = scan(stream, usize::MAX);
        assert_eq!(scan(stream, usize::from(size) + 1), whole);
        assert!(!whole.0.contains(&b'\r'));
    }
});
