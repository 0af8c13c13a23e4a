"""The shape's `cohorts` block."""

from django import forms

from web.pages.editor import fields
from web.pages.editor.part import Json, Part
from web.pages.editor.rows import Row, Rows


class Mail(Part):
    slug = "mail"

    def applies(self, around: Json) -> bool:
        return around.get("kind") == "EMAIL"

    def questions(self) -> dict[str, forms.Field]:
        return {"to": fields.CommaList(label="To", help_text="Separate several addresses with commas.")}


class PostSummary(Part):
    slug, at = "post", "arguments"

    def applies(self, around: Json) -> bool:
        return around.get("hook") == "post_summary"

    def questions(self) -> dict[str, forms.Field]:
        services = [(each.slug, str(each)) for each in self.visit.connections if each.integration_id == "http"]
        return {
            "connection": fields.Choice("Post to", [("", "Choose"), *services], stored=self.stored.get("connection")),
            "path": fields.text("Path", placeholder="/cohorts"),
        }


class ExportItems(Part):
    slug, at = "export", "arguments"

    def applies(self, around: Json) -> bool:
        return around.get("hook") == "export_items"

    def questions(self) -> dict[str, forms.Field]:
        return {"format": fields.Choice("Format", [("", "Default: CSV"), ("csv", "CSV"), ("jsonl", "JSON Lines")])}


class Hook(Part):
    slug = "hook"
    sections = (PostSummary, ExportItems)

    def applies(self, around: Json) -> bool:
        return around.get("kind") == "HOOK"

    def questions(self) -> dict[str, forms.Field]:
        hooks = [("", "Choose"), ("post_summary", "Post the summary"), ("export_items", "Export the items")]
        return {"hook": fields.Choice("Hook", hooks)}


class RunAgent(Part):
    slug = "agent"

    def applies(self, around: Json) -> bool:
        return around.get("kind") == "AGENT"

    def questions(self) -> dict[str, forms.Field]:
        agents = [("", "Choose"), *((each.slug, str(each)) for each in self.visit.agents)]
        return {
            "agentId": fields.Choice("Agent to run", agents, stored=self.stored.get("agentId")),
            "instruction": fields.prose("What it should do", "It is given the cohort's summary.", rows=1),
        }


class FollowUp(Row):
    body = "editor/follow_up.html"
    sections = (Mail, Hook, RunAgent)

    def questions(self) -> dict[str, forms.Field]:
        kinds = [("EMAIL", "Mail the summary"), ("HOOK", "Run a hook"), ("AGENT", "Run an agent")]
        return {"kind": fields.Choice("Follow-up", kinds)}


class FollowUps(Rows):
    slug = at = "followUps"
    title = "When a cohort finishes"
    note = "Each is done once, in this order."
    row = FollowUp
    blank = {"kind": "EMAIL"}
    noun = "follow-up"


class Cohorts(Part):
    slug = at = "cohorts"
    title = "Cohorts"
    note = "A cohort follows one intake to its end. Start one on the Work tab."
    body = "editor/card.html"
    sections = (FollowUps,)

    def questions(self) -> dict[str, forms.Field]:
        hours = fields.decimal(
            "Finish within (hours)",
            "Of being sealed. Items still unfinished then are named.",
            placeholder="No deadline",
        )
        return {
            "window": fields.Choice("Open one by itself", [("", "Never"), ("DAY", "Every day")]),
            "settleWithinHours": hours,
            "confirmAboveCredits": fields.whole(
                "Ask to confirm from (cents)",
                "An estimate whose high end is lower confirms itself.",
                placeholder="Always ask",
            ),
        }
