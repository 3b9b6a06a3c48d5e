//! The bodies of exports and of their responses.

use std::io::{Read, Write};
use std::sync::Arc;

use buf_list::BufList;
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use super::MAX_ANSWER_SIZE;
use crate::budget::Budget;
use crate::config::Compression;

/// Spans repeat so much that higher levels gain little for their time.
const LEVEL: u32 = 2;

/// Export requests that are sent one after another read as one, so merging them copies nothing.
pub fn message(batch: Vec<Bytes>, compression: Compression, budget: &Arc<Budget>) -> BufList {
    match compression {
        Compression::None => BufList::from_iter(batch),
        Compression::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(LEVEL));
            // Writing to a vector cannot fail.
            let _ = batch
                .iter()
                .try_for_each(|request| encoder.write_all(request));
            budget.hold(encoder.finish().unwrap_or_default()).into()
        }
    }
}

pub fn gunzip(gzip: &[u8]) -> Option<Bytes> {
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(gzip).take(MAX_ANSWER_SIZE as u64);
    decoder.read_to_end(&mut plain).ok()?;
    Some(plain.into())
}

/// The rejected items and the message in an export response, which has one shape for all signals.
pub fn partial_success(body: &[u8]) -> Option<(u64, String)> {
    let partial = ExportTraceServiceResponse::decode(body)
        .ok()?
        .partial_success;
    let partial = partial.unwrap_or_default();
    let rejected = u64::try_from(partial.rejected_spans).unwrap_or(0);
    Some((rejected, partial.error_message))
}
