//! OTLP over HTTP, with protobuf.

use std::time::{Duration, SystemTime};

use buf_list::BufList;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use http_body_util::Full;
use mcp_identity_core::retry::Response;
use prost::Message;
use serde_json::{Map, Value};

use super::{Body, Parsed, RawResponse, encoding};

const PROTOBUF: [&str; 2] = ["application/x-protobuf", "application/protobuf"];
/// Field 1, with a length.
const PARTIAL_SUCCESS_TAG: &[u8] = &[0x0a];

pub fn request(headers: &mut HeaderMap, message: BufList, is_gzip: bool) -> Body {
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-protobuf"),
    );
    if is_gzip {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Body::new(Full::new(message))
}

pub fn parse(raw: &RawResponse) -> Parsed {
    let body = match (raw.headers.get(CONTENT_ENCODING), &raw.body) {
        (Some(name), Some(gzip)) if name == "gzip" && !gzip.is_empty() => encoding::gunzip(gzip),
        _ => raw.body.clone(),
    };
    let media_type = raw.media_type();
    let content = body.and_then(|body| match raw.status.is_success() {
        true => success(&media_type, &body),
        false => error(&media_type, &body).map(|message| (0, message)),
    });
    let delay = retry_after(&raw.headers).filter(|_| !raw.status.is_success());
    let is_otlp = content.is_some();
    let is_cut = raw.status.is_success() && raw.body.is_none() && !media_type.starts_with("text/");
    let (rejected, message) = content.unwrap_or_default();
    Parsed {
        response: match is_cut {
            true => Response::Incomplete,
            false => Response::Http {
                status: raw.status.as_u16(),
                is_otlp,
                has_delay: delay.is_some(),
            },
        },
        status: match is_otlp {
            true => raw.status.to_string(),
            false => format!("{}, with no OTLP body", raw.status),
        },
        message,
        delay,
        rejected,
    }
}

/// The partial success in an export response. `None` if the body is no such response.
///
/// OTLP asks for protobuf here, but working backends also send JSON, or nothing with no type.
fn success(media_type: &str, body: &[u8]) -> Option<(u64, String)> {
    if media_type.starts_with("text/") {
        return None;
    }
    if PROTOBUF.contains(&media_type) || body.is_empty() {
        return encoding::partial_success(body);
    }
    if media_type != "application/json" {
        // Short text can be valid protobuf by chance, with only unknown fields.
        return encoding::partial_success(body).filter(|_| body.starts_with(PARTIAL_SUCCESS_TAG));
    }
    let mut fields: Map<String, Value> = serde_json::from_slice(body).ok()?;
    let partial = (fields.remove("partialSuccess")).or_else(|| fields.remove("partial_success"));
    // Any other object, such as {"error": "sign in"}, is from something else.
    let partial = partial.or(fields.is_empty().then_some(Value::Null))?;
    let field = |prefix| {
        let mut fields = partial.as_object()?.iter();
        fields.find_map(|(name, value)| name.starts_with(prefix).then_some(value))
    };
    let rejected = field("rejected").and_then(|n| n.as_u64().or_else(|| n.as_str()?.parse().ok()));
    let message = field("error").and_then(Value::as_str).unwrap_or_default();
    Some((rejected.unwrap_or(0), message.to_owned()))
}

/// The message of a `google.rpc.Status`. `None` if the body is something else.
fn error(media_type: &str, body: &[u8]) -> Option<String> {
    match media_type {
        _ if PROTOBUF.contains(&media_type) => {
            Some(tonic_types::Status::decode(body).ok()?.message)
        }
        "application/json" => {
            let status: Value = serde_json::from_slice(body).ok()?;
            let message = status["message"].as_str();
            message
                .filter(|_| status["code"].is_u64())
                .map(String::from)
        }
        _ => None,
    }
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
