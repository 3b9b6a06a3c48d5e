//! Counts, error rates and latency of any set of calls.

use std::num::NonZeroU64;

use serde::Serialize;

use crate::report::store::Row;

#[derive(Debug, Serialize)]
pub struct Figures {
    pub calls: u64,
    pub tool_calls: u64,
    pub users: u64,
    pub accounts: u64,
    pub errors: u64,
    pub error_rate: f64,
    pub latency_ms: Option<Latency>,
}

/// Exact percentiles, by nearest rank.
#[derive(Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Figures {
    pub fn of(rows: &[Row]) -> Self {
        let errors = Share::of(rows, |row| row.outcome.is_error());
        Self {
            calls: errors.of,
            tool_calls: Share::of(rows, |row| row.tool.is_some()).count,
            users: distinct(rows.iter().filter_map(|row| row.user)),
            accounts: distinct(rows.iter().filter_map(|row| row.account)),
            errors: errors.count,
            error_rate: errors.rate(),
            latency_ms: Latency::of(rows.iter().filter_map(|row| row.micros).collect()),
        }
    }
}

impl Latency {
    pub fn of(mut micros: Vec<u32>) -> Option<Self> {
        let mut percentile = |percent: usize| {
            let rank = (micros.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(f64::from(*micros.select_nth_unstable(rank).1) / 1000.0)
        };
        Some(Self {
            p50: percentile(50)?,
            p95: percentile(95)?,
            p99: percentile(99)?,
        })
    }
}

pub fn distinct(ids: impl Iterator<Item = NonZeroU64>) -> u64 {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids.len() as u64
}

/// So many calls out of so many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Share {
    pub count: u64,
    pub of: u64,
}

impl Share {
    pub fn of(rows: &[Row], test: impl Fn(&Row) -> bool) -> Self {
        Self {
            count: rows.iter().filter(|row| test(row)).count() as u64,
            of: rows.len() as u64,
        }
    }

    pub fn add(&mut self, counts: bool) {
        self.count += u64::from(counts);
        self.of += 1;
    }

    pub fn rate(self) -> f64 {
        self.count as f64 / self.of.max(1) as f64
    }

    /// How many standard errors this rate is above `other`. Zero when either has no calls.
    pub fn z_score(self, other: Self) -> f64 {
        let pooled = (self.count + other.count) as f64 / (self.of + other.of) as f64;
        let variance = pooled * (1.0 - pooled) * (1.0 / self.of as f64 + 1.0 / other.of as f64);
        let score = (self.rate() - other.rate()) / variance.sqrt();
        if score.is_finite() { score } else { 0.0 }
    }
}
