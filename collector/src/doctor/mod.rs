//! Finds the missing link between a gateway and its collector.
