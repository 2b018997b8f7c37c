"""Demonstrations, their validation, and the bus engine data set of Rust (1987)."""
