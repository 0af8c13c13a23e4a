"""What goes over a connection, and what happens to one that is used again."""

import asyncio
import socket
import struct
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


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(5)
        yield listening


@pytest.fixture
def aside():
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit


def post(listener):
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return outbound.send(http_link(url), "POST", url)


def answer_once(listener, answer=EMPTY_ANSWER):
    """Returns the connection, which is still open."""
    connection, _ = listener.accept()
    connection.recv(10_000)
    connection.sendall(answer)
    return connection


@pytest.mark.parametrize("method", ["PUT", "DELETE", "POST"])
def test_a_write_is_not_sent_again_when_a_reused_connection_is_hung_up(server, method):
    server.on("GET", "/", {})
    server.on(method, "/", HANG_UP, {})
    with pytest.raises(OutcomeUnknown):
        in_turn(server, "GET", method)
    assert [request.method for request in server.requests] == ["GET", method]


@pytest.mark.parametrize("unasked", [b"", b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"])
def test_a_write_avoids_a_connection_that_the_server_has_given_up(listener, aside, unasked):
    first, second = aside(answer_once, listener), aside(answer_once, listener)

    async def twice():
        await post(listener)
        with first.result() as idle:
            if unasked:
                idle.sendall(unasked)
                await asyncio.sleep(0.05)
            else:
                idle.close()
            return await post(listener)

    assert outbound.wait_for(twice()).status_code == 200
    second.result().close()


def test_a_body_that_a_reset_cuts_short_is_not_taken_for_whole(listener, aside):
    def cut():
        with answer_once(listener, b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nid,total\n7,10") as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    aside(cut)
    with pytest.raises(OutcomeUnknown):
        outbound.wait_for(post(listener))


def test_a_write_has_landed_though_its_204_has_a_body(listener, aside):
    answered = aside(answer_once, listener, b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n{}")
    assert outbound.wait_for(post(listener)).status_code == 204
    answered.result().close()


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
