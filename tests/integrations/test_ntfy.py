import pytest

from basics.errors import Invalid
from integrations import outbound, registry
from integrations.errors import NotApplied, Rejected
from tests.integrations.calls import check_connection, link_to, use
from tests.support.http import Reply


@pytest.fixture
def phone(server):
    server.on("POST", "/", {"id": "m1", "event": "message", "topic": "builds"})
    return link_to("ntfy", {"accessToken": "tk_token"}, baseUrl=server.url, defaultChannel="builds")


def test_text_travels_in_the_body_and_the_result_hides_the_topic(server, phone):
    assert use(phone, "post_message", chosen={"text": "Grün\nActions: view"}).value == {"id": "m1"}
    [request] = server.requests
    assert request.json == {"topic": "builds", "message": "Grün\nActions: view"}
    assert request.headers["Authorization"] == "Bearer tk_token"


def test_the_limit_is_in_bytes(server, phone):
    with pytest.raises(NotApplied, match="4,096 bytes"):
        use(phone, "post_message", chosen={"text": "é" * 2049})
    outbound.wait_for(registry.integration("ntfy").chat.announce(phone, "builds", "Red", "é" * 2049, "https://a.test/"))
    [sent] = (request.json for request in server.requests)
    assert sent == {"topic": "builds", "title": "Red", "message": "é" * 2046 + "…", "click": "https://a.test/"}


def test_a_topic_is_checked(server, phone):
    with pytest.raises(Invalid, match="defaultChannel"):
        link_to("ntfy", baseUrl=server.url, defaultChannel="a/b")
    with pytest.raises(NotApplied, match="A topic is"):
        use(phone, "post_message", {"channel": "a b"}, {"text": "Red"})


def test_a_test_signs_in_and_publishes_nothing(server, phone):
    server.on("GET", "/v1/account", {"username": "ops"}, {"username": "*"}, Reply(status=401))
    assert check_connection(phone) == "Signed in as ops."
    assert "only open topics" in check_connection(link_to("ntfy", baseUrl=server.url))
    with pytest.raises(Rejected):
        check_connection(phone)
    assert [request.method for request in server.requests] == ["GET"] * 3
