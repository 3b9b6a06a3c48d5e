//! The `mcp-identity` program: receive, enrich and deliver OTLP, and report on it.

pub mod call;
pub mod doctor;
pub mod family;
pub mod insight;
pub mod report;
