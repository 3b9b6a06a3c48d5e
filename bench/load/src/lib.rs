//! The OTLP sender and counting sink of the benchmarks.
