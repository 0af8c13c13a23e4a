"""Open HTTP connections, shared by the calls of one event loop."""

import asyncio
from importlib import import_module

import httpx2

CONNECT_SECONDS = 10.0

_by_loop: dict[asyncio.AbstractEventLoop, httpx2.AsyncBaseTransport] = {}


def new_transport() -> httpx2.AsyncBaseTransport:
    # It takes a third of a second to import, and most commands call nobody.
    transport: httpx2.AsyncBaseTransport = import_module("integrations.wire").Transport(CONNECT_SECONDS)
    return transport


def transport() -> httpx2.AsyncBaseTransport:
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        for ended in [each for each in list(_by_loop) if each.is_closed()]:
            _by_loop.pop(ended, None)
        _by_loop[loop] = new_transport()
    return _by_loop[loop]


async def close() -> None:
    """Close this event loop's connections, before the loop ends."""
    if used := _by_loop.pop(asyncio.get_running_loop(), None):
        await used.aclose()
