"""An automation whose agent makes whatever calls a test gives it, in the real run loop."""

from accounts.access import OPERATOR
from integrations import connections
from runtime.tools.kit import ToolError
from tests.support.bound import make, run_once
from tests.support.ledgers import python_agent

PHONE = {"kind": "CHAT", "connection": "phone"}


def notify(text="It broke.", **more):
    return "notify", {"text": text, **more}


def connect_phone(application, server, *replies, **config):
    server.on("POST", "/", *(replies or [{"id": "m1"}]))
    config = {"baseUrl": server.url, "defaultChannel": "builds"} | config
    return connections.create(application, {"id": "phone", "integrationId": "ntfy", "config": config}, actor=OPERATOR)


def statuses(run):
    return list(run.outputs.values_list("status", flat=True))


class Puppet:
    def __init__(self, application, tools=(), **keys):
        self.agent = python_agent(application, lambda request, tools: self._perform(request, tools), tools=list(tools))
        self.automation = make(application, self.agent, **keys)

    def play(self, *calls, answer="Done.", **options):
        """`results` then holds each call's result, or its error's text."""
        self._calls, self._answer, self.results = calls, answer, []
        return run_once(self.automation, **options)

    def _perform(self, request, tools):
        self.request, self.offered = request, tools.names
        for name, arguments in self._calls:
            try:
                self.results.append(tools.call(name, arguments))
            except ToolError as error:
                self.results.append(str(error))
        return self._answer
