from datetime import timedelta

import pytest
from django.core import mail
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from accounts import engine
from accounts.access import OPERATOR
from accounts.models import Member, Role
from integrations import attachments
from tests.support import automations, people
from tests.support.browser import assert_fixed_queries
from tests.support.ledgers import DONE, admit, claim, item, where
from tests.support.questions import YES_OR_NO, arrive, ask_stage, asking, latest, link_in, tick
from tests.web.pages.editor.forms import STAGES, Sheet

WAITING = ("approve", "WAITING")


@pytest.fixture
def link(mailoutbox):
    def link():
        tick()
        return link_in(mail.outbox[-1].body)

    return link


def filled(question, do="submit", **given):
    """What a browser sends. `A1` is the item A-1."""
    names = {seat.key.replace("-", ""): f"item-{seat.id}" for seat in question.seats.all()}
    return {"do": do, "shown": list(names.values())} | {names.get(key, key): value for key, value in given.items()}


def test_opening_a_link_changes_nothing_and_a_second_post_shows_the_first_answer(application, client, link):
    automation, question = asking(application, items=1, delivery="FORM")
    url = link()
    with CaptureQueriesContext(connection) as queries:
        assert [ask(url, filled(question, A1="yes")).status_code for ask in (client.get, client.head)] == [200, 200]
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}

    client.post(url, filled(question, A1="yes"), follow=True)
    assert "had already ended" in client.post(url, filled(question, A1="no"), follow=True).text
    assert item(automation.ledger, "A-1").data["approved"] == "yes"


def test_an_altered_or_expired_link_answers_nothing(application, client, link, time_machine):
    automation, question = asking(application, delivery="FORM")
    url, sent = link(), filled(question, A1="yes")
    for altered in url[:-3] + "/", f"/answer/{question.recipients.get().id.hex}/", "/answer/%00.x/":
        assert client.post(altered, sent).status_code == 404
    time_machine.move_to(timezone.now() + timedelta(hours=120))
    assert (client.get(url).status_code, client.post(url, sent).status_code) == (410, 410)
    assert where(automation.ledger) == {WAITING: 3}


def test_from_elsewhere_a_link_opens_and_takes_no_answer(application, client, link):
    automation, question = asking(application, items=1, delivery="FORM")
    url = link()
    engine.change({"manageFrom": ["10.0.0.0/8"]}, actor=OPERATOR)
    shown = client.get(url).text
    assert ("Answers are not taken" in shown, "Submit answers" in shown) == (True, False)
    assert client.post(url, filled(question, A1="yes")).status_code == 403
    assert where(automation.ledger) == {WAITING: 1}
    client.post(url, filled(question, A1="yes"), REMOTE_ADDR="10.0.0.1")
    assert item(automation.ledger, "A-1").data["approved"] == "yes"


def test_a_wrong_type_is_refused_beside_its_field_and_nothing_typed_is_lost(application, client, link):
    automation, question = asking(application, ask_stage(answerField={"type": "NUMBER"}) | {"rules": []}, DONE)
    response = client.post(link(), filled(question, A1="12.5", A2="<b>ten"))
    name = f"item-{question.seats.get(key='A-2').id}"
    assert f'id="id_{name}_error">This must be a number' in response.text
    assert 'value="12.5"' in response.text
    assert "<b>ten" not in response.text
    assert where(automation.ledger) == {WAITING: 3}


def test_rows_and_words_that_are_submitted_together_both_count(application, signed_in):
    automation, question = asking(application, answerField=YES_OR_NO | {"required": True})
    sent = filled(question, A1="yes", reply="A-2: yes")
    page = signed_in("EDITOR").post(reverse("question", args=[question.id]), sent, follow=True).text
    assert "2 answers were submitted" in page
    assert "Required for this one to go on" in page
    assert where(automation.ledger) == {("done", "DONE"): 2, WAITING: 1}


