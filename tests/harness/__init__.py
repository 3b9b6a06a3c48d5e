"""Mocks and helpers for the end-to-end tests. Real processes come from the package `stack`."""
