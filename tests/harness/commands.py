"""Runs `make demo`, `make run` and `make dist` without their set-up and build, and finds what they leave running."""

import subprocess
import sys
from pathlib import Path

from stack.artifacts import ROOT
from stack.process import LOOPBACK, Process, free_port


def module(name, *arguments):
    return [sys.executable, "-m", name, *arguments]


class Command(Process):
    """Its children keep their files under `scratch`, whose name is therefore in their environment."""

    def __init__(self, command, ready_at="", cwd=ROOT / "scripts", **variables):
        super().__init__("the command")
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()
        env = {name: str(value) for name, value in {"TMPDIR": self.scratch, **variables}.items()}
        self.launch(command, ready=lambda: ready_at in self.log(), env=env, cwd=cwd)

    def processes(self):
        """The ids of the command and of all that it started, orphans included."""

        def inherits(process):
            try:
                return bytes(self.scratch) in (process / "environ").read_bytes()
            except OSError:
                return False

        return [int(process.name) for process in Path("/proc").glob("[0-9]*") if inherits(process)]


class Run(Command):
    """`make run`, on a free port."""

    def __init__(self, command=None, **variables):
        port = free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        super().__init__(command or module("local.run"), "Ready.", **{"PORT": port, **variables})


def output_of(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout
