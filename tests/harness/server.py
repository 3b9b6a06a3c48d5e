"""A threaded TCP server on loopback, under the mocks."""

import contextlib
import socket
import socketserver
import sys
import threading

from stack.process import LOOPBACK


class ThreadedServer(socketserver.ThreadingTCPServer):
    """Serves at once. Handlers reach their mock as `self.server.owner`."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handler, owner, port=0, tls=None):
        super().__init__((LOOPBACK, port), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.owner = owner
        self.port = self.server_address[1]
        self._connections = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        # Peers hang up on purpose in these tests.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def stop(self):
        """Closes open connections too, as a process that ends would."""
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
