//! Takes OTLP over gRPC and HTTP. Each listener serves both, and tells them apart by content type.

mod body;
mod grpc;
mod http;
mod inflate;
pub mod listener;

use std::sync::Arc;
use std::time::Duration;

use ::http::header::CONTENT_TYPE;
use ::http::request::Parts;
use ::http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::Incoming;
use mcp_identity_proto::otlp::Signal;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use tokio_util::task::TaskTracker;
use tonic::body::Body;

use self::listener::{Admission, Handler};
use crate::budget::{Budget, Lease};
use crate::deliver::Accepted;
use crate::pipeline::Pipeline;
use crate::refusal::Refusal;
use crate::reload::Live;
use crate::secret::Token;

/// How long delivery may take for a sender that states no deadline. SDKs give up after 10 s.
const USUAL_PATIENCE: Duration = Duration::from_secs(8);

pub struct Receiver {
    pub pipeline: Pipeline,
    pub budget: Arc<Budget>,
    pub token: Option<Live<Token>>,
    pub max_request_size: usize,
    /// The requests that have no answer yet.
    pub requests: TaskTracker,
}

impl Handler for Receiver {
    async fn handle(&self, request: Request<Incoming>, admission: Admission) -> Response<Body> {
        let _in_flight = self.requests.token();
        let (head, mut body) = request.into_parts();
        let media_type = media_type(&head.headers);
        let response = if grpc::is_its_type(media_type) {
            grpc::respond(self.noted(grpc::export(self, &head, &mut body, admission).await))
        } else {
            let format = http::Format::of(media_type);
            let answer = http::export(self, &head, format, &mut body, admission).await;
            http::respond(&head, format, self.noted(answer))
        };
        body::discard(body);
        response
    }
}

impl Receiver {
    /// The checks that need no body.
    fn admit(
        &self,
        head: &Parts,
        signal: Option<Signal>,
        admission: Admission,
    ) -> Result<(Signal, Lease), Refusal> {
        let not_found = |why| Refusal::Unsupported(StatusCode::NOT_FOUND, why);
        if admission == Admission::OverLimit {
            return Err(Refusal::Overloaded("it has too many connections"));
        }
        if (self.token.as_ref()).is_some_and(|token| !token.load().is_in(&head.headers)) {
            return Err(Refusal::Unauthenticated);
        }
        let signal = signal.ok_or_else(|| {
            not_found("this path is no OTLP endpoint for traces, logs or metrics")
        })?;
        if !self.pipeline.destinations.take(signal) {
            return Err(not_found(
                "the collector has no destination for this signal",
            ));
        }
        Ok((signal, self.budget.admit()?))
    }

    fn noted(&self, answer: Result<Accepted, Refusal>) -> Result<Accepted, Refusal> {
        answer.inspect_err(|refusal| {
            self.pipeline.stats.count_refusal(refusal);
            tracing::warn!(reason = refusal.reason(), "refused a request: {refusal}");
        })
    }
}

/// The content type, without its parameters.
fn media_type(headers: &HeaderMap) -> &str {
    let value = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    value
        .and_then(|value| value.split(';').next())
        .unwrap_or_default()
        .trim()
}

/// The protobuf answer, which has one shape for all three signals.
fn encode_answer(accepted: Accepted) -> Vec<u8> {
    let partial = ExportTracePartialSuccess {
        rejected_spans: accepted.rejected as i64,
        error_message: accepted.message,
    };
    let partial_success = Some(partial).filter(|partial| *partial != Default::default());
    ExportTraceServiceResponse { partial_success }.encode_to_vec()
}
