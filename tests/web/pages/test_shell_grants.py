"""Who may grant the tools that work in a checkout, on the pages, through the API and with the verbs."""

import pytest

from accounts.access import OPERATOR, Actor
from basics.errors import Forbidden, Invalid
from integrations import connections
from ledger.shape import WorkShape, checks
from runtime.agents import verbs as agents
from runtime.models import Agent
from tests.integrations.checkouts.runs import PULL_REQUEST, REPOSITORY, SHELL, grant
from tests.support.api import Api
from tests.support.people import member_of
from tests.web.pages.editor.forms import Sheet

FIXER = {"id": "fixer", "kind": "MODEL", "model": {"connection": "llm", "name": "gpt-4.1-mini"}}
FORM = "/admin/agents/fixer/edit/"


@pytest.fixture(autouse=True)
def fixer(application, llm):
    for slug, service in ("code", "github"), ("lab", "gitlab"):
        connections.create(application, {"id": slug, "integrationId": service}, actor=OPERATOR)
    return agents.create(application, FIXER | {"tools": [REPOSITORY]}, actor=OPERATOR)


def tools():
    return Agent.objects.get().deployed.definition["tools"]


def test_the_form_offers_them_and_only_the_operator_can_add_the_shell(signed_in):
    client, row = signed_in("ADMIN"), "agent-tools-n1"
    page = client.get(FORM).text
    assert all(f'<option value="{tool}"' in page for tool in ("repository", "shell", "open_pull_request"))
    typed = Sheet(client, FORM).values | {
        "agent-tools-rows": ["0", "n1"],
        f"{row}-posted": "1",
        f"{row}-connection": "code",
        f"{row}-tool": "shell",
        f"{row}-shell-posted": "1",
        f"{row}-shell-arguments.setupCommand": "make install",
        f"{row}-shell-arguments.network": "true",
    }
    assert "Only the operator can grant the shell" in client.post(FORM, typed).text
    assert signed_in().post(FORM, typed).status_code == 302
    assert tools()[1]["arguments"] == {"setupCommand": "make install", "network": True}

    client = signed_in("EDITOR")
    assert client.post(FORM, Sheet(client, FORM).values | {"instructions": "Be brief."}).status_code == 302
    assert (Agent.objects.get().deployed.definition["instructions"], len(tools())) == ("Be brief.", 2)


def test_an_admin_can_remove_the_shell_but_not_add_change_or_bring_it_back(application, fixer):
    admin = member_of(application, "ADMIN")
    api, url = Api(admin), "agents/fixer"
    api.patch(url, {"tools": [REPOSITORY, SHELL]}, 403)
    agents.update(fixer, {"tools": [REPOSITORY, SHELL]}, actor=OPERATOR)
    api.patch(url, {"tools": [REPOSITORY, grant("shell", setupCommand="make")]}, 403)
    api.patch(url, {"tools": [grant("repository", repository="someone/else"), SHELL]}, 403)
    api.patch(url, {"tools": [REPOSITORY, SHELL, PULL_REQUEST]})
    api.patch(url, {"tools": [REPOSITORY]})
    with pytest.raises(Forbidden, match="shell"):
        agents.deploy(fixer, 2, actor=Actor.of(admin))


def test_grants_that_cannot_work_are_refused(application, fixer):
    for problem, granted in [
        ("shell needs the tool repository", [SHELL]),
        ("on the same connection", [REPOSITORY, PULL_REQUEST | {"connection": "lab"}]),
        ("one checkout", [REPOSITORY, REPOSITORY | {"name": "second"}]),
        ("no placeholders", [REPOSITORY, grant("shell", command="make {{data.target}}")]),
        ("allowUnattended", [REPOSITORY, grant("shell", False, network=True)]),
    ]:
        with pytest.raises(Invalid, match=problem):
            agents.update(fixer, {"tools": granted}, actor=OPERATOR)
    shape = WorkShape.parse({"stages": [{"id": "done", "kind": "TERMINAL", "sink": grant("shell", command="ls")}]})
    with pytest.raises(Invalid, match="Only an agent can use shell"):
        checks.check(shape, application.id)


@pytest.mark.parametrize("config", [{"gitFolder": "/srv/shop.git"}, {"gitUrl": "http://localhost/shop.git"}])
def test_only_the_operator_can_point_git_at_a_folder_or_a_private_address(application, config):
    spec = {"id": "bucket", "integrationId": "bitbucket", "config": config}
    with pytest.raises(Forbidden, match="Only the operator"):
        connections.create(application, spec, actor=Actor.of(member_of(application, "ADMIN")))
