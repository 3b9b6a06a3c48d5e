//! OTLP over gRPC.
//!
//! The message is read here, not by tonic's server, which would buffer and inflate it before the
//! budget had a say, and would answer a large one with a code that senders retry.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use mcp_identity_proto::otlp::Signal;
use tokio::time::Instant;
use tonic::Status;
use tonic::body::Body;
use tonic_types::{ErrorDetails, StatusExt};

use super::listener::Admission;
use super::{Receiver, USUAL_PATIENCE, body, encode_answer, inflate};
use crate::deliver::Accepted;
use crate::refusal::Refusal;

/// A flag for compression, and the message's length.
const PREFIX: usize = 5;
/// Keeps every request within the time that shutting down allows.
const MOST_PATIENCE: Duration = Duration::from_secs(20);

pub fn is_its_type(media_type: &str) -> bool {
    matches!(media_type, "application/grpc" | "application/grpc+proto")
}

pub async fn export(
    receiver: &Receiver,
    head: &Parts,
    body: &mut Incoming,
    admission: Admission,
) -> Result<Accepted, Refusal> {
    // A tenth of the sender's time is left for the answer to reach it.
    let deadline =
        timeout(&head.headers).map(|timeout| Instant::now() + MOST_PATIENCE.min(timeout / 10 * 9));
    let signal = Signal::ALL
        .into_iter()
        .find(|signal| signal.grpc_path() == head.uri.path());
    let (signal, mut lease) = receiver.admit(head, signal, admission)?;
    let limit = receiver.max_request_size;

    let mut request = body::read(body, (limit, PREFIX), framed_length, &mut lease).await?;
    if framed_length(&request) != Some(request.len()) {
        return Err(Refusal::invalid("the body is not one whole gRPC message"));
    }
    let compressed = request[0];
    request.skip(PREFIX);
    match compressed {
        0 => {}
        1 if inflate::is_gzip(head.headers.get("grpc-encoding"))? => {
            inflate::inflate(&mut request, limit, &mut lease)?;
        }
        _ => {
            return Err(Refusal::invalid(
                "the message is compressed, and grpc-encoding does not say how",
            ));
        }
    }
    let deadline = deadline.unwrap_or_else(|| Instant::now() + USUAL_PATIENCE);
    receiver
        .pipeline
        .export(signal, request, lease, deadline)
        .await
}

fn framed_length(start: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *start.first_chunk::<PREFIX>()?;
    Some(PREFIX + u32::from_be_bytes(length) as usize)
}

fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

pub fn respond(answer: Result<Accepted, Refusal>) -> Response<Body> {
    let mut response = match answer {
        Ok(accepted) => success(&encode_answer(accepted)),
        Err(refusal) => status(&refusal).into_http(),
    };
    (response.headers_mut()).insert("grpc-accept-encoding", HeaderValue::from_static("gzip"));
    response
}

fn success(message: &[u8]) -> Response<Body> {
    let framed = [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let trailers = std::future::ready(Some(Ok::<_, Infallible>(trailers)));
    let mut response = Response::new(Body::new(
        Full::new(Bytes::from(framed)).with_trailers(trailers),
    ));
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn status(refusal: &Refusal) -> Status {
    let (code, _) = refusal.codes();
    match refusal.retry_after() {
        Some(delay) => Status::with_error_details(
            code,
            refusal.to_string(),
            ErrorDetails::with_retry_info(Some(delay)),
        ),
        None => Status::new(code, refusal.to_string()),
    }
}
