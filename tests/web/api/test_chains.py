from tests.support.api import Api
from tests.support.chains import edges, script
from tests.support.people import member_of

IMPORT, CHAIN = "networks/default/chains:import", "triggers/release-notes"


def test_a_script_is_imported_deployed_placed_and_exported(application):
    api = Api(member_of(application, "EDITOR"))
    made = api.post(IMPORT, script())
    assert (made["action"], made["steps"]) == ("created", ["Draft", "Review", "Polish ✨"])
    assert api.get(f"{CHAIN}/script") == script()
    assert api.patch(CHAIN, api.get(CHAIN))["version"] == 1

    assert "disagree" in " ".join(
        api.patch(CHAIN, {"chain": {"scriptId": "release-notes", "edges": edges("ba")}})["warnings"]
    )
    assert "“Polish ✨” is loose" in str(api.post(f"{CHAIN}:deploy", {}, 400))
    api.post(f"{CHAIN}:deploy", {"expectedVersion": 1}, 409)
    assert api.post(f"{CHAIN}:deploy", {"edges": edges("ba", "ac")})["steps"] == ["Review", "Draft", "Polish ✨"]

    copy = api.post(f"{CHAIN}/placements", {"hostSurface": "acfm"}, 201)
    assert (copy["hostSlotRef"], copy["sourceAutomationId"]) == ("1", "release-notes")
    assert [each["id"] for each in api.get(f"{CHAIN}/placements")["items"]] == [copy["id"]]
    api.delete(f"triggers/{copy['id']}")
    assert [each["id"] for each in api.get("networks/default/chains")["items"]] == [made["id"]]


def test_a_refused_import_says_why(application):
    editor = member_of(application, "EDITOR")
    assert "its version is 2" in str(Api(editor).post(IMPORT, script(version=2), 400))
    assert "Only the operator" in str(Api(editor).post(IMPORT, script(inputs=[{"type": "file", "path": "/a"}]), 403))
    Api(editor, scopes=["triggers:read"]).post(IMPORT, script(), 403)
