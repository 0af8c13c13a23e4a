"""httpx requests, sent by aiohttp, which takes a quarter of the CPU time that httpx's own transport does.

It follows no redirect, keeps no cookie, unpacks nothing and never sends a request twice.
"""

import re
import select
import ssl
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx2
from aiohttp.connector import Connection
from yarl import URL

# Shorter than any usual server's. A write sent just as the server hangs up would have an unknown outcome.
KEEP_ALIVE_SECONDS = 1.0
LONGEST_HEADER = 100_000

_NAME = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_FRAMING = (b"content-length", b"transfer-encoding")

_on_connected: ContextVar[Callable[[], None]] = ContextVar("on_connected")


class Transport(httpx2.AsyncBaseTransport):
    """A request needs the extensions `sni_hostname`, and `on_connected`, which is called before anything is sent."""

    def __init__(self, connect_seconds: float) -> None:
        self._session = aiohttp.ClientSession(
            connector=_Connector(),
            timeout=aiohttp.ClientTimeout(connect=connect_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
            middlewares=(_only_once,),
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        is_secure = request.url.scheme == "https"
        _on_connected.set(request.extensions["on_connected"])
        response = await self._session.request(
            request.method,
            _address_of(request.url),
            headers=_headers_of(request),
            data=await request.aread() or None,
            allow_redirects=False,
            ssl=_tls() if is_secure else True,
            # Connections are pooled by this too, so one that was verified for one name never serves another.
            server_hostname=request.extensions["sni_hostname"] if is_secure else None,
        )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _address_of(url: httpx2.URL) -> URL:
    """As it is spelled, and without any user name, which aiohttp would sign in with."""
    path, _, query = url.raw_path.decode().partition("?")
    return URL.build(scheme=url.scheme, authority=url.netloc.decode(), path=path, query_string=query, encoded=True)


def _headers_of(request: httpx2.Request) -> list[tuple[str, str]]:
    given = request.headers.raw
    names = [request.method.encode(), *(name for name, _ in given)]
    if not all(map(_NAME.fullmatch, names)) or any(_CONTROL.search(value) for _, value in given):
        raise httpx2.LocalProtocolError("A header or the method has a character that HTTP does not allow.")
    return [(name.decode(), value.decode(errors="replace")) for name, value in given if name.lower() not in _FRAMING]


async def _only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Shown one of its own errors, aiohttp would send a PUT or a DELETE again after a hang-up."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise httpx2.RemoteProtocolError(type(error).__name__) from None


class _Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        try:
            connection = await super().connect(*arguments, **options)
        except TimeoutError:
            raise httpx2.ConnectTimeout("") from None
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.ConnectError(str(error.__cause__ or error)) from None
        if connection.protocol in self._used and _was_hung_up(connection):
            connection.close()
            return await self.connect(*arguments, **options)
        self._used.add(connection.protocol)
        _on_connected.get()()
        return connection


def _was_hung_up(connection: Connection) -> bool:
    """An idle connection has nothing to read but its end, which the event loop may not have seen yet."""
    if connection.transport is None:
        return True
    watcher = select.poll()
    watcher.register(connection.transport.get_extra_info("socket"), select.POLLIN)
    return bool(watcher.poll(0))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise httpx2.ReadError(type(error).__name__) from None

    async def aclose(self) -> None:
        # A connection whose answer was read to its end is back in the pool by now.
        self._response.close()
