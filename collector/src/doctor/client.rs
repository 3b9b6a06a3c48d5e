//! The doctor's HTTP client. It follows no redirect and uses no proxy, so it reaches only what it is given.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    pub fn new() -> anyhow::Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider().into();
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .build();
        Ok(Self(
            legacy::Client::builder(TokioExecutor::new()).build(connector),
        ))
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> anyhow::Result<Response<Incoming>> {
        let answer = timeout(PATIENCE, self.0.request(request)).await;
        Ok(answer.context("no answer in 10 s")??)
    }
}

/// The whole body, unless it is longer than `limit` or does not end.
pub async fn read(response: Response<Incoming>, limit: usize) -> anyhow::Result<Bytes> {
    let body = timeout(
        PATIENCE,
        Limited::new(response.into_body(), limit).collect(),
    )
    .await?;
    Ok(body.map_err(|error| anyhow!(error))?.to_bytes())
}
