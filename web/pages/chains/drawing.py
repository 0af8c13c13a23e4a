"""A chain as boxes from top to bottom. An edge to the next box is straight, and any other swings out beside them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from automations.chains.documents import Edge
from basics.values import shorten

WIDTH, HEIGHT, GAP = 250, 48, 26
LETTERS = 25


class Box(NamedTuple):
    top: int
    name: str
    note: str
    is_skipped: bool


class Arrow(NamedTuple):
    path: str
    is_astray: bool


class Drawing(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    height: int
    description: str


def draw(names: Mapping[str, str], agents: Mapping[str, str | None], edges: Iterable[Edge]) -> Drawing:
    """Both mappings are by step id. An agent that is missing is None."""
    rows = {step: row for row, step in enumerate(names)}
    boxes = [
        Box(
            _top(row),
            shorten(names[step], LETTERS),
            shorten(agents[step] or "No such agent: skipped", 30),
            not agents[step],
        )
        for step, row in rows.items()
    ]
    drawn = [edge for edge in dict.fromkeys(edges) if edge.source_id in rows and edge.target_id in rows]
    said = [f"Steps: {', '.join(names.values())}."]
    said += [f"{names[edge.source_id]} leads to {names[edge.target_id]}." for edge in drawn]
    arrows = [_arrow(rows[edge.source_id], rows[edge.target_id]) for edge in drawn]
    return Drawing(boxes, arrows, _top(len(rows)) - GAP + 1, " ".join(said))


def _top(row: int) -> int:
    return 1 + row * (HEIGHT + GAP)


def _arrow(source: int, target: int) -> Arrow:
    if target == source + 1:
        return Arrow(f"M{WIDTH // 2} {_top(source) + HEIGHT} V{_top(target) - 1}", is_astray=False)
    leaves, arrives = _top(source) + HEIGHT * 2 // 3, _top(target) + HEIGHT // 3
    reach = WIDTH + min(30 + 14 * abs(target - source), 76)
    return Arrow(f"M{WIDTH + 1} {leaves} C{reach} {leaves} {reach} {arrives} {WIDTH + 2} {arrives}", is_astray=True)
