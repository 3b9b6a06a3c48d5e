"""Fixtures shared by the end-to-end tests."""

from contextlib import ExitStack

import pytest

from harness.backend import Backend
from harness.gate import gated
from harness.gateway import Gateway, shared_issuer
from stack.sample_server import SampleServer


@pytest.fixture(scope="session")
def issuer():
    """The issuer that a Gateway trusts by default."""
    return shared_issuer()


@pytest.fixture(scope="session")
def sample_server():
    with SampleServer() as server:
        yield server


@pytest.fixture
def backend():
    with Backend() as mock:
        yield mock


@pytest.fixture(scope="module")
def start_gateway():
    """Starts a Gateway that lives until the file's tests end. The same options give the same one."""
    started = []

    def start(**options):
        for known, gateway in started:
            if known == options:
                return gateway
        started.append((options, stack.enter_context(Gateway(**options))))
        return started[-1][1]

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def gate():
    """A Gateway with the tool gate."""
    with gated() as gateway:
        yield gateway
