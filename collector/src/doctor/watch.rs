//! The collector's side: looks out for probes while a doctor is asking, and says what they carried.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::post;
use http::StatusCode;
use mcp_identity_proto::attr;
use mcp_identity_proto::otlp::attribute::{self, Value};
use mcp_identity_proto::otlp::{record, request, wire};
use mcp_identity_proto::probe::{Note, PRODUCT};
use memchr::memmem;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const SPAN_ATTRIBUTES: u32 = 9;
const ID_LENGTH: usize = 32;
const MAX_RUNS: usize = 16;
const MAX_USER_AGENT: usize = 4096;
/// A run is forgotten this long after its doctor last asked.
const LEASE: Duration = Duration::from_secs(60);

pub const PROBES: usize = 8;

/// The User-Agent of probe `number` in the run `id`.
pub fn user_agent(id: &str, number: usize) -> String {
    format!(
        "{PRODUCT}{} {}",
        env!("CARGO_PKG_VERSION"),
        mark(id, number)
    )
}

fn mark(id: &str, number: usize) -> String {
    format!("(probe {id}.{number})")
}

/// What one run's spans carried. The admin port has no authentication, so no identity is kept here.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(default)]
pub struct Seen {
    pub arrived: [bool; PROBES],
    pub note: Option<Note>,
    pub record: bool,
    pub damaged_record: bool,
    /// Whether the record had both an issuer and a subject.
    pub user: bool,
    /// Whether the collector has a key.
    pub pseudonyms: bool,
}

impl Seen {
    /// A probe has a span for each hop, on any replica, and one hop with the filter is enough.
    pub fn merge(&mut self, other: Self) {
        for (mine, theirs) in self.arrived.iter_mut().zip(other.arrived) {
            *mine |= theirs;
        }
        self.note = other.note.or(self.note.take());
        self.record |= other.record;
        self.damaged_record |= other.damaged_record;
        self.user |= other.user;
        self.pseudonyms |= other.pseudonyms;
    }
}

struct Run {
    id: String,
    asked: Instant,
    seen: Seen,
}

/// The doctors' runs that are under way.
pub struct Watch {
    pseudonyms: bool,
    armed: AtomicBool,
    runs: Mutex<Vec<Run>>,
}

impl Watch {
    /// `pseudonyms` says whether the collector has a key.
    pub fn new(pseudonyms: bool) -> Self {
        Self {
            pseudonyms,
            armed: AtomicBool::new(false),
            runs: Mutex::default(),
        }
    }

    /// Looks at a trace request before enrichment. While no doctor runs, this is one atomic load.
    #[inline]
    pub fn inspect(&self, request: &[u8]) {
        if self.armed.load(Ordering::Relaxed) {
            self.search(request, Instant::now());
        }
    }

    #[cold]
    pub(super) fn search(&self, request: &[u8], now: Instant) {
        self.expire(now);
        let product = memmem::Finder::new(PRODUCT);
        for span in request::items(request).filter(|span| product.find(span).is_some()) {
            self.note(span);
        }
    }

    fn expire(&self, now: Instant) {
        let mut runs = self.runs.lock();
        runs.retain(|run| now.duration_since(run.asked) < LEASE);
        self.armed.store(!runs.is_empty(), Ordering::Relaxed);
    }

    fn note(&self, span: &[u8]) {
        let text = |names: &[&str]| {
            let mut attributes = wire::children(span, SPAN_ATTRIBUTES).map(attribute::read);
            attributes.find_map(|(key, value)| match value {
                Value::Text(text) if names.iter().any(|name| name.as_bytes() == key) => Some(text),
                _ => None,
            })
        };
        let user_agent = text(&["user_agent", "user_agent.original"]);
        let Some(user_agent) = user_agent.filter(|text| text.len() <= MAX_USER_AGENT) else {
            return;
        };
        let user_agent = String::from_utf8_lossy(&user_agent);
        let tag = text(&[attr::RECORD]);
        let mut members = Vec::new();
        let record = tag
            .as_ref()
            .is_some_and(|tag| record::read(tag, &mut members));
        let has = |name: &str| members.iter().any(|(key, _)| **key == *name.as_bytes());

        for run in self.runs.lock().iter_mut() {
            let arrived = std::array::from_fn(|number| user_agent.contains(&mark(&run.id, number)));
            if arrived.contains(&true) {
                run.seen.merge(Seen {
                    arrived,
                    note: Note::find_in(&user_agent),
                    record,
                    // Envoy writes `-` for a value that is not set.
                    damaged_record: !record && tag.as_deref().is_some_and(|tag| tag != b"-"),
                    user: has(attr::AUTH_ISSUER) && has(attr::AUTH_SUBJECT),
                    pseudonyms: self.pseudonyms,
                });
            }
        }
    }

    /// Starts or prolongs the run `id`, and returns what it has seen.
    pub(super) fn ask(&self, id: &str, now: Instant) -> Result<Seen, StatusCode> {
        if id.len() != ID_LENGTH || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(StatusCode::BAD_REQUEST);
        }
        self.expire(now);
        let mut runs = self.runs.lock();
        if let Some(run) = runs.iter_mut().find(|run| run.id == id) {
            run.asked = now;
            return Ok(run.seen.clone());
        }
        if runs.len() == MAX_RUNS {
            // A finished run holds its place until its lease ends, so the quietest gives way.
            runs.sort_by_key(|run| std::cmp::Reverse(run.asked));
            runs.pop();
        }
        runs.push(Run {
            id: id.to_owned(),
            asked: now,
            seen: Seen::default(),
        });
        self.armed.store(true, Ordering::Relaxed);
        Ok(Seen::default())
    }
}

/// `POST /doctor/{id}`, for the admin listener.
pub fn routes(watch: Arc<Watch>) -> Router {
    let ask = async |State(watch): State<Arc<Watch>>, Path(id): Path<String>| {
        let seen = watch.ask(&id, Instant::now())?;
        serde_json::to_string(&seen).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/doctor/{id}", post(ask))
        .with_state(watch)
}
