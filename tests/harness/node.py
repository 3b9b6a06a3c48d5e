"""Runs the JavaScript SDKs and suites that `scripts/setup node` installs."""

import subprocess

from stack.artifacts import TOOLS, program

PACKAGES = TOOLS / "node"


def node_command(name, *arguments):
    """The command line for a package's program, such as conformance or mcp-server-everything."""
    return [program("node"), PACKAGES / "node_modules/.bin" / name, *arguments]


def run_script(path, *arguments, timeout=120):
    """Runs an ES module that imports those packages, and returns its output. Arguments start at process.argv[1]."""
    command = [program("node"), "--input-type=module", "--eval", path.read_text(), "--", *arguments]
    done = subprocess.run(command, cwd=PACKAGES, capture_output=True, text=True, timeout=timeout, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
