"""A real Envoy between a scripted upstream and an OTLP backend, with or without the collector."""

import functools
import secrets
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import httpx

from harness.backend import Backend
from harness.upstream import Upstream, as_bytes
from stack.collector import Collector
from stack.envoy import Envoy
from stack.envoy_config import EnvoyConfig
from stack.issuer import Issuer
from stack.process import PATIENCE

shared_issuer = functools.cache(Issuer)


def new_trace(sampled=True):
    """A fresh trace id, and the traceparent header that starts it."""
    trace_id = secrets.token_hex(16)
    return trace_id, f"00-{trace_id}-{secrets.token_hex(8)}-{'01' if sampled else '00'}"


@dataclass
class Exchange:
    """One request through the gateway. Its trace id ties the client's, the server's and the backend's views."""

    gateway: "Gateway"
    trace_id: str
    response: httpx.Response

    @property
    def received(self):
        return self.gateway.upstream.received(self.trace_id)

    @property
    def span(self):
        return self.gateway.backend.span(self.trace_id)

    @property
    def record(self):
        """The filter's record, or None. Only without the collector, which removes it."""
        return self.span.record


class Gateway:
    """Options not named here go to EnvoyConfig. `issuer=None` removes jwt_authn.

    collector       True, or Collector's keyword options, to put it between Envoy and the backend
    upstream_port   a real server's port, in place of the scripted upstream
    edit            a function that changes the EnvoyConfig before Envoy starts
    """

    def __init__(self, *, collector=False, upstream_port=None, edit=None, workers=1, binary=None, **options):
        self.issuer = options["issuer"] if "issuer" in options else options.setdefault("issuer", shared_issuer())
        with ExitStack() as stack:
            self.upstream = stack.enter_context(Upstream())
            self.backend = stack.enter_context(Backend())
            self.collector = None
            if collector:
                settings = {} if collector is True else collector
                self.collector = stack.enter_context(Collector("--forward", self.backend.grpc_url, **settings))
            otlp_port = (self.collector or self.backend).grpc_port
            self.config = EnvoyConfig(upstream_port or self.upstream.port, otlp_port, **options)
            if edit:
                edit(self.config)
            self.envoy = stack.enter_context(Envoy(self.config, workers=workers, binary=binary))
            self.url = self.envoy.url
            self._clients = {
                http2: stack.enter_context(httpx.Client(http1=not http2, http2=http2, trust_env=False))
                for http2 in (False, True)
            }
            self._stack = stack.pop_all()

    def send(
        self,
        body=None,
        *,
        headers=None,
        user_agent=None,
        token=None,
        reply=None,
        method="POST",
        path="/mcp",
        http2=False,
        stream=False,
        sampled=True,
    ):
        """Sends one request, with no headers but those asked for and a JSON content type when it has a body.

        `body` is JSON, text, bytes, or an iterator of chunks. A header set to None is left out, and a list repeats it.
        `reply` scripts the upstream. With `stream`, this returns at the response's headers: read or close it.
        """
        trace_id, traceparent = new_trace(sampled)
        if reply:
            self.upstream.replies[trace_id] = reply
        fields = {
            "traceparent": traceparent,
            "content-type": None if body is None else "application/json",
            "user-agent": user_agent,
            "authorization": token and f"Bearer {token}",
            **{name.lower(): value for name, value in (headers or {}).items()},
        }
        pairs = [
            (name, as_bytes(value))
            for name, values in fields.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        content = body if body is None or isinstance(body, Iterator) else as_bytes(body)
        timeout = {"timeout": httpx.Timeout(PATIENCE).as_dict()}
        request = httpx.Request(method, self.url + path, headers=pairs, content=content, extensions=timeout)
        return Exchange(self, trace_id, self._clients[http2].send(request, stream=stream))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
