"""Every subcommand of `fruxon triggers`, as published, against one live install."""

import json

from tests.support.http import HANG_UP

ROWS = """number,supplier,scan
A-1,Acme,clear
A-2,Bolt,clear
A-3,Core,quotation
A-4,Dyne,smudged
A-5,Echo,smudged
A-6,Flux,smudged
A-7,Gram,smudged
"""
RESULTS = {
    "clear": {"advance": True, "data": {"total": 120}},
    "quotation": {"ignore_reason": "Quotation"},
    "smudged": {"dead_reason": "Not legible"},
}
READ = {
    "id": "read",
    "kind": "PROCESS",
    "agentId": "clerk",
    "instruction": "Find the total in {{currency}}.",
    "produces": [{"path": "total", "type": "NUMBER"}],
    "ignoreReasons": ["Quotation"],
}
ASK = {"contactSlot": "approver", "instruction": "May we pay?", "answeredWhenPath": "approved", "maxItems": 2}
APPROVE = {"id": "approve", "kind": "ASK", "ask": ASK | {"delivery": "TOPIC", "dialogueAgentId": "clerk"}}
BOOKING = {"method": "POST", "path": "/invoices", "json": {"number": "{{data.number}}"}}
FILED = {"id": "filed", "kind": "TERMINAL", "sink": {"connection": "erp", "tool": "request", "arguments": BOOKING}}
SHAPE = {
    "door": {
        "doorId": "file_rows",
        "integrationConfigId": "inbox",
        "query": "rows.csv",
        "parameters": {"idColumn": "number", "labelColumn": "supplier"},
    },
    "parameters": {"currency": "EUR"},
    "stages": [READ, FILED],
}
RARELY = {"kind": "SCHEDULE", "scheduleFrequency": "INTERVAL", "intervalValue": 30, "intervalUnit": "DAYS"}


def test_every_subcommand(install, server, fruxon):
    set_up(install, server)

    authoring(fruxon)
    editing(fruxon)
    sweeping_under_a_budget(fruxon, install)
    reading_the_ledger(fruxon)
    answering_and_settling(fruxon, install, server)
    repairing(fruxon, install)
    trying_stages(fruxon)
    starting_over(fruxon, install)
    batch_runs(fruxon, install)
    bound_agents(fruxon, install)

    assert fruxon.succeeded == fruxon.subcommands
    assert len(fruxon.subcommands) == 51


def set_up(install, server):
    def read(request):
        if "items" in request.json or (request.json.get("item") or {}).get("key") == "slow":
            server.stopping.wait()
        scan = (request.json.get("item") or {}).get("data", {}).get("scan", "clear")
        return {"result": RESULTS[scan], "costUsd": 0.25}

    server.on("POST", "/read", read)
    server.on("POST", "/invoices", lambda request: HANG_UP if request.json["number"] == "A-2" else {"booked": True})
    clerk = {"id": "clerk", "kind": "HTTP", "connection": "erp", "path": "/read", "maxCostUsd": 0.25}
    file = {
        "connections": [
            {"id": "inbox", "integrationId": "files", "config": {"folder": "."}},
            {"id": "erp", "integrationId": "http", "config": {"baseUrl": server.url}},
        ],
        "agents": [clerk | {"honoursTest": True, "slots": [{"name": "approver", "queue": True}]}],
    }
    (install.folder / "rows.csv").write_text(ROWS)
    (install.folder / "file.json").write_text(json.dumps(file))
    install.run("apply", "file.json")
    install.start("web", "worker", "beat")


def authoring(fruxon):
    fruxon.shows("doors", "file_rows", "Rows of a file", "idColumn", "http_json")
    assert "workShape" in fruxon.json("create --schema")["$defs"]["CreateTriggerRequest"]["properties"]
    assert "active" in fruxon.json("update any --schema")["$defs"]["UpdateTriggerRequest"]["properties"]
    fruxon.shows("test-source", "NEW Acme key A-1", "7 records", file=SHAPE)
    fruxon.shows("preview-shape", "Find the total in EUR.", '"total"', file=SHAPE)
    fruxon.shows("create", "workShape.colour", "not known", file=RARELY | {"workShape": {"colour": "red"}}, code=12)
    made = fruxon.json("create", file=RARELY | {"displayName": "Invoices", "workShape": SHAPE})
    assert has(made, displayName="Invoices", active=True)


def editing(fruxon):
    fruxon.shows("set-stages invoices --yes", "3 stage", "approve (ASK)", file=[READ, APPROVE, FILED])
    fruxon.shows("set-digest invoices --frequency weekly --hour 7", "Invoices")
    assert has(fruxon.json("update invoices", file={"displayName": "Bills"}), displayName="Bills")
    revisions = fruxon.json("revisions list invoices")
    assert column(revisions, "version") == [4, 3, 2, 1]
    assert column(revisions, "changeReason") == ["UPDATED", "UPDATED", "UPDATED", "CREATED"]
    fruxon.shows(f"revisions get invoices {revisions[0]['id']}", "v4", "Bills", "Changed displayName.")
    fruxon.shows(f"revisions restore invoices {revisions[1]['id']} --yes", "Invoices")
    fruxon.shows("get invoices", "Invoices", "30 days", "file_rows rows.csv", "approve (ASK)", "weekly at 07:00")


