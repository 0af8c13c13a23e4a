"""What goes over a connection, and what happens to one that is used again."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from integrations import outbound
from integrations.errors import NotApplied, OutcomeUnknown
from tests.integrations.links import http_link
from tests.support.http import HANG_UP

EMPTY_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


def in_turn(server, *methods, **options):
    async def calls():
        return [await outbound.send(http_link(server.url), method, server.url, **options) for method in methods]

    return outbound.wait_for(calls())


def answer_once(listener):
    """Returns the request, and leaves the connection open."""
    connection, _ = listener.accept()
    request = connection.recv(10_000)
    connection.sendall(EMPTY_ANSWER)
    return connection, request


@pytest.mark.parametrize("method", ["PUT", "DELETE", "POST"])
def test_a_write_is_not_sent_again_when_a_reused_connection_is_hung_up(server, method):
    server.on("GET", "/", {})
    server.on(method, "/", HANG_UP, {})
    with pytest.raises(OutcomeUnknown):
        in_turn(server, "GET", method)
    assert [request.method for request in server.requests] == ["GET", method]


def test_a_write_avoids_a_connection_that_the_server_has_just_closed():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(5)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        first, second = thread.submit(answer_once, listener), thread.submit(answer_once, listener)

        async def twice():
            await outbound.send(http_link(url), "POST", url)
            # Without a pause, so that the event loop has no chance to notice.
            first.result()[0].close()
            return await outbound.send(http_link(url), "POST", url)

        assert outbound.wait_for(twice()).status_code == 200
        second.result()[0].close()


def test_the_address_is_sent_as_it_was_spelled_and_signs_nobody_in():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(5)
        host, answered = f"127.0.0.1:{listener.getsockname()[1]}", thread.submit(answer_once, listener)
        url = f"http://me:secret@{host}/a%2Fb/%7Ec%20d?q=1%2B1&r=%2F&s=a+b"
        outbound.wait_for(outbound.send(http_link(f"http://{host}"), "GET", url))
        connection, request = answered.result()
        connection.close()
    assert request.startswith(b"GET /a%2Fb/%7Ec%20d?q=1%2B1&r=%2F&s=a+b HTTP/1.1\r\n")
    assert b"authorization" not in request.lower()


@pytest.mark.parametrize(("method", "headers"), [("POST", {"X Key": "1"}), ("POST", {"X-Key": "\0"}), ("GET /", {})])
def test_what_http_does_not_allow_is_not_sent(server, method, headers):
    with pytest.raises(NotApplied, match="HTTP does not allow"):
        in_turn(server, method, headers=headers)
    assert server.requests == []


def test_a_call_that_is_cancelled_leaves_no_answer_for_the_next(server):
    def late(request):
        server.stopping.wait(0.2)
        return "late"

    async def both():
        link = http_link(server.url)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(outbound.send(link, "GET", f"{server.url}/slow"), 0.05)
        return await outbound.send(link, "GET", server.url)

    server.on("GET", "/slow", late)
    server.on("GET", "/", "mine")
    assert outbound.wait_for(both()).json() == "mine"
