"""Runs benchmark suites. The figures go to standard output as Markdown, progress to standard error."""

import argparse
import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable

import bench
from bench.runner import Options, hardware

Suite = Callable[[Options], Iterable[str]]


def find_suites() -> dict[str, Suite]:
    names = [module.name for module in pkgutil.iter_modules(bench.__path__) if not module.name.startswith("_")]
    modules = {name: importlib.import_module(f"bench.{name}") for name in names}
    return {name: module.suite for name, module in modules.items() if hasattr(module, "suite")}


def main() -> None:
    suites = find_suites()
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--rounds", type=int, help="rounds to run, in place of each suite's own number")
    parser.add_argument("--seconds", type=float, help="length of one timed run, in place of each suite's own")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="run only the cases that match")
    parser.add_argument("--quick", action="store_true", help="one round, to see that things work")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in suites]:
        parser.error(f"no suite is named {unknown[0]}; there are {', '.join(suites)}")
    if any(value is not None and value <= 0 for value in (args.rounds, args.seconds)):
        parser.error("--rounds and --seconds must be above zero")
    if sys.platform != "linux":
        parser.error("the benchmarks read CPU time and memory from /proc, so they need Linux")

    options = Options(args.rounds or (1 if args.quick else None), args.seconds, args.only, args.quick)
    print(hardware(), end="\n\n", flush=True)
    for name in args.names or suites:
        for block in suites[name](options):
            print(block, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
