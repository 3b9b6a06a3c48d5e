//! Envoy host plumbing shared by the Wasm modules.
