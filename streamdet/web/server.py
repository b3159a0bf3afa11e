"""Serves the page and its updates from a thread of its own.

The page asks for each update, so nothing is ever queued for a browser that is slow or gone.
"""

import asyncio
import errno
import ipaddress
import logging
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.ioloop import PeriodicCallback
from tornado.iostream import IOStream
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from streamdet.stream import InputError
from streamdet.web.journal import Journal

log = logging.getLogger("streamdet")

MOST_CONNECTIONS = 32
CATCH_UP_S = 0.25  # when no page asks
FAREWELL_S = 0.3  # at the end, the longest wait for an open page to take the last messages

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]:|(?P<host>[^:/]*):)?(?P<port>[0-9]{1,5})")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serve(address: str) -> Iterator[Journal]:
    """Serve a new journal at PORT or HOST:PORT within this context."""
    host, sockets = _listen(address)
    site = _Site(Journal(), host)
    thread = threading.Thread(target=asyncio.run, args=(site.run(sockets),), daemon=True)
    thread.start()
    bound, port = sockets[0].getsockname()[:2]
    shown = socket.gethostname() if ipaddress.ip_address(bound).is_unspecified else host
    log.info("live page: http://%s:%d/", f"[{shown}]" if ":" in shown else shown, port)
    try:
        yield site.journal
    finally:
        site.stop()
        thread.join()


def _listen(address: str) -> tuple[str, list[socket.socket]]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match["port"]) > 65535:
        raise InputError(f"--web is {address!r}: give a port such as 8080, or HOST:PORT")
    host, port = match["ipv6"] or match["host"] or "127.0.0.1", int(match["port"])
    try:
        return host, bind_sockets(port, host)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(f"port {port} is in use: give another to --web") from error
        raise InputError(
            f"cannot serve the page at {host}:{port} ({getattr(error, 'strerror', error)}): "
            "give --web a port over 1023, with no host or one of this machine's addresses"
        ) from error


class _Site:
    def __init__(self, journal: Journal, host: str) -> None:
        self.journal = journal
        machine = socket.gethostname().lower()
        self.names = {"localhost", host.lower(), machine, f"{machine}.local"}
        self.files = {
            file.name: file.read_bytes() for file in (files("streamdet.web") / "page").iterdir()
        }
        self.asked = threading.Event()
        self.asked_at = -FAREWELL_S
        self._loop: asyncio.AbstractEventLoop
        self._started, self._stopping = threading.Event(), asyncio.Event()

    async def run(self, sockets: list[socket.socket]) -> None:
        self._loop = asyncio.get_running_loop()
        self._started.set()
        routes: Any = [("/update", _Update, {"site": self}), ("/(.*)", _File, {"site": self})]
        application = Application(routes, log_function=lambda handler: None)
        server = _Server(application, max_buffer_size=1 << 16, max_body_size=0)
        server.add_sockets(sockets)
        PeriodicCallback(self.journal.catch_up, 1000 * CATCH_UP_S).start()
        await self._stopping.wait()
        server.stop()
        await server.close_all_connections()

    def stop(self) -> None:
        if time.monotonic() - self.asked_at < FAREWELL_S:
            self.asked.clear()
            self.asked.wait(FAREWELL_S)
        self._started.wait()
        self._loop.call_soon_threadsafe(self._stopping.set)


class _Server(HTTPServer):
    """Closes the oldest connection when there are too many: each may hold an unread response."""

    _streams: tuple[IOStream, ...] = ()

    def handle_stream(self, stream: IOStream, address: Any) -> None:
        self._streams = (*(other for other in self._streams if not other.closed()), stream)
        if len(self._streams) > MOST_CONNECTIONS:
            self._streams[0].close()
        super().handle_stream(stream, address)


class _Handler(RequestHandler):
    def initialize(self, site: _Site) -> None:
        self.site = site

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        """None: nothing is cached, so hashing each response would be wasted."""

    def prepare(self) -> None:
        """Refuse what another site's page has asked for, unless the user followed a link."""
        request, headers = self.request, self.request.headers
        foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if foreign and headers.get("Sec-Fetch-Dest") != "document":
            raise HTTPError(403, reason="Requests from other sites are refused")
        if headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
            raise HTTPError(403, reason="Requests from other sites are refused")
        # Another site can point its own name at this machine, and then counts as the same origin.
        if request.host_name not in self.site.names:
            try:
                ipaddress.ip_address(request.host_name.strip("[]"))
            except ValueError:
                raise HTTPError(403, reason="Unknown host name: use the IP address") from None


class _File(_Handler):
    def get(self, name: str) -> None:
        name = name or "index.html"
        if name not in self.site.files:
            raise HTTPError(404)
        self.set_header("Content-Type", f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8")
        self.finish(self.site.files[name])


class _Update(_Handler):
    def get(self) -> None:
        try:
            run, seen = self.get_argument("run", ""), int(self.get_argument("seen", "0"))
        except ValueError:
            raise HTTPError(400) from None
        self.site.asked_at = time.monotonic()
        self.site.asked.set()
        self.set_header("Content-Type", "application/json")
        self.finish(self.site.journal.update(run, seen))
