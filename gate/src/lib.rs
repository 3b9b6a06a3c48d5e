//! The proxy-wasm filter that lists and allows tools by verified scopes.
