//! Counts each call once, and turns it into metrics, events and a row for the store.
//!
//! A [`Batch`] does its hashing and writing alone, and takes the shared lock once to count.

mod config;
mod dedup;
mod fingerprint;
mod links;
mod nearby;
mod pending;
mod recount;
mod ring;
mod tally;
#[cfg(test)]
pub(crate) mod tests;

use parking_lot::Mutex;

pub use self::config::{CountingConfig, EventsConfig, MetricsConfig};
pub use self::dedup::{Count, Deduplicator};
pub use self::fingerprint::{Fingerprint, Ids, Rank};
use self::pending::{Outputs, Pending};
pub use self::recount::Recount;
use self::tally::{Tally, Waiting, Writes};
use crate::call::{Call, Origin, SpanLink};
use crate::events::{EventWriter, Events, Formats};
use crate::metrics::Uncounted;

/// HMAC under the pseudonym key. It gives `None` when there is no key.
pub type KeyedHash<'a> = &'a dyn Fn(&[u8]) -> Option<[u8; 32]>;

/// What some counted calls give, beside their metrics.
#[derive(Debug, Default)]
pub struct Counted {
    /// Their events.
    pub events: Events,
    /// Their rows, as [`row::append`](crate::row::append) writes them.
    pub rows: Vec<u8>,
}

/// Counts the calls of all requests.
pub struct CallCounter {
    tally: Mutex<Tally>,
    service: Option<String>,
    records_only: bool,
    outputs: Outputs,
}

impl CallCounter {
    /// A counter that has seen nothing.
    pub fn new(events: &EventsConfig, metrics: &MetricsConfig, counting: &CountingConfig) -> Self {
        Self {
            tally: Mutex::new(Tally::new(events, metrics, counting)),
            service: counting.service.clone(),
            records_only: counting.records_only,
            outputs: Outputs {
                events: Formats {
                    lines: events.output.is_some(),
                    logs: events.otlp,
                },
                rows: false,
            },
        }
    }

    /// Also gives a row for each counted call.
    pub fn with_rows(mut self) -> Self {
        self.outputs.rows = true;
        self
    }

    /// Whether any output reads a call's lists and context. Metrics do not.
    pub(crate) fn needs_lists(&self) -> bool {
        self.outputs.rows || self.outputs.events.any()
    }

    /// Starts on some spans. Its memory, and how long it holds the lock, grow with their number.
    pub fn batch(&self) -> Batch<'_> {
        Batch {
            counter: self,
            calls: Vec::new(),
            upstreams: Vec::new(),
            buffer: Vec::new(),
            uncounted: Uncounted::default(),
        }
    }

    /// Call this once a second. It counts the spans that have waited long enough.
    pub fn tick(&self) -> Counted {
        let ended = self.tally.lock().tick();
        write([].into_iter(), &ended)
    }

    /// Counts every span that still waits, as before a shutdown.
    pub fn flush(&self) -> Counted {
        let ended = self.tally.lock().flush();
        write([].into_iter(), &ended)
    }

    /// The `counting.service` setting, if calls have come and none was from that service.
    pub fn unmatched_service(&self) -> Option<&str> {
        let service = self.service.as_deref()?;
        let totals = self.tally.lock().metrics.totals.clone();
        (totals.requests == 0 && totals.uncounted.other_service > 0).then_some(service)
    }

    /// Appends the client series as OpenMetrics text, without `# EOF`.
    pub fn encode_metrics(&self, out: &mut String) {
        let snapshot = self.tally.lock().metrics.snapshot();
        // Writing to a string cannot fail.
        let _ = snapshot.write(out);
    }
}

/// The spans of one export request.
pub struct Batch<'a> {
    counter: &'a CallCounter,
    calls: Vec<Pending>,
    upstreams: Vec<Ids>,
    buffer: Vec<u8>,
    uncounted: Uncounted,
}

impl Batch<'_> {
    /// Whether events are turned on.
    pub fn writes_events(&self) -> bool {
        self.counter.outputs.events.any()
    }

    /// Adds a call, unless the settings leave it out.
    pub fn call(&mut self, call: &Call<'_>, keyed_hash: KeyedHash<'_>) {
        let counter = self.counter;
        if (counter.service.as_deref()).is_some_and(|only| call.service != Some(only)) {
            self.uncounted.other_service += 1;
        } else if counter.records_only && call.origin == Origin::Plain {
            self.uncounted.no_record += 1;
        } else {
            self.calls.push(Pending::new(
                call,
                counter.outputs,
                keyed_hash,
                &mut self.buffer,
            ));
        }
    }

    /// Notes Envoy's upstream span, which is no call but may tie two hops' spans together.
    pub fn upstream_span(&mut self, link: &SpanLink) {
        self.upstreams.push(Ids::of(link));
    }

    /// Counts the calls. Their events are given only this once: a retry of the request has none.
    pub fn count(self) -> Counted {
        let mut tally = self.counter.tally.lock();
        tally.metrics.totals.uncounted.add(self.uncounted);
        let (writes, ended) = tally.add(&self.calls, &self.buffer, &self.upstreams);
        drop(tally);
        let calls = self.calls.iter().zip(writes);
        write(
            calls.map(|(call, writes)| (call, &self.buffer[call.bytes.clone()], writes)),
            &ended,
        )
    }

    /// As [`Self::count`], for a caller that wants only the events.
    pub fn finish(self) -> Events {
        self.count().events
    }
}

fn write<'a>(
    calls: impl Iterator<Item = (&'a Pending, &'a [u8], Writes)>,
    ended: &'a [(Waiting, Writes)],
) -> Counted {
    let (mut events, mut rows) = (EventWriter::default(), Vec::new());
    let ended = ended
        .iter()
        .map(|(it, writes)| (&it.pending, &*it.bytes, *writes));
    for (call, bytes, writes) in calls.chain(ended) {
        if let Some(draft) = &call.draft {
            events.write(draft, bytes, writes.events);
        }
        if writes.row {
            rows.extend_from_slice(call.row(bytes));
        }
    }
    Counted {
        events: events.finish(),
        rows,
    }
}
