//! The client series: requests, their duration, and protocol mismatches.

mod exposition;
mod labels;
mod roster;
mod series;

use std::time::{Duration, Instant};

pub use self::exposition::Snapshot;
use self::labels::{Label, Labels, Offer};
use self::series::{Histogram, Series};
use super::MetricsConfig;
use crate::call::Call;
use crate::family::{OTHER, UNKNOWN};

/// How often past use loses half its weight in the contest for room.
const HALF_LIFE: Duration = Duration::from_secs(600);
/// The weight of a call that succeeded. A server refuses an invented tool, so real ones win sooner.
const HITS_FOR_SUCCESS: u32 = 3;

/// The families that name no product.
const UNNAMED: [&str; 2] = [OTHER, UNKNOWN];

/// What one call adds to the metrics.
pub struct Sample {
    offers: [Offer; labels::COUNT],
    seconds: Option<f64>,
    hits: u32,
    mismatch: bool,
    unnamed: [bool; UNNAMED.len()],
}

impl Sample {
    /// Copies the labels' text to `buffer`.
    pub fn of(call: &Call<'_>, buffer: &mut String) -> Self {
        Self {
            offers: Label::ALL.map(|label| Offer::of(label, call, buffer)),
            seconds: call.operation_time().map(|time| time.as_secs_f64()),
            hits: match call.outcome {
                Some("ok") => HITS_FOR_SUCCESS,
                _ => 1,
            },
            mismatch: call.mismatch == Some(true),
            unnamed: UNNAMED.map(|family| call.family == family),
        }
    }
}

/// Counts that have no label of a caller's choosing.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    requests: u64,
    unnamed: [u64; UNNAMED.len()],
    pub bypassed: u64,
    pub retries: u64,
    pub repeats: u64,
}

pub struct Metrics {
    labels: Labels,
    requests: Series<6, u64>,
    durations: Series<4, Histogram>,
    mismatches: Series<4, u64>,
    aged: Instant,
    pub totals: Totals,
}

impl Metrics {
    pub fn new(config: &MetricsConfig) -> Self {
        use Label::*;
        let series = config.max_series.get();
        Self {
            labels: Labels::new(config),
            requests: Series::new([Family, Version, Method, Tool, Protocol, Outcome], series),
            durations: Series::new([Family, Method, Tool, ErrorType], series.div_ceil(10)),
            mismatches: Series::new([Family, Version, Requested, Served], series.div_ceil(10)),
            aged: Instant::now(),
            totals: Totals::default(),
        }
    }

    pub fn add(&mut self, sample: &Sample, buffer: &str) {
        let hits = sample.hits;
        let values = Label::ALL.map(|label| {
            let offer = &sample.offers[label as usize];
            let (value, replaced) = self.labels.admit(label, offer, buffer, hits);
            if let Some(old) = replaced {
                self.requests.forget(label, old);
                self.durations.forget(label, old);
                self.mismatches.forget(label, old);
            }
            value
        });
        self.requests.update(&values, hits, |count| *count += 1);
        if let Some(seconds) = sample.seconds {
            self.durations
                .update(&values, hits, |histogram| histogram.observe(seconds));
        }
        if sample.mismatch {
            self.mismatches.update(&values, hits, |count| *count += 1);
        }
        self.totals.requests += 1;
        for (count, unnamed) in self.totals.unnamed.iter_mut().zip(sample.unnamed) {
            *count += u64::from(unnamed);
        }
    }

    pub fn age(&mut self, now: Instant) {
        if now.duration_since(self.aged) >= HALF_LIFE {
            self.aged = now;
            self.labels.age();
            self.requests.age();
            self.durations.age();
            self.mismatches.age();
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            requests: self.requests.snapshot(&self.labels),
            durations: self.durations.snapshot(&self.labels),
            mismatches: self.mismatches.snapshot(&self.labels),
            totals: self.totals.clone(),
        }
    }
}
