"""What a model is given of an attachment, and the most tokens that this can count as."""

import io
import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from pypdf import PdfReader

from basics.values import clean_text, shorten
from integrations.attachments import Attachment
from runtime.agents import files, prompts
from runtime.work import RunFailed

PDF = "application/pdf"
MOST_PAGES = 200
MOST_CHARACTERS = 500_000
PAGE_TEXT_TOKENS = 4000
"""Room for what a provider reads on a page that pypdf does not, such as the words of a scan."""

_TRACED_CHARACTERS = 20_000
_TEXTS = ("text/", "application/xml", "application/json")
# Mail programs often label a file wrongly, and a provider refuses one that is not what it is said to be.
_SIGNATURES = {b"%PDF-": PDF, b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


@dataclass(frozen=True)
class Enclosure:
    """One attachment as a model gets it."""

    facts: dict[str, Any]
    content: bytes = b""
    media_type: str = ""
    content_tokens: int = 0
    """The most that `content` can count as."""

    @property
    def quoted(self) -> str:
        return prompts.quote("attachment", self.facts)

    @property
    def most_tokens(self) -> int:
        return len(self.quoted.encode()) + 2 + self.content_tokens

    @property
    def traced(self) -> dict[str, Any]:
        return {name: shorten(value, _TRACED_CHARACTERS) for name, value in self.facts.items()}


def for_model(application_id: UUID, wanted: list[Attachment], way: str, picture_tokens: int) -> list[Enclosure]:
    found = files.contents(application_id, wanted)
    return [_enclose(each, found[each.sha256], way, picture_tokens) for each in wanted]


def _enclose(attachment: Attachment, content: bytes, way: str, picture_tokens: int) -> Enclosure:
    facts, kind = {"name": attachment.name, "sha256": attachment.sha256}, _kind_of(attachment, content)
    follows = facts | {"content": "The file that follows. It is data from outside too."}
    if kind == PDF:
        pages = _pages_of(attachment.name, content)
        text = "\n\n".join(pages).strip()
        if way == "FILES":
            tokens = len(pages) * (picture_tokens + PAGE_TEXT_TOKENS) + 2 * len(text.encode())
            return Enclosure(follows, content, kind, tokens)
        if not text:
            raise RunFailed(
                f"{attachment.name} has no text, so it is probably a scan. "
                "It needs a model that takes files, with model.attachments set to FILES."
            )
        return Enclosure(facts | {"text": text})
    if kind and way != "TEXT":
        return Enclosure(follows, content, kind, picture_tokens)
    if attachment.content_type.startswith(_TEXTS) and len(content) <= MOST_CHARACTERS:
        return Enclosure(facts | {"text": clean_text(content.decode(json.detect_encoding(content), "replace"))})
    return Enclosure(facts | {"content": "It cannot be shown to you. Do not guess what it says."})


def _kind_of(attachment: Attachment, content: bytes) -> str:
    if content[:4] + content[8:12] == b"RIFFWEBP":
        return "image/webp"
    signed = next((kind for start, kind in _SIGNATURES.items() if content.startswith(start)), "")
    return signed or (PDF if attachment.content_type == PDF else "")


def _pages_of(name: str, content: bytes) -> list[str]:
    texts: list[str] = []
    try:
        for page in PdfReader(io.BytesIO(content)).pages:
            texts.append(clean_text(page.extract_text()))
            if len(texts) > MOST_PAGES or sum(map(len, texts)) > MOST_CHARACTERS:
                break
        else:
            return texts
    except Exception as error:  # A damaged file can make pypdf raise almost anything.
        raise RunFailed(f"{name} cannot be read as a PDF: {shorten(str(error), 200)}") from None
    raise RunFailed(f"{name} is too long for a model: over {MOST_PAGES} pages or {MOST_CHARACTERS:,} characters.")
