"""Child processes that are always stopped, free ports, and waiting for a condition."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
PATIENCE = 60.0


class StackError(Exception):
    """A failure whose message tells the user what is wrong."""


def wait_for(check: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := check()):
        if time.monotonic() > deadline:
            raise StackError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return result


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


_handed_out: set[int] = set()


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it before its user binds it."""
    while (port := random.SystemRandom().randrange(12000, 32000)) in _handed_out or not is_free(port):
        pass
    _handed_out.add(port)
    return port


def accepts(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_connection((host, port), timeout=2).close()
    except OSError:
        return False
    return True


def _tied_to_parent() -> list[str]:
    """On Linux a child ends even if we are killed. That follows the starting thread, so only the main one asks."""
    setpriv = shutil.which("setpriv")
    on_main_thread = threading.current_thread() is threading.main_thread()
    return [setpriv, "--pdeathsig", "TERM"] if setpriv and on_main_thread else []


class Process:
    """A child with a scratch folder, which holds its log. Leaving the `with` block stops it and removes the folder."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._scratch = tempfile.TemporaryDirectory(prefix="mcp-identity-")
        self.folder = Path(self._scratch.name)
        self._log = self.folder / "log"

    def launch(
        self,
        command: Sequence[str | Path],
        ready: Callable[[], object] = lambda: True,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Self:
        """Starts the child and waits until it is `ready`. If it exits first, the error holds its log."""
        with self._log.open("ab") as log:
            # In a session of its own it misses the terminal's Ctrl-C, so that we can stop children in order.
            self._child = subprocess.Popen(
                [*_tied_to_parent(), *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                cwd=cwd,
                start_new_session=True,
            )

        def started() -> object:
            self.check_running()
            return ready()

        try:
            wait_for(started, f"{self.name} to start")
        except BaseException:
            self.close()
            raise
        return self

    @property
    def pid(self) -> int:
        return self._child.pid

    def log(self) -> str:
        """Standard output and standard error so far."""
        return self._log.read_text(errors="replace")

    def open_log(self) -> BinaryIO:
        """The log, from its present end."""
        log = self._log.open("rb")
        log.seek(0, os.SEEK_END)
        return log

    def check_running(self) -> None:
        if (status := self._child.poll()) is not None:
            raise StackError(f"{self.name} exited with status {status}:\n{self.log()[-4000:]}")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> int:
        """The exit status of a child that ends by itself."""
        return self._child.wait(timeout)

    def stop(self, number: int = signal.SIGTERM, timeout: float = 30) -> int:
        """Signals the child, kills it if it outlasts `timeout`, and returns its exit status. The log stays."""
        self.send_signal(number)
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self._child.kill()
            return self._child.wait()

    def close(self) -> None:
        self.stop()
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
