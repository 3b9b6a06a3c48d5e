"""What both commands need: a clean end on any signal, and errors without a traceback."""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from stack.process import StackError

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def say(text: str = "") -> None:
    print(text, flush=True)


def short(path: Path) -> str:
    """The path as the user would type it."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def run_aside(work: Coroutine[Any, Any, None]) -> None:
    """Runs `work` on a thread that Ctrl-C abandons. Cancelled in mid-request, the SDK's client can wait for ever."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(work, loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut short the stopping of children.
    for number in ENDING:
        signal.signal(number, lambda *_: None)
    # Abandoned clients would report that their server has gone.
    logging.disable()
    raise KeyboardInterrupt


def run_command(main: Callable[[], None]) -> None:
    for number in ENDING:
        signal.signal(number, _interrupt)
    try:
        main()
    except (StackError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
