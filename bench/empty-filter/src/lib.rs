//! A proxy-wasm filter that does nothing: the floor for any module.
