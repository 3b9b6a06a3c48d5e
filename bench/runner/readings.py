"""CPU time and memory of the process under test, as Linux accounts for them."""

import os
import platform
import re
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads, to the nanosecond where /proc has only ticks."""
    # The clock id that clock_getcpuclockid(3) gives, a call which Python lacks.
    return time.clock_gettime((~pid << 3) | 2)


def peak_mib(pid: int) -> float:
    """The most memory that the process has had resident."""
    return _mib(Path(f"/proc/{pid}/status"), "VmHWM")


def resident_mib(pid: int) -> float:
    return _mib(Path(f"/proc/{pid}/status"), "VmRSS")


def _mib(file: Path, field: str) -> float:
    [kib] = re.findall(rf"^{field}:\s+(\d+) kB", file.read_text(), re.MULTILINE)
    return int(kib) / 1024


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def run_to_end(command: Sequence[str | Path], stdout: IO[bytes] | int = subprocess.DEVNULL) -> Usage:
    """Measures a command that ends by itself. Linux starts a child's peak at this process's own, so keep that low."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=stdout) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def hardware() -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{_mib(Path('/proc/meminfo'), 'MemTotal') / 1024:.0f} GiB, Linux {platform.release()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start. "
        "Figures are medians of interleaved rounds, with the lowest and highest round in brackets."
    )
