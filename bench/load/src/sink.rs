//! A backend that keeps nothing but counts, which show that a contender did its work.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use mcp_identity_proto::attr;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use tokio::net::TcpListener;

use crate::grpc;

/// Wide enough that flow control never makes a contender wait.
const WINDOW: u32 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The port to take on 127.0.0.1.
    #[arg(long)]
    port: u16,
}

#[derive(Default, serde::Serialize)]
struct Counts {
    requests: AtomicU64,
    spans: AtomicU64,
    /// Spans with `user_pid` and a family, and with neither the record nor a raw subject.
    enriched: AtomicU64,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?;
    let counts = Arc::new(Counts::default());
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let counts = Arc::clone(&counts);
        tokio::spawn(async move {
            let service = service_fn(|request| answer(Arc::clone(&counts), request));
            auto::Builder::new(TokioExecutor::new())
                .http2()
                .initial_connection_window_size(WINDOW)
                .initial_stream_window_size(WINDOW)
                .max_concurrent_streams(None)
                .serve_connection(TokioIo::new(socket), service)
                .await
        });
    }
}

async fn answer(
    counts: Arc<Counts>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<BoxBody<Bytes, std::convert::Infallible>>> {
    if request.method() == Method::GET {
        return Ok(Response::new(
            Full::from(serde_json::to_vec(&*counts)?).boxed(),
        ));
    }
    counts.add(&grpc::unframe(
        &request.into_body().collect().await?.to_bytes(),
    )?)?;
    let mut ok = HeaderMap::new();
    ok.insert("grpc-status", HeaderValue::from_static("0"));
    let body = Full::new(grpc::frame(&[], false)?).with_trailers(async { Some(Ok(ok)) });
    Ok(Response::builder()
        .header("content-type", "application/grpc")
        .body(body.boxed())?)
}

impl Counts {
    /// Walks the wire bytes: a full decode would cost more than the contenders do.
    fn add(&self, request: &[u8]) -> anyhow::Result<()> {
        self.requests.fetch_add(1, Relaxed);
        each_field(request, 1, |resource_spans| {
            each_field(resource_spans, 2, |scope_spans| {
                each_field(scope_spans, 2, |span| {
                    self.spans.fetch_add(1, Relaxed);
                    self.enriched.fetch_add(is_enriched(span)?.into(), Relaxed);
                    Ok(())
                })
            })
        })
    }
}

fn is_enriched(span: &[u8]) -> anyhow::Result<bool> {
    let (mut user, mut family, mut raw) = (false, false, false);
    each_field(span, 9, |attribute| {
        each_field(attribute, 1, |key| {
            user |= key == attr::USER_PID.as_bytes();
            family |= key == attr::CLIENT_FAMILY.as_bytes();
            raw |= key == attr::RECORD.as_bytes() || key == attr::AUTH_SUBJECT.as_bytes();
            Ok(())
        })
    })?;
    Ok(user && family && !raw)
}

/// Visits the content of each length-delimited field that has the given number.
fn each_field(
    mut message: &[u8],
    wanted: u32,
    mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    while !message.is_empty() {
        let (number, wire_type) = decode_key(&mut message)?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, number, &mut message, DecodeContext::default())?;
            continue;
        }
        let length = usize::try_from(decode_varint(&mut message)?)?;
        let content = message
            .split_off(..length)
            .context("a field is cut short")?;
        if number == wanted {
            visit(content)?;
        }
    }
    Ok(())
}
