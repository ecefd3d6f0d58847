"""A TCP relay in front of an HTTP server, which can go down, lag, or spring a trap on a request.

Traps tie each disturbance to a point in a job's progress, so no test depends on its speed.
"""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

_REQUEST_LINE = re.compile(rb"((?:GET|HEAD|PUT|POST|DELETE|PATCH) \S+) HTTP/1\.1\r\n")


@dataclass
class Trap:
    """Runs `action(address)` while a request's sender waits, and then drops its connection."""

    pattern: str  # searched for in "ADDRESS METHOD PATH"
    action: Callable[[str], object]
    skip: int = 0  # so many matching requests go through first
    midway: bool = False  # first pass on half of the request's body
    sprung: threading.Event = field(default_factory=threading.Event)


class Relay:
    def __init__(self, address, server):
        self.requests = []  # "ADDRESS METHOD PATH"
        self.delay_seconds = 0
        self.is_down = False
        self.traps = []  # only the first is armed
        self.gates = {}  # a request that matches a pattern waits until its condition holds
        self._server, self._lock = server, threading.Lock()
        self._listener = socket.create_server(address, backlog=256)
        self.url = "http://{}:{}".format(*self._listener.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def matching(self, pattern):
        return [line for line in list(self.requests) if re.search(pattern, line)]

    def senders(self, pattern):
        return {line.split()[0] for line in self.matching(pattern)}

    def _accept(self):
        while True:
            client, (sender, _) = self._listener.accept()
            threading.Thread(target=self._serve, args=(client, sender), daemon=True).start()

    def _serve(self, client, sender):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=(server, client), daemon=True).start()
            try:
                self._ask(client, server, sender)
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _ask(self, client, server, sender):
        while (chunk := client.recv(2**18)) and not self.is_down:
            if request := _REQUEST_LINE.match(chunk):
                time.sleep(self.delay_seconds)
                if trap := self._note(line := f"{sender} {request[1].decode()}"):
                    if trap.midway:
                        head, blank, body = chunk.partition(b"\r\n\r\n")
                        server.sendall(head + blank)
                        body = body or client.recv(2**18)
                        server.sendall(body[: len(body) // 2])
                    trap.action(sender)
                    trap.sprung.set()
                    return
                for pattern, is_open in list(self.gates.items()):
                    while re.search(pattern, line) and not is_open() and pattern in self.gates:
                        time.sleep(0.1)
            server.sendall(chunk)

    def _answer(self, server, client):
        with suppress(OSError):
            while (chunk := server.recv(2**18)) and not self.is_down:
                client.sendall(chunk)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _note(self, line):
        with self._lock:
            self.requests.append(line)
            if self.traps and re.search(self.traps[0].pattern, line):
                self.traps[0].skip -= 1
                if self.traps[0].skip < 0:
                    return self.traps.pop(0)
        return None