def sweeping_under_a_budget(fruxon, install):
    assert fruxon.json("budget get invoices") is None
    fruxon.shows("budget set invoices --amount 30 --period weekly --threshold 50", "$30.00")
    fruxon.shows("budget set invoices --amount 40 --period daily", "can't exceed the weekly limit", code=12)
    fruxon.shows("fire invoices --max-admit 2 --max-dispatch 0 --yes", "admitted 2, dispatched 0")
    assert has(fruxon.json("fire invoices --yes"), swept=True, admitted=5)
    wait_for_items(install, "WAITING WAITING IGNORED DEAD DEAD DEAD DEAD")

    budget = fruxon.json("budget get invoices --period weekly")
    assert has(budget, amount=30, currentPeriodCost=1.75, enforceLimit=True, thresholdRules=[{"percent": 50}])
    fruxon.shows("budget list invoices", "$30.00", "$1.75", "50%")
    fruxon.shows("budget delete invoices --period weekly --yes", "weekly")
    assert get(install, "invoices/budget/all")["items"] == []


def reading_the_ledger(fruxon):
    fruxon.shows("ledger funnel invoices", "read DEAD 4 4 $1.00", "approve WAITING 2", "7 items")
    assert fruxon.json("ledger exclusions invoices") == [{"reason": "Quotation", "count": 1}]
    passes = fruxon.json("ledger passes invoices")
    assert (column(passes, "admitted"), sum(column(passes, "cost"))) == ([5, 2], 1.75)
    fruxon.shows("ledger spend invoices", "clerk ITEM_RUNS 7 175 $1.75")
    fruxon.shows("ledger spend-series invoices", "7 runs", "$1.75")
    fruxon.shows("ledger item-series invoices", "7 admitted", "1 set aside", "4 dead")
    fruxon.shows("ledger items invoices --status DEAD", "A-4 Dyne read DEAD", "Not legible", "4 items")
    found = fruxon.json("ledger items invoices --where total=120 --search bolt")
    assert column(found, "data") == [{"number": "A-2", "supplier": "Bolt", "scan": "clear", "total": 120}]
    assert has(fruxon.json("test-source invoices --count")["count"], total=7, alreadyHeld=7)
    checks = {each["title"]: each["status"] for each in fruxon.json("check invoices")["checks"]}
    assert checks.items() >= {"Source": "ok", "read": "ok", "approve": "ok", "Dead items": "warn"}.items()


def answering_and_settling(fruxon, install, server):
    (question,) = fruxon.json("questions list")
    assert has(question, question="May we pay?", waitingCount=2, triggerName="Invoices", agentId="clerk")
    answer = json.dumps({"answers": {"A-1": True, "A-2": True}})
    assert has(fruxon.json(f"questions answer {question['id']} '{answer}' --yes"), waitingCount=0)
    ids = wait_for_items(install, "DONE DEAD IGNORED DEAD DEAD DEAD DEAD")
    fruxon.shows(f"ledger batches invoices --answers {question['batchId']}", "A-1 Acme true true filed DONE")
    fruxon.shows(f"ledger batches invoices --transcript {question['batchId']}", '"A-2": true')
    causes = column(fruxon.json(f"ledger transitions invoices {ids[0]}"), "cause")
    assert causes == ["ADMITTED", "CLAIMED", "ADVANCED", "ASKED", "RESOLVED", "CLAIMED", "ADVANCED"]

    (effect,) = fruxon.json(f"ledger effects invoices {ids[1]}")
    assert has(effect, status="UNKNOWN", canSettle=True)
    settle = f"ledger settle invoices {ids[1]} {effect['id']} --landed --reason Booked --external-ref E-2 --yes"
    assert has(fruxon.json(settle), status="SUCCEEDED", externalRef="E-2")
    fruxon.shows(settle, "409", code=13)
    fruxon.shows(f"ledger redrive invoices {ids[1]} --yes", "A-2", "READY at filed")
    wait_for_items(install, "DONE DONE IGNORED DEAD DEAD DEAD DEAD")
    assert sorted(each.json["number"] for each in server.requests if each.path == "/invoices") == ["A-1", "A-2"]


