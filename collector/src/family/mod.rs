//! Names the product behind a client's strings.
