//! OTLP over gRPC, with messages that are already encoded.

use std::error::Error;

use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use tonic::client::Grpc;
use tonic::codec::{
    BufferSettings, Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder,
};
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;

use super::{Backend, Client, Failure, Fault, MAX_ANSWER_SIZE};
use crate::config::Compression;

pub async fn export(
    backend: &Backend,
    client: &Client,
    pieces: Vec<Bytes>,
) -> Result<Bytes, Failure> {
    let route = &backend.route;
    let mut grpc = Grpc::with_origin(client, route.url.clone())
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(MAX_ANSWER_SIZE);
    if route.compression == Compression::Gzip {
        grpc = grpc.send_compressed(CompressionEncoding::Gzip);
    }
    let codec = Raw(pieces.iter().map(Bytes::len).sum());
    let metadata = MetadataMap::from_headers(route.headers.clone());
    let request = Request::from_parts(metadata, Default::default(), pieces);
    let path = PathAndQuery::from_static(route.signal.grpc_path());
    match grpc.unary(request, path, codec).await {
        Ok(answer) => Ok(answer.into_inner()),
        // Only a status that tonic made from a broken connection has a source.
        Err(status) if status.source().is_some() => Err(Failure::unreachable(&status)),
        Err(status) => Err(backend.failure(
            fault(&status),
            &format!("{:?}", status.code()),
            status.message(),
        )),
    }
}

fn fault(status: &Status) -> Fault {
    let retry_info = status.get_details_retry_info();
    match status.code() {
        Code::ResourceExhausted if retry_info.is_none() => Fault::TooLarge,
        // This is how tonic's servers refuse a large message.
        Code::OutOfRange if status.message().contains("too large") => Fault::TooLarge,
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::ResourceExhausted
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Fault::Transient(retry_info.and_then(|info| info.retry_delay)),
        Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented | Code::NotFound => {
            Fault::Setup
        }
        Code::InvalidArgument => Fault::BadData,
        _ => Fault::Broken,
    }
}

/// Passes bytes through. It holds the message's size, so that tonic allocates once.
#[derive(Clone, Copy)]
struct Raw(usize);

impl Codec for Raw {
    type Encode = Vec<Bytes>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        *self
    }

    fn decoder(&mut self) -> Self {
        *self
    }
}

impl Encoder for Raw {
    type Item = Vec<Bytes>;
    type Error = Status;

    fn encode(&mut self, pieces: Vec<Bytes>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        pieces.iter().for_each(|piece| out.put_slice(piece));
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        const PREFIX: usize = 5;
        BufferSettings::new(self.0 + PREFIX, usize::MAX)
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(256, usize::MAX)
    }
}
