"""Template tags for an item's actions. The grid draws fifty sets at a time, which templates do several times slower."""

from uuid import UUID

from django import template
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from ledger.models import Status
from web.pages.parts import menu
from web.pages.work.masking import masked
from web.pages.work.rows import ItemRow

register = template.Library()

_BUTTONS = {
    "redrive": ("Re-drive", 'hx-post="{url}" hx-swap="none"'),
    "redo": ("Redo", """hx-post="{url}" hx-vals='{{"item": "{id}"}}' hx-target="#action-body" data-title="{label}\""""),
    "correct": ("Correct data", 'hx-get="{url}" hx-target="#drawer-body" data-title="{label}"'),
    "ignore": ("Ignore", 'hx-get="{url}" hx-target="#action-body" data-title="{label}"'),
}


@register.simple_tag
def item_button(automation_id: UUID, row: ItemRow, action: str, look: str = "") -> str:
    """Nothing, if the item's state does not allow the action."""
    if not getattr(row, f"can_{action}"):
        return ""
    item_id, (label, attributes) = row.item.id, _BUTTONS[action]
    route, arguments = ("work-redo", []) if action == "redo" else (f"item-{action}", [item_id])
    values = {"action": action, "id": item_id, "look": look, "label": label}
    markup = '<button id="{action}-{id}" class="{look}" ' + attributes + ">{label}</button>"
    return format_html(markup, url=reverse(route, args=[automation_id, *arguments]), **values)


@register.simple_tag
def item_actions(automation_id: UUID, row: ItemRow) -> str:
    """Re-drive stands by itself, unless the item was set aside. The others are in a menu."""
    is_set_aside = row.item.status == Status.IGNORED
    first = "" if is_set_aside else item_button(automation_id, row, "redrive", "button small")
    if not (row.can_redrive or row.can_correct or row.can_ignore):
        return first
    others = [item_button(automation_id, row, action) for action in _BUTTONS if is_set_aside or action != "redrive"]
    listed = format_html_join("", "{}", zip(others))
    return format_html("{} {}", first, menu(listed, f"Actions for {masked(row.item.key)}"))
