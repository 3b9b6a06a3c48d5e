//! Pauses that double, with jitter, so that replicas do not retry in step.

use std::time::Duration;

pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let next = first;
        Self {
            first,
            longest,
            next,
        }
    }

    /// The next pause, or the backend's own `asked` if that is longer.
    pub fn pause(&mut self, asked: Option<Duration>) -> Duration {
        let full = self.next;
        self.next = self.longest.min(full * 2);
        let jittered = full.mul_f64(0.5 + fastrand::f64() / 2.0);
        asked.map_or(jittered, |asked| asked.max(jittered))
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
