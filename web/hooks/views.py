"""Webhook URLs. A signature or the URL's secret is the only credential, so no session or token is looked at."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from automations.bound import webhooks
from automations.events import deliveries
from automations.events.deliveries import MAX_BODY_BYTES
from basics.errors import Invalid, Missing
from integrations.events import Delivery, NotAuthentic


@csrf_exempt
@require_POST
def deliver(request: HttpRequest, tenant: str, connection: str) -> HttpResponse:
    try:
        found, webhook = deliveries.find(tenant, connection)
        if (body := _body_of(request)) is None:
            return _refusal(413, "Content Too Large", "A webhook's body can be at most 25 MB.")
        receipt = deliveries.receive(found, webhook, Delivery(body, request.headers, timezone.now()))
    except Missing as missing:
        return _refusal(404, "Not Found", missing.message)
    except NotAuthentic as error:
        return _refusal(401, "Unauthorized", str(error))
    except Invalid as invalid:
        return _refusal(400, "Bad Request", invalid.message)
    return JsonResponse({"received": len(receipt.events)} if receipt.reply is None else receipt.reply, safe=False)


@csrf_exempt
@require_POST
def call(request: HttpRequest, automation: UUID, secret: str) -> HttpResponse:
    try:
        found = webhooks.find(automation, secret)
        if (body := _body_of(request)) is None:
            return _refusal(413, "Content Too Large", "A webhook's body can be at most 25 MB.")
        payload = deliveries.parsed(body) if body.strip() else {}
        decision = webhooks.receive(found, payload, request.headers.get("Idempotency-Key", ""))
    except Missing as missing:
        return _refusal(404, "Not Found", missing.message)
    except Invalid as invalid:
        return _refusal(400, "Bad Request", invalid.message)
    return JsonResponse({"received": 1, "decisionId": decision.id})


def _body_of(request: HttpRequest) -> bytes | None:
    """None if it is too large."""
    length = str(request.META.get("CONTENT_LENGTH") or "")
    if length.isdecimal() and int(length[:20]) > MAX_BODY_BYTES:
        return None
    # Django reads nothing of a chunked body, though the server has already put it together.
    is_chunked = not length and request.META.get("wsgi.input_terminated")
    try:
        body = (request.META["wsgi.input"] if is_chunked else request).read(MAX_BODY_BYTES + 1)
    except OSError:
        raise Invalid("The body was cut short.") from None
    return body if len(body) <= MAX_BODY_BYTES else None


def _refusal(status: int, title: str, detail: str) -> HttpResponse:
    problem = {"status": status, "title": title, "detail": detail}
    return JsonResponse(problem, status=status, content_type="application/problem+json")
