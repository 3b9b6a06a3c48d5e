//! OTLP over gRPC.
//!
//! The request is framed here, because tonic's client would copy every message once more. The
//! status is parsed here too, because tonic's parser panics on details that are not base64.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use buf_list::BufList;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::StreamBody;
use mcp_identity_core::retry::Response;
use percent_encoding::percent_decode;
use prost::Message;
use tonic::Code;
use tonic_types::RpcStatusExt;

use super::{Body, Parsed, RawResponse, encoding};

pub fn request(headers: &mut HeaderMap, message: BufList, is_gzip: bool) -> Body {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert(TE, HeaderValue::from_static("trailers"));
    headers.insert("grpc-accept-encoding", HeaderValue::from_static("gzip"));
    if is_gzip {
        headers.insert("grpc-encoding", HeaderValue::from_static("gzip"));
    }
    let length = (message.num_bytes() as u32).to_be_bytes();
    let prefix = Bytes::from([&[u8::from(is_gzip)], &length[..]].concat());
    let framed = BufList::from_iter([prefix].into_iter().chain(message));
    // As a stream, since gRPC clients send no content-length.
    let frames = futures_util::stream::iter([Ok(Frame::data(framed))]);
    Body::new(StreamBody::new(frames))
}

pub fn parse(raw: &RawResponse) -> Parsed {
    let mut places = [&raw.trailers, &raw.headers].into_iter();
    let Some((fields, code)) = places.find_map(|fields| Some((fields, fields.get("grpc-status")?)))
    else {
        return without_status(raw);
    };
    let code = Code::from_bytes(code.as_bytes());
    let message = fields.get("grpc-message").map(HeaderValue::as_bytes);
    let message = percent_decode(message.unwrap_or_default()).decode_utf8_lossy();
    let delay = retry_delay(fields).filter(|_| code != Code::Ok);
    let body = match raw.body.as_deref().and_then(<[u8]>::split_first_chunk) {
        Some(([1, _, _, _, _], gzip)) => encoding::gunzip(gzip).unwrap_or_default(),
        Some((_, plain)) => Bytes::copy_from_slice(plain),
        None => Bytes::new(),
    };
    // The status has decided, so a body that cannot be read only hides a partial success.
    let accepted = encoding::partial_success(&body).filter(|_| code == Code::Ok);
    let (rejected, warning) = accepted.unwrap_or_else(|| (0, message.to_string()));
    Parsed {
        response: Response::Grpc {
            code: code.into(),
            message: message.into_owned(),
            has_delay: delay.is_some(),
        },
        status: format!("{code:?}"),
        message: warning,
        delay,
        rejected,
    }
}

/// A proxy's or a web server's response, or a gRPC stream that was cut.
fn without_status(raw: &RawResponse) -> Parsed {
    let is_cut = raw.status.is_success() && raw.media_type().starts_with("application/grpc");
    let delay = super::http::retry_after(&raw.headers);
    Parsed {
        response: match is_cut {
            true => Response::Incomplete,
            false => Response::Http {
                status: raw.status.as_u16(),
                is_otlp: false,
                has_delay: delay.is_some(),
            },
        },
        status: format!("HTTP {} with no gRPC status", raw.status),
        message: String::new(),
        delay,
        rejected: 0,
    }
}

/// A proxy may repeat the field, or join its copies with commas.
fn retry_delay(fields: &HeaderMap) -> Option<Duration> {
    let values = fields.get_all("grpc-status-details-bin").into_iter();
    let mut copies = values.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    copies.find_map(|copy| {
        let details = STANDARD_NO_PAD.decode(copy.trim().trim_end_matches('='));
        let status = tonic_types::Status::decode(&*details.ok()?).ok()?;
        status.get_details_retry_info()?.retry_delay
    })
}
