//! Turns calls into events and metrics.
