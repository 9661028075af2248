"""Calling a server's tools. Importing any HTTP library would triple the time that a hook takes."""

import json
import os
import socket
import sys
import time
from urllib.parse import urlsplit

from metacortex.integrations.hook.failures import Failure

TYPE_CHECKING = False  # `typing` is slow to import too.
if TYPE_CHECKING:
    import ssl

    from metacortex.domain.documents import Document

REPLY_BYTES = 8 * 1024 * 1024
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Server:
    def __init__(self, url: str, token: str, *, is_local: bool = False) -> None:
        self._url = urlsplit(url.rstrip("/"))
        self._token = token
        self.is_local = is_local
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise Failure("METACORTEX_URL must start with http:// or https://.")
        if not (token.isascii() and token.isprintable()):
            raise Failure("The token has a character outside ASCII. Copy it again.")

    def is_healthy(self, deadline: float) -> bool:
        try:
            status, body = self._request("/health", None, deadline)
            health = json.loads(body)
            return status == 200 and health["ok"] is True and "service" in health
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def call(self, tool: str, arguments: "Document", deadline: float) -> "Document":
        """Raises `Failure`, or `TimeoutError` at the deadline."""
        try:
            data = json.dumps(arguments).encode()
            status, body = self._request(f"/api/v1/tools/{tool}", data, deadline)
        except TimeoutError:
            raise
        except OSError as error:
            raise Failure(f"Cannot reach the server: {error.strerror or error}.") from None
        except ValueError:
            raise Failure("The server's reply was cut off, or was not HTTP.") from None
        try:
            reply = json.loads(body)
            if status == 200 and isinstance(reply, dict):
                return reply
            code, message = reply["error"]["code"], reply["error"]["message"]
        except (ValueError, LookupError, TypeError):
            raise Failure(f"The server answered HTTP {status}, not as MetaCortex does.") from None
        raise Failure(f"{tool} got HTTP {status}: {str(message)[:300]}", str(code))

    def _request(self, path: str, data: bytes | None, deadline: float) -> tuple[int, bytes]:
        url = self._url
        host = url.netloc.rpartition("@")[2]
        headers = {"Host": host, "Connection": "close", "User-Agent": "metacortex-hook"}
        if data is not None:
            headers["Authorization"] = f"Bearer {self._token}"
            headers |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        proxies = {f"{url.scheme}_proxy", "all_proxy"} & {name.lower() for name in os.environ}
        if proxies and url.hostname not in _LOOPBACK and not self.is_local:
            return _by_proxy(f"{url.scheme}://{host}{url.path}{path}", headers, data, deadline)
        lines = [f"{'GET' if data is None else 'POST'} {url.path}{path} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        with self._connect(deadline) as connection:
            connection.sendall("\r\n".join([*lines, "", ""]).encode() + (data or b""))
            received = b""
            while len(received) <= REPLY_BYTES:
                connection.settimeout(_left(deadline))
                received += (more := connection.recv(1 << 18))
                if reply := _reply_in(received, has_ended=not more):
                    return reply
                if not more:
                    break
        raise ValueError("no whole reply")

    def _connect(self, deadline: float) -> socket.socket:
        host, is_secure = self._url.hostname or "", self._url.scheme == "https"
        port = self._url.port or (443 if is_secure else 80)
        connection = socket.create_connection((host, port), _left(deadline))
        return _tls().wrap_socket(connection, server_hostname=host) if is_secure else connection


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _tls() -> "ssl.SSLContext":
    import ssl

    if sys.platform == "darwin":
        # Python's own builds for macOS come with no certificates.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()


def _reply_in(received: bytes, *, has_ended: bool) -> tuple[int, bytes] | None:
    head, has_head, body = received.partition(b"\r\n\r\n")
    if not has_head:
        return None
    first, *lines = head.lower().split(b"\r\n")
    status = int(first[9:12])
    headers = {name: value.strip() for name, _, value in (line.partition(b":") for line in lines)}
    if b"chunked" in headers.get(b"transfer-encoding", b""):
        chunks, position = list[bytes](), 0
        while (end := body.find(b"\r\n", position)) >= 0:
            if (size := int(body[position:end].partition(b";")[0], 16)) <= 0:
                return status, b"".join(chunks)
            chunks.append(body[end + 2 : end + 2 + size])
            position = end + size + 4
        return None
    if b"content-length" in headers:
        size = int(headers[b"content-length"])
        return (status, body[:size]) if len(body) >= size else None
    return (status, body) if has_ended else None


def _by_proxy(
    url: str, headers: dict[str, str], data: bytes | None, deadline: float
) -> tuple[int, bytes]:
    """Proxies have enough rules to be worth the library's time."""
    import httpx2

    try:
        reply = httpx2.post(url, headers=headers, content=data, timeout=_left(deadline))
    except httpx2.TimeoutException:
        raise TimeoutError from None
    except httpx2.HTTPError as error:
        raise OSError(type(error).__name__) from None
    return reply.status_code, reply.content