def test_require_login_admits_only_the_person_asked_or_an_editor(application, client, link):
    asked, bystander = (people.member_of(application, Role.VIEWER, name) for name in ("asked", "bystander"))
    type(asked).objects.filter(id=asked.id).update(email="asked@example.com")
    _, question = asking(application, delivery="FORM", requireLogin=True, to={"role": "VIEWER"})
    url = link()
    assert client.post(url, filled(question, A1="yes")).url.startswith("/admin/login/")
    client.force_login(bystander)
    assert client.post(url, filled(question, A1="yes")).status_code == 403
    client.force_login(asked)
    client.post(url, filled(question, A2="yes"))
    Member.objects.filter(user=asked).delete()
    assert client.post(url, filled(question, A3="yes")).status_code == 403
    assert list(question.seats.filter(is_waiting=False).values_list("key", "answered_by")) == [("A-2", "asked")]


def test_the_form_serves_only_its_own_items_files_and_never_as_a_page(application, client, link):
    automation, _ = asking(application, items=0, delivery="FORM")
    own, other = (attachments.store(application.id, "a.html", content) for content in (b"<script>", b"other"))
    admit(automation.ledger, {"A-1": {"attachments": [own.to_json()], "supplier": "<i>Acme", "iban": "DE89"}})
    claim(automation.ledger)
    url, files = link(), f"files/{latest(automation.ledger).seats.get().id}/"
    page = client.get(url).text
    assert [text in page for text in (files + own.sha256, "<i>", "DE89")] == [True, False, False]
    response = client.get(url + files + own.sha256)
    assert (response.content, response["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert client.get(url + files + other.sha256).status_code == 404


def test_the_inbox_releases_only_what_it_showed_and_cancels(application, signed_in):
    stage = ask_stage(answeredWhenPath=None, answerField=None, gatherMinutes=5) | {"rules": []}
    automation, question = asking(application, stage, DONE)
    client, sent = signed_in("EDITOR"), filled(question)
    assert reverse("question", args=[question.id]) in client.get("/admin/inbox/", follow=True).text
    arrive(automation.ledger, 4)
    client.post(reverse("question", args=[question.id]), sent)
    client.post(reverse("question-cancel", args=[question.id]))
    assert where(automation.ledger) == {("done", "DONE"): 3, ("approve", "READY"): 1}
    assert "Cancelled" in client.get(reverse("questions") + "?ended").text


def test_the_work_tab_says_that_a_question_reached_nobody(application, signed_in):
    automation, _ = asking(application, to={"contact": "missing"}, maxItems=3)
    tick()
    client, url = signed_in("VIEWER"), reverse("work-summary", args=[automation.id])
    assert all(text in client.get(url).text for text in ("Reached nobody", "has no contact missing"))
    for each in url, reverse("questions"):
        assert_fixed_queries(client, each, lambda each=each: arrive(automation.ledger, len(each)))


def test_slots_are_set_on_the_agents_page(application, signed_in):
    agent, client = automations.python_agent(application), signed_in("EDITOR")
    url = reverse("agent-slots", args=[agent.id])
    for name, target in ("boss", "queue"), ("clerk", "queue"), ("boss", "role:ADMIN"), ("x", "contact:none"):
        client.post(url, {"name": name, "target": target})
    client.post(url, {"remove": "clerk"})
    agent.refresh_from_db()
    assert (agent.slots, agent.revisions.count()) == ([{"name": "boss", "role": "ADMIN"}], 1)


def test_the_editor_builds_an_ask_stage_and_keeps_every_key(application, signed_in):
    more = {"delivery": "FORM", "formClosing": "", "requireLogin": True, "remindHours": 24, "readerAgentId": "checker"}
    automations.python_agent(application)
    automation, _ = asking(application, items=0, to={"name": "Boss", "contact": "controller"}, **more)
    before = automation.definition.work_shape.stages[0]
    sheet = Sheet(signed_in("EDITOR"), reverse("automation-edit", args=[automation.id]))
    row = sheet.add(STAGES)
    sheet[f"{row}-name"], sheet[f"{row}-kind"] = "Date it", "ASK"
    sheet.press("")
    sheet[f"{row}-ask-whom"], sheet[f"{row}-ask-answer-type"] = "role:ADMIN", "DATE"
    assert not sheet.save()
    assert list(sheet.errors) == [f"{row}-ask-answeredWhenPath"]
    sheet[f"{row}-ask-answeredWhenPath"] = "due"
    assert sheet.save()

    automation.refresh_from_db()
    kept, added, _ = automation.definition.work_shape.stages
    assert kept == before
    assert added.ask.to_json() == {"to": {"role": "ADMIN"}, "answeredWhenPath": "due", "answerField": {"type": "DATE"}}
