"""What both commands need: a clean end on any signal, and errors without a traceback."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from stack.process import StackError

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def say(text: str = "") -> None:
    print(text, flush=True)


def short(path: Path) -> str:
    """The path as the user would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def _interrupt() -> None:
    raise KeyboardInterrupt


def _on_signal(*_: object) -> None:
    # A second Ctrl-C must not cut short the stopping of children.
    for number in ENDING:
        signal.signal(number, lambda *_: None)
    try:
        # Raised inside one of the SDK's tasks, the interrupt would be wrapped or logged.
        asyncio.get_running_loop().call_soon_threadsafe(_interrupt)
    except RuntimeError:
        _interrupt()


def run_command(main: Callable[[], None]) -> None:
    for number in ENDING:
        signal.signal(number, _on_signal)
    try:
        main()
    except (StackError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
