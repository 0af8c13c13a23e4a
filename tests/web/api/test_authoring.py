import json

import pytest

from accounts.access import OPERATOR
from accounts.models import Scope
from integrations import connections
from tests.support.api import Api
from tests.support.automations import shape, write_rows
from tests.support.ledgers import model_agent, sweep

pytestmark = pytest.mark.django_db(transaction=True)

PREVIEW, TEST = "triggers:previewWorkShape", "triggers:testWorkShapeSource"


def test_doors(api):
    doors = {door["id"]: door for door in api.get("workShapeDoors")["items"]}
    assert doors["file_rows"]["integrationId"] == "files"
    assert "idColumn" in [field["name"] for field in doors["file_rows"]["fields"]]
    assert doors["http_json"]["supportsStartFrom"]
    labels = [doors[name]["labelFieldName"] for name in ("file_rows", "http_json", "github_issues")]
    assert labels == ["labelColumn", "labelPath", None]


def test_a_preview_takes_its_sample_from_the_ledger(api, automation, application):
    sweep(automation.ledger)
    draft = shape(application)
    draft["stages"][0]["instruction"] = "In {{currency}}."
    check, done = api.post(PREVIEW, {"workShape": draft, "triggerId": "invoices"})["stages"]
    assert (check["sampleSource"], check["placeholders"]) == ("LEDGER", [{"name": "currency"}])
    assert "A-3" in check["userQuery"]
    assert "advance" in json.loads(check["resultContract"])["properties"]
    assert done["resultContract"] is None
    assert api.post(PREVIEW, {"workShape": draft})["stages"][0]["sampleSource"] == "SYNTHETIC"
    assert api.post(PREVIEW, {"triggerId": "invoices"}) == {"stages": []}


def test_a_preview_warns_of_a_model_that_is_only_told_the_schema(api, application, model_server):
    model_agent(application, model_server, "told", model={"output": "PROMPTED"})
    draft = shape(application)
    draft["stages"].insert(0, {"id": "read", "kind": "PROCESS", "agentId": "told"})
    told, held, _ = api.post(PREVIEW, {"workShape": draft})["stages"]
    assert (told["resultContractEnforcement"], held["resultContractEnforcement"]) == ("PROMPT", "SCHEMA")
    assert "only told the schema" in told["resultContractWarning"]
    assert held["resultContractWarning"] is None


def test_a_source_test_shows_its_bound_and_keeps_the_cursor_value(api, application, server):
    service = {"id": "erp", "integrationId": "http", "config": {"baseUrl": server.url}}
    connections.create(application, service, actor=OPERATOR)
    server.on("GET", "/rows", [{"id": "A-1", "changed": "2024-05-01T00:00:00Z", "dropped": 1}])
    door = {"doorId": "http_json", "integrationConfigId": "erp", "query": "/rows", "projection": ["id"]}
    door |= {"parameters": {"cursorPath": "changed", "cursorParam": "since"}, "startFrom": 1_704_067_200_000}
    test = api.post(TEST, {"workShape": {"door": door}})
    assert (test["bound"], test["boundFromStartFrom"]) == ("2024-01-01T00:00:00+00:00", True)
    assert [each["record"] for each in test["records"]] == [{"id": "A-1", "changed": "2024-05-01T00:00:00Z"}]


def test_a_source_test_lists_or_counts(api, automation):
    sweep(automation.ledger, maxAdmit=1)
    listed = api.post(TEST, {"triggerId": "invoices", "limit": 2})
    assert [(each["itemKey"], each["state"], each["status"]) for each in listed["records"]] == [
        ("A-1", "ALREADY_ADMITTED", "READY"),
        ("A-2", "NEW", None),
    ]
    assert (listed["moreAvailable"], listed["count"]) == (True, None)
    counted = api.post(TEST, {"triggerId": "invoices", "limit": 1, "countOnly": True})
    assert counted["records"] == []
    assert counted["count"].items() >= {"total": 3, "alreadyHeld": 1, "withinBound": 3, "truncatedAt": "NONE"}.items()


def test_a_source_test_of_a_draft_lists_fifty_at_most(api, application):
    write_rows(application, "number,supplier\n" + "".join(f"{number},Acme\n" for number in range(60)))
    assert len(api.post(TEST, {"workShape": shape(application), "limit": 100})["records"]) == 50


def test_a_source_test_names_what_is_missing(api, application):
    api.post(TEST, {}, 400)
    api.post(TEST, {"triggerId": "nothing"}, 404)
    draft = shape(application)
    draft["door"]["integrationConfigId"] = "nothing"
    assert list(api.post(TEST, {"workShape": draft}, 400)["errors"]) == ["workShape.door.integrationConfigId"]


def test_a_reading_token_can_test_only_the_saved_source(admin, automation, application):
    reader = Api(admin, scopes=[Scope.TRIGGERS_READ])
    reader.post(TEST, {"triggerId": "invoices"})
    assert reader.post(TEST, {"workShape": shape(application)}, 403)["required"] == "triggers:write"
