"""CPU time and memory of the process under test, as Linux accounts for them."""

import os
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path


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


def run_to_end(command: Sequence[str | Path]) -> tuple[dict[str, float], bytes]:
    """The seconds, CPU seconds and peak MiB of a command, and its output.

    Linux starts a child's peak at this process's own, so keep that low.
    """
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        cost = {"seconds": seconds, "cpu": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss / 1024}
        return cost, output.read()


def hardware() -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{_mib(Path('/proc/meminfo'), 'MemTotal') / 1024:.0f} GiB, Linux {platform.release()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start. "
        "Figures are medians of interleaved rounds, with the lowest and highest round in brackets."
    )
