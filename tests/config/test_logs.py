import json
import logging
from io import StringIO

import pytest
from django.test import RequestFactory
from django.urls import resolve

from config import logs
from runtime.models import Run
from tests.support import bound
from tests.support.ledgers import admit, make_ledger, python_agent, stage, work

logger = logging.getLogger("an_agent")


@pytest.fixture
def written():
    """Returns what was logged so far: the JSON objects, and the text."""
    handlers = [logging.StreamHandler(StringIO()) for _ in range(2)]
    for handler, formatter in zip(handlers, (logs.Json(), logs.Text()), strict=True):
        handler.setFormatter(formatter)
        logging.root.addHandler(handler)
    as_json, as_text = (handler.stream for handler in handlers)
    yield lambda: ([json.loads(line) for line in as_json.getvalue().splitlines()], as_text.getvalue())
    for handler in handlers:
        logging.root.removeHandler(handler)


def plain(request, tools):
    logger.warning("%s", request["runId"], extra={"key": request["item"]["key"]})
    return {"advance": True}


async def awaiting(request, tools):
    return plain(request, tools)


@pytest.mark.django_db(transaction=True)
def test_what_an_agent_logs_names_its_run_and_item_and_success_adds_nothing(application, written):
    stages = [stage(each.__name__, python_agent(application, each)) for each in (plain, awaiting)]
    items = {item.key: str(item.id) for item in admit(make_ledger(application, *stages), 5)}
    work()
    logger.warning("Afterwards.")

    (*lines, last), text = written()
    assert sorted(line["stage_id"] for line in lines) == ["awaiting"] * 5 + ["plain"] * 5
    for line in lines:
        assert (line["run_id"], line["item_id"]) == (line["message"], items[line["key"]])
        assert f"[run_id={line['run_id']} item_id={line['item_id']} " in text
    assert last.keys() == {"time", "level", "logger", "message", "command", "pid"}


@pytest.mark.django_db(transaction=True)
def test_a_bound_agents_line_names_the_run_that_its_page_shows(application, written):
    run = bound.run_once(bound.make(application, plain))
    [line], _ = written()
    assert (line["bound_run_id"], line["run_id"], "item_id" in line) == (str(run.id), str(Run.objects.get().id), False)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("function", [lambda *_: int("two\nlines"), lambda *_: {"advance_to": "nowhere"}])
def test_a_failed_run_is_one_line(application, written, function):
    [item] = admit(make_ledger(application, stage("read", python_agent(application, function))), 1)
    work()

    run = Run.objects.get()
    [line], text = written()
    assert (line["level"], line["run_id"], line["item_id"]) == ("WARNING", str(run.id), str(item.id))
    assert line["message"] == f"Run failed: {run.error}"
    assert text.count("\n") == 1


def log_failure_of(path):
    request = RequestFactory().get(path, {"q": "asked-for"})
    request.resolver_match = resolve(path)
    logging.getLogger("django.request").error("Internal Server Error: %s", path, extra={"request": request})


def test_a_failed_request_names_its_item(written):
    log_failure_of("/v1/tenants/default/triggers/invoices/ledger/items/the-id")
    assert written()[0][0]["item_id"] == "the-id"


def test_no_secret_is_written(written):
    token = "sw_" + "a" * 43
    log_failure_of("/answer/a-signed:link/")
    try:
        raise ConnectionError('Cannot reach "redis://:hunter@2@broker:6379/0".')
    except ConnectionError:
        logger.exception("Sent %s", token, extra={"to": {"url": "postgres://user:hunter2@db/name"}})

    lines, text = written()
    for secret in token, "hunter", "2@", "a-signed", "asked-for":
        assert secret not in json.dumps(lines) + text
    assert lines[0]["message"] == "Internal Server Error: /answer/[hidden]/"
    assert "redis://:[hidden]@broker:6379/0" in lines[1]["traceback"]
