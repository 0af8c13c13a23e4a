from django.http import HttpResponse
from django.utils.http import content_disposition_header

from basics.errors import Missing
from integrations import attachments
from ledger.models import Question
from web.downloads import read_attachment

PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def attachment_response(question: Question, seat_id: int, sha256: str) -> HttpResponse:
    """A file of an item that is waiting in this question. Only a picture is shown; anything else could run."""
    for seat in question.waiting.filter(id=seat_id).select_related("item"):
        for attachment in attachments.of_item(seat.item.data):
            if attachment.sha256 == sha256:
                content = read_attachment(question.application_id, attachment)
                is_picture = attachment.content_type in PICTURES
                kind = attachment.content_type if is_picture else attachments.UNKNOWN_TYPE
                disposition = content_disposition_header(not is_picture, attachment.name)
                return HttpResponse(content, content_type=kind, headers={"Content-Disposition": disposition})
    raise Missing("No item that is waiting in this question has such a file.")
