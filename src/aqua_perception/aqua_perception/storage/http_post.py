"""HTTP POST requests with a deadline for the whole exchange."""

import base64
import socket
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPHandler, HTTPRedirectHandler, HTTPSHandler, Request, build_opener


class _RejectRedirects(HTTPRedirectHandler):
    """urllib would follow a redirect without the body, and the result would look like a delivery."""

    def redirect_request(self, *_args: object, **_kwargs: object) -> None:
        return None


class _AbortableHandler(HTTPHandler, HTTPSHandler):
    """A socket's timeout applies to each read, so a server that trickles its reply has to be cut off."""

    connection: HTTPConnection | None = None

    def do_open(self, http_class: Any, req: Request, **options: Any) -> Any:
        def create_connection(*args: Any, **kwargs: Any) -> HTTPConnection:
            connection: HTTPConnection = http_class(*args, **kwargs)
            self.connection = connection
            return connection

        return super().do_open(create_connection, req, **options)

    def abort_connection(self) -> None:
        connection_socket = self.connection.sock if self.connection else None
        if connection_socket:
            with suppress(OSError):
                connection_socket.shutdown(socket.SHUT_RDWR)


class JsonPoster:
    """Posts to one URL. Credentials in it are sent by basic authentication. Not thread-safe."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "aqua-perception"}
        if parts.username:
            credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._handler = _AbortableHandler()
        self._opener = build_opener(_RejectRedirects, self._handler)

    def post(self, body: bytes, timeout_seconds: float) -> None:
        """Send `body`.

        Raises:
            HTTPError: If the status is not 2xx.
            OSError: If the connection fails, or the reply takes longer than `timeout_seconds`.
            HTTPException: If the reply is malformed.
        """
        deadline = time.monotonic() + timeout_seconds
        timer = threading.Timer(timeout_seconds, self._handler.abort_connection)
        timer.daemon = True
        timer.start()
        try:
            self._opener.open(Request(self._url, body, self._headers), timeout=timeout_seconds).close()
            if time.monotonic() >= deadline:  # an aborted reply can parse as a complete one
                raise TimeoutError(f"no complete reply within {timeout_seconds:g} s")
        finally:
            timer.cancel()
