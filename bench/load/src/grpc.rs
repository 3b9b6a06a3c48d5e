//! gRPC's message framing.

use std::io::{Read, Write};

use anyhow::Context;
use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

const PREFIX: usize = 5;

/// Puts one message in a frame.
pub fn frame(message: &[u8], gzip: bool) -> anyhow::Result<Bytes> {
    let mut frame = vec![u8::from(gzip), 0, 0, 0, 0];
    if gzip {
        let mut encoder = GzEncoder::new(&mut frame, Compression::new(2));
        encoder.write_all(message)?;
        encoder.finish()?;
    } else {
        frame.extend_from_slice(message);
    }
    let length = u32::try_from(frame.len() - PREFIX)?;
    frame[1..PREFIX].copy_from_slice(&length.to_be_bytes());
    Ok(frame.into())
}

/// Takes the one message out of a frame.
pub fn unframe(frame: &Bytes) -> anyhow::Result<Bytes> {
    let message = frame.get(PREFIX..).context("the gRPC frame is cut short")?;
    if frame[0] == 0 {
        return Ok(frame.slice(PREFIX..));
    }
    let mut inflated = Vec::new();
    GzDecoder::new(message).read_to_end(&mut inflated)?;
    Ok(inflated.into())
}
