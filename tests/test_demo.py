"""`make demo`."""

import signal
from collections import Counter

import pytest

from harness.commands import Command, module
from harness.program import json_lines
from local import traffic
from stack.process import wait_for


def test_the_demo_reports_its_traffic_and_leaves_nothing_running(tmp_path):
    with Command(module("local.demo", tmp_path)) as demo:
        assert demo.wait(240) == 0, demo.log()
        assert not demo.processes() and not list(demo.scratch.iterdir())
        for word in ("is a sample", "claude-code", "cursor", "cline", "unknown", "other", "2.4.0", "create_note"):
            assert word in demo.log()
    assert "<svg" in (tmp_path / "report.html").read_text()

    calls = [event for event in json_lines(tmp_path / "events.jsonl") if event["event"] == "tool_call"]
    assert len(calls) == sum(
        len(each.users) * len(each.calls()) for each in traffic.BEFORE_UPDATE + traffic.AFTER_UPDATE
    )
    assert len({call["user_pid"] for call in calls if "user_pid" in call}) == len(traffic.TENANTS)
    assert {call["mcp.protocol.version"] for call in calls} == {"2025-11-25", "2026-07-28"}
    assert {"unknown", "other"} < {call["mcp.client.family"] for call in calls}
    failed = [call for call in calls if call["mcp.outcome"] != "ok"]
    assert Counter((call["mcp.client.version"], call["gen_ai.tool.name"]) for call in failed) == {
        ("2.4.0", "create_note"): 6
    }


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_nothing_running(tmp_path, number, status):
    with Command(module("local.demo", tmp_path), ready_at="Sending") as demo:
        wait_for(lambda: json_lines(tmp_path / "events.jsonl"), "requests to be under way")
        assert len(demo.processes()) == 4
        assert demo.stop(number) == status
        wait_for(lambda: not demo.processes(), "the demo's children to end")
        assert "Traceback" not in demo.log()


def test_a_failure_says_why_and_leaves_nothing_running(tmp_path):
    (tmp_path / "broken.wasm").write_text("not a module")
    with Command(module("local.demo", tmp_path), MCP_IDENTITY_WASM=tmp_path / "broken.wasm") as demo:
        assert demo.wait() == 1
        assert "error: Envoy exited" in demo.log() and "Traceback" not in demo.log()
        assert not demo.processes()
