//! OTLP over HTTP, with protobuf.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use prost::Message;
use tonic::body::Body;

use super::{Backend, Client, Failure, Fault, MAX_ANSWER_SIZE};
use crate::config::Compression;

const PRODUCT: &str = concat!("mcp-identity/", env!("CARGO_PKG_VERSION"));

pub async fn export(
    backend: &Backend,
    client: &Client,
    pieces: Vec<Bytes>,
) -> Result<Bytes, Failure> {
    let route = &backend.route;
    let mut headers = route.headers.clone();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-protobuf"),
    );
    headers
        .entry(USER_AGENT)
        .or_insert(HeaderValue::from_static(PRODUCT));
    let body = match (route.compression, &pieces[..]) {
        (Compression::None, [only]) => only.clone(),
        (Compression::None, _) => pieces.concat().into(),
        (Compression::Gzip, _) => {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            gzip(&pieces)
                .map_err(|error| Failure::unreachable(&error))?
                .into()
        }
    };
    let mut request = Request::new(Body::new(Full::new(body)));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = route.url.clone();
    *request.headers_mut() = headers;

    let answer = client.request(request).await;
    let (head, body) = answer
        .map_err(|error| Failure::unreachable(&error))?
        .into_parts();
    // The status decides, so a body that cannot be read is as good as none.
    let body = read(&head.headers, body).await.unwrap_or_default();
    if head.status.is_success() {
        return Ok(body);
    }
    let message = tonic_types::Status::decode(body)
        .unwrap_or_default()
        .message;
    Err(backend.failure(
        fault(head.status, &head.headers),
        &head.status.to_string(),
        &message,
    ))
}

fn gzip(pieces: &[Bytes]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(2));
    pieces
        .iter()
        .try_for_each(|piece| encoder.write_all(piece))?;
    encoder.finish()
}

async fn read(headers: &HeaderMap, body: Incoming) -> Option<Bytes> {
    let body = Limited::new(body, MAX_ANSWER_SIZE)
        .collect()
        .await
        .ok()?
        .to_bytes();
    if headers
        .get(CONTENT_ENCODING)
        .is_none_or(|encoding| encoding != "gzip")
    {
        return Some(body);
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&body[..]).take(MAX_ANSWER_SIZE as u64);
    decoder.read_to_end(&mut plain).ok()?;
    Some(plain.into())
}

fn fault(status: StatusCode, headers: &HeaderMap) -> Fault {
    match status.as_u16() {
        408 | 429 | 502..=504 => Fault::Transient(retry_after(headers)),
        413 => Fault::TooLarge,
        400 | 422 => Fault::BadData,
        300..500 => Fault::Setup,
        _ => Fault::Broken,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}
