"""What all suites share: interleaved rounds, readings of a process, and tables."""

from bench.runner.programs import cargo_example
from bench.runner.readings import cpu_seconds, hardware, peak_mib, resident_mib, run_to_end
from bench.runner.rounds import Figure, Options, Results, Sample, interleave, progress, require
from bench.runner.tables import Target, table, targets

__all__ = [
    "Figure",
    "Options",
    "Results",
    "Sample",
    "Target",
    "cargo_example",
    "cpu_seconds",
    "hardware",
    "interleave",
    "peak_mib",
    "progress",
    "require",
    "resident_mib",
    "run_to_end",
    "table",
    "targets",
]
