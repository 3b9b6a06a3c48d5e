"""An HTTP/1.1 server that records each request and answers as the test scripted it."""

import json
import socketserver
import threading
from dataclasses import dataclass, field

from harness.server import ThreadedServer
from stack.process import wait_for


def as_bytes(value):
    """Bytes as they are, text as UTF-8, and anything else as JSON."""
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


@dataclass
class Reply:
    """`body` is sent with a length. `chunks` is sent chunked, one write each, so a generator can wait between them.

    A header set to None is left out. `early` answers before the request's body is read. `cut` drops the
    connection in place of the last chunk.
    """

    body: object = field(default_factory=lambda: {"jsonrpc": "2.0", "id": 1, "result": {}})
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunks: object = None
    trailers: dict = field(default_factory=dict)
    early: bool = False
    cut: bool = False


def sse(*messages, **options):
    """A Reply with one SSE event for each message."""
    headers = {"content-type": "text/event-stream", **options.pop("headers", {})}
    events = [b"event: message\ndata: " + as_bytes(message) + b"\n\n" for message in messages]
    return Reply(chunks=events, headers=headers, **options)


@dataclass
class Received:
    """A request as it arrived. `body` grows while it is read, and `complete` says whether its end came."""

    method: str
    path: str
    header_list: list
    body: bytearray = field(default_factory=bytearray, repr=False)
    trailers: dict = field(default_factory=dict)
    complete: bool = False
    ended: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def headers(self):
        """By lower-case name, decoded as Latin-1. `header_list` shows repeats."""
        return dict(self.header_list)

    @property
    def trace_id(self):
        return self.headers.get("traceparent", "")[3:35]


class Upstream:
    """Answers with `replies[trace id]`, else `default`: each a Reply, or a function from Received to one."""

    def __init__(self):
        self.default = Reply()
        self.replies = {}
        self.requests = []
        self._server = ThreadedServer(_Handler, self)
        self.port = self._server.port

    def find(self, trace_id):
        """The trace's request, if its headers have arrived."""
        return next((request for request in self.requests[::-1] if request.trace_id == trace_id), None)

    def received(self, trace_id):
        """Waits until the trace's request has arrived whole, or was cut off."""
        request = wait_for(lambda: self.find(trace_id), f"the request of trace {trace_id}")
        wait_for(request.ended.is_set, f"the end of the request of trace {trace_id}")
        return request

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop()


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        upstream = self.server.owner
        while line := self.rfile.readline():
            method, path, _ = line.decode("latin-1").split(" ")
            request = Received(method, path, self.read_fields())
            upstream.requests.append(request)
            reply = upstream.replies.get(request.trace_id, upstream.default)
            early = getattr(reply, "early", False)
            try:
                if early:
                    self.send(reply)
                request.complete = self.read_body(request)
            finally:
                request.ended.set()
            if not request.complete:
                return
            if not early:
                self.send(reply(request) if callable(reply) else reply)

    def read_fields(self):
        lines = iter(lambda: self.rfile.readline().rstrip(b"\r\n").decode("latin-1"), "")
        return [(name.lower(), value.strip(" \t")) for name, _, value in (line.partition(":") for line in lines)]

    def read_body(self, request):
        if request.headers.get("transfer-encoding") != "chunked":
            return self.read_into(request.body, int(request.headers.get("content-length", 0)))
        while line := self.rfile.readline():
            if not (size := int(line, 16)):
                request.trailers = dict(self.read_fields())
                return True
            self.read_into(request.body, size)
            self.rfile.readline()
        return False

    def read_into(self, body, size):
        while size and (piece := self.rfile.read1(min(size, 1 << 20))):
            body += piece
            size -= len(piece)
        return size == 0

    def send(self, reply):
        body = as_bytes(reply.body) if reply.chunks is None else b""
        framing = {"content-length": len(body)} if reply.chunks is None else {"transfer-encoding": "chunked"}
        headers = {"content-type": "application/json", **framing, **reply.headers}
        self.wfile.write(b"HTTP/1.1 %d Scripted\r\n" % reply.status + _fields(headers) + body)
        for chunk in map(as_bytes, reply.chunks or ()):
            if chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if reply.cut:
            raise ConnectionAbortedError
        if reply.chunks is not None:
            self.wfile.write(b"0\r\n" + _fields(reply.trailers))


def _fields(fields):
    lines = [as_bytes(name) + b": " + as_bytes(value) + b"\r\n" for name, value in fields.items() if value is not None]
    return b"".join(lines) + b"\r\n"
