//! The wire-level OTLP code against prost and `serde_json`.
#![cfg(feature = "otlp")]
#![allow(clippy::unwrap_used, reason = "tests")]

mod json;
mod record;
mod requests;
mod wire;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::with_cases(300)
    }
}
