//! Logs to standard error, with a limit on how often any one statement may speak.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

const BURST: u32 = 5;
const INTERVAL: Duration = Duration::from_secs(10);

pub fn start(level: Level) {
    let format = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    // Libraries' logs can quote headers, so only ours are shown.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(format)
        .with(RateLimit::default())
        .with(ours)
        .init();
}

/// Lets each statement log [`BURST`] lines at once, and one an [`INTERVAL`] after that.
#[derive(Default)]
struct RateLimit {
    /// When each statement will have paid for the lines that it has logged.
    paid_up: Mutex<HashMap<Identifier, Instant>>,
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let now = Instant::now();
        let mut statements = self.paid_up.lock();
        let paid_up = statements.entry(event.metadata().callsite()).or_insert(now);
        let allowed = *paid_up <= now + INTERVAL * (BURST - 1);
        if allowed {
            *paid_up = now.max(*paid_up) + INTERVAL;
        }
        allowed
    }
}