def repairing(fruxon, install):
    ids = column(items(install), "id")
    corrected = fruxon.json(f"ledger set-data invoices {ids[3]} --set scan=clear --reason Rescanned --redrive --yes")
    assert (corrected["status"], corrected["data"]["scan"]) == ("READY", "clear")
    fruxon.shows(f"ledger ignore invoices {ids[4]} --reason Lost --yes", "A-5", "IGNORED")
    assert has(fruxon.json("ledger ignore-many invoices --status DEAD --reason Later --yes"), matched=2, affected=2)
    wait_for_items(install, "DONE DONE IGNORED WAITING IGNORED IGNORED IGNORED")

    assert has(fruxon.json("update invoices", file={"active": False}), active=False)
    (batch,) = fruxon.json("ledger batches invoices --open-only")
    assert has(fruxon.json(f"ledger cancel-batch invoices {batch['id']} --yes"), status="CANCELLED", returnedCount=1)
    assert has(fruxon.json("ledger redrive-many invoices --ignore-reason Later --yes"), matched=2, affected=2)
    wait_for_items(install, "DONE DONE IGNORED READY IGNORED READY READY")


def trying_stages(fruxon):
    (item,) = column(fruxon.json("ledger items invoices --item-key A-1"), "id")
    test = fruxon.json(f"ledger test-stage invoices --stage read --item {item}")
    assert has(test, seedKind="ITEM", input={"number": "A-1", "supplier": "Acme", "scan": "clear"})
    fruxon.shows(f"ledger stage-test invoices {test['id']} --wait", "FINISHED", "ADVANCE", "approve", "$0.25")
    walk = fruxon.json(f"ledger walk invoices --item {item} --from read --answer approve=true --yes")
    steps = fruxon.json(f"ledger walk-steps invoices {walk['walkId']}")
    assert column(steps, "id") == column(walk["steps"], "id")
    assert [step["verdict"]["nextStageId"] for step in steps] == ["approve", "filed"]
    slow = fruxon.json("ledger test-stage invoices --stage read --data {} --item-key slow")
    assert has(fruxon.json(f"ledger cancel-stage-test invoices {slow['id']} --yes"), status="CANCELLED")


def starting_over(fruxon, install):
    reset = fruxon.json("ledger reset-cursor invoices --value A-3 --yes")
    assert has(reset, value="A-3", version=1)
    fruxon.shows("ledger cursor invoices", "A-3", "version 1")
    assert has(fruxon.json("ledger purge invoices --reason Again --yes"), itemsDeleted=7, transitionsDeleted=0)
    assert items(install) == []


def batch_runs(fruxon, install):
    shape = SHAPE | {"stages": [READ | {"batch": {"groupBy": "scan"}}, FILED]}
    made = fruxon.json("create", file=RARELY | {"displayName": "Groups", "active": False, "workShape": shape})
    assert has(made, displayName="Groups", active=False)
    fruxon.shows("fire groups --max-dispatch 0 --yes", "admitted 7")
    fruxon.shows("ledger gathering groups", "clear: 2", "quotation: 1", "smudged: 4")
    assert has(fruxon.json("fire groups --close-gathering --yes"), swept=True, admitted=0)
    install.wait_until(lambda: get(install, "groups/ledger/batchRuns")["totalCount"] == 3)
    runs = {run["groupValue"]: run for run in fruxon.json("ledger batch-runs groups --open-only")}
    cancelled = fruxon.json(f"ledger cancel-batch-run groups {runs['smudged']['id']} --yes")
    assert has(cancelled, status="CANCELLED", memberCount=4)


def bound_agents(fruxon, install):
    made = fruxon.json("create", file=RARELY | {"displayName": "Summary"})
    assert made["warnings"] == ["No agent is bound to it, so it has nothing to run."]
    assert has(fruxon.json("bind summary clerk"), agentId="clerk")
    assert has(fruxon.json("fire summary --yes"), swept=False, decision="FIRED")
    install.wait_until(lambda: column(get(install, "summary/runs")["items"], "status") == ["NOOP"])
    contact = {"id": "controller", "displayName": "The controller", "email": "controller@example.com"}
    install.api("POST", "/v1/tenants/default/contacts", contact).raise_for_status()
    pinned = {"agentId": "clerk", "outputDestination": {"participantId": "controller"}}
    fruxon.shows("update summary", "Summary", file={"bindings": [pinned]})
    fruxon.shows("get summary", "clerk", "The controller")
    fruxon.shows("unbind summary clerk --yes", "clerk")
    assert get(install, "summary")["agentIds"] == []
    fruxon.shows("list", "SCHEDULE Invoices no", "SCHEDULE Groups no", "SCHEDULE Summary yes")
    assert has(fruxon.json(f"delete {made['id']} --yes"), deleted=True)
    fruxon.shows("get summary", "There is no automation summary.", code=11)


def has(found, **expected):
    assert {name: found.get(name) for name in expected} == expected, found
    return True


def column(rows, name):
    return [row[name] for row in rows]


def get(install, path):
    return install.api("GET", f"/v1/tenants/default/triggers/{path}").json()


def items(install):
    return get(install, "invoices/ledger/items?orderBy=itemKey")["items"]


def wait_for_items(install, statuses):
    """Returns their ids, in the order of the rows."""
    query = "SELECT status FROM ledger_item ORDER BY key"
    install.wait_until(lambda: [status for (status,) in install.sql(query)] == statuses.split(), statuses)
    return column(items(install), "id")
