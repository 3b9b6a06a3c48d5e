//! Answers questions about clients and users from stored spans.
