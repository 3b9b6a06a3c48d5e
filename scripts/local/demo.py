"""`make demo`: sample traffic through a real Envoy and the collector, then the report on it."""

import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

from local import traffic
from local.command import run_aside, run_command, say, short
from stack.artifacts import ROOT, collector_binary
from stack.collector import Collector
from stack.envoy import Envoy
from stack.envoy_config import EnvoyConfig
from stack.issuer import Issuer
from stack.process import StackError, wait_for
from stack.sample_server import SampleServer

RULES = Path(__file__).with_name("demo-rules.yaml")


class Demo:
    """The sample server behind Envoy, and a collector that writes `spans` and `events` afresh in `folder`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.spans, self.events = folder / "spans.jsonl", folder / "events.jsonl"
        for path in (self.spans, self.events):
            path.unlink(missing_ok=True)
        self.issuer = Issuer()
        with ExitStack() as stack:
            server = stack.enter_context(SampleServer())
            self.collector = stack.enter_context(
                Collector("--output", self.spans, "--events", self.events, "--rules", RULES, key=secrets.token_hex(32))
            )
            self.envoy = stack.enter_context(
                Envoy(EnvoyConfig(server.port, self.collector.grpc_port, issuer=self.issuer))
            )
            self._stack = stack.pop_all()

    def play(self, crowd: tuple[traffic.Visitors, ...]) -> None:
        """Sends the traffic, and waits until the collector has written a span for each request."""
        run_aside(traffic.send(f"{self.envoy.url}/mcp", self.issuer, crowd))
        requests = self.envoy.stats()["http.mcp.downstream_rq_total"]
        wait_for(
            lambda: self.collector.metrics()["mcp_identity_spans_delivered_total"] >= requests,
            f"the collector to write {requests} spans",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def report(spans: Path, form: str, output: IO[bytes] | None = None) -> None:
    command = [str(collector_binary()), "report", str(spans), "--format", form]
    if subprocess.run(command, stdout=output, check=False).returncode:
        raise StackError("mcp-identity report failed")


def main() -> None:
    folder = Path(sys.argv[1]).absolute() if sys.argv[1:] else ROOT / "dist/demo"
    say("Starting a sample MCP server, the collector, and Envoy with the filter")
    with Demo(folder) as demo:
        say("Sending sample traffic from official SDK clients, in both protocol eras")
        demo.play(traffic.BEFORE_UPDATE)
        say(f"Updating {traffic.OLD.name} from {traffic.OLD.version} to {traffic.NEW.version}, and sending more")
        demo.play(traffic.AFTER_UPDATE)

    page = folder / "report.html"
    with page.open("wb") as output:
        report(demo.spans, "html", output)
    say(f"\n$ mcp-identity report {short(demo.spans)}\n")
    report(demo.spans, "text")
    say(f"""
This traffic is a sample: the users, the tokens and {traffic.NEW.name} are made up.
Every request of {traffic.NEW.name} {traffic.NEW.version} got HTTP 200, yet the report shows that it broke create_note.

  The report as a page   {short(page)}
  The spans and events   {short(demo.spans)}, {short(demo.events)}
  With your own server   make run UPSTREAM=host:port""")


if __name__ == "__main__":
    run_command(main)
