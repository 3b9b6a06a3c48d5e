//! OTLP, read and written as wire bytes.
