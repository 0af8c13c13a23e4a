import re

import pytest

from accounts import engine
from accounts.access import OPERATOR
from tests.support.cohorts import backfill, run, start
from tests.web.pages.editor.forms import Sheet
from tests.web.pages.work.scenes import url


@pytest.mark.django_db(transaction=True)
def test_keeping_only_the_sample_warns_of_later_passes_and_offers_to_pause(signed_in, application):
    automation = backfill(application, active=True)
    cohort = run(start(automation, name="<b>March</b>", sampleSize=3))
    assert "Confirm and run the rest" not in signed_in("VIEWER").get(url("cohort", cohort)).text
    client = signed_in("EDITOR")
    client.post(url("cohort-seal", cohort))
    text = client.get(url("cohort", cohort)).text
    assert "later passes will still admit the rest" in text
    assert "Pause the automation" in text
    assert "&lt;b&gt;March" in client.get(url("automation-cohorts", automation)).text


def test_from_outside_the_managing_addresses_a_cohort_can_be_held_and_no_more(signed_in, application):
    cohort, client = start(backfill(application), keepOpen=True), signed_in("EDITOR")
    engine.change({"manageFrom": ["10.0.0.0/8"]}, actor=OPERATOR)

    def buttons():
        return re.findall(r'<button id="(hold|release|seal)"', client.get(url("cohort", cohort)).text)

    assert buttons() == ["hold"]
    client.post(url("cohort-hold", cohort))
    assert buttons() == []


def test_the_editor_writes_the_cohorts_block(signed_in, application):
    automation = backfill(application)
    sheet = Sheet(signed_in("EDITOR"), url("automation-edit", automation))
    (window,) = (name for name in sheet.values if name.endswith("cohorts-window"))
    sheet[window] = "DAY"
    row = sheet.add(window.replace("window", "followUps"))
    sheet[f"{row}-mail-to"] = "nobody"
    assert not sheet.save()
    assert "nobody is not a mail address" in sheet.text
    for name, value in ("kind", "HOOK"), ("hook-hook", "post_summary"), ("hook-post-connection", "service"):
        sheet[f"{row}-{name}"] = value
        sheet.press("")
    assert sheet.save()
    automation.refresh_from_db()
    hook = {"kind": "HOOK", "hook": "post_summary", "arguments": {"connection": "service"}}
    assert automation.definition.work_shape.cohorts.to_json() == {"window": "DAY", "followUps": [hook]}
