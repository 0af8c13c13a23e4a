"""Walking a JSON list, page after page, in whichever way the service pages it."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

import httpx2
from django.utils import timezone

from basics import paths
from basics.values import MAX_NESTING, shorten
from integrations import keys
from integrations.base import LONGEST_WAIT, Link, Listing
from integrations.errors import NotApplied, ServiceError, Throttled
from integrations.http.client import send_sync

MAX_PAGES = 100_000
MOST_WAITS_FOR_A_PAGE = 3
_LONG_SECRET = 12  # A short password may also be an ordinary word, which a record must keep.


def batches(link: Link, listing: Listing, params: Mapping[str, str]) -> Iterator[list[Any] | Throttled]:
    """One list of records for each request. It ends only at the end of the source, and otherwise raises.

    A 429 that is worth waiting out is yielded, and the next step asks for the same page again.
    """
    if listing.answer("paging") in ("PAGE", "OFFSET"):
        return _counted(link, listing, params)
    return _followed(link, listing, params)


def _followed(link: Link, listing: Listing, params: Mapping[str, str]) -> Iterator[list[Any] | Throttled]:
    """Each page says where the next one is."""
    paging, path, visited = listing.answer("paging"), listing.query.strip(), set()
    for _ in range(MAX_PAGES):
        response, body = yield from _patiently(link, path, params)
        yield _items(link, body, listing)
        if paging in ("NEXT_URL", "TOKEN"):
            following = _pointer(body, listing.answer("nextPath"))
        else:
            following = response.links.get("next", {}).get("url", "")
        if not following:
            return
        if following in visited:
            raise ServiceError("The service points back to a page that was already read. Check the paging settings.")
        visited.add(following)
        if paging == "TOKEN":
            params = {**params, listing.answer("pageParam"): following}
        else:
            path, params = _resolved(response.url, following), {}
    raise _endless()


def _counted(link: Link, listing: Listing, params: Mapping[str, str]) -> Iterator[list[Any] | Throttled]:
    """Only an empty page ends it: a short one may just mean that the service has a smaller page size."""
    by_page = listing.answer("paging") == "PAGE"
    name = listing.answer("pageParam") or ("page" if by_page else "offset")
    place = int(float(listing.answer("firstPage") or 1)) if by_page else 0
    previous = None
    for number in range(1, MAX_PAGES + 1):
        try:
            _, body = yield from _patiently(link, listing.query.strip(), {**params, name: str(place)})
        except NotApplied as error:
            if error.status == 404 and by_page and number > 1:
                return
            raise
        items = _items(link, body, listing)
        if items == previous:
            if number == 2:
                raise ServiceError(f"The service gives the same records whatever {name} is. Check pageParam.")
            return  # Some services answer any page past the end with the last one.
        yield items
        if not items:
            return
        place, previous = place + (1 if by_page else len(items)), items
    raise _endless()


def _patiently(
    link: Link, path: str, params: Mapping[str, str]
) -> Generator[Throttled, None, tuple[httpx2.Response, Any]]:
    """The next pass would start from the first page again, and be stopped at this very one."""
    for _ in range(MOST_WAITS_FOR_A_PAGE):
        try:
            return _get(link, path, params)
        except Throttled as throttled:
            if throttled.until > timezone.now() + LONGEST_WAIT:
                raise
            yield throttled
    return _get(link, path, params)


def _get(link: Link, path: str, params: Mapping[str, str]) -> tuple[httpx2.Response, Any]:
    response = send_sync(link, "GET", path, params=params, headers={"Accept": "application/json"})
    try:
        return response, [] if response.status_code == 204 else response.json()
    except RecursionError:
        raise ServiceError(f"{response.url.host}'s answer is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError:
        start = shorten(" ".join(link.redact(response.text[:10_000]).split()), 100)
        raise ServiceError(f"{response.url.host} did not answer with JSON. Its answer starts: {start}") from None


def _items(link: Link, body: Any, listing: Listing) -> list[Any]:
    path = listing.answer("itemsPath")
    items = paths.read(body, path, paths.ABSENT) if path and body != [] else body
    if items is None:
        return []
    if not isinstance(items, list):
        lists = [key for key, value in body.items() if isinstance(value, list)] if isinstance(body, dict) else []
        fix = f"Set itemsPath to {shorten(' or '.join(lists), 200)}." if lists else "Check itemsPath."
        raise ServiceError(link.redact(f"The answer has no list at {path or 'its top'}. {fix}"))
    return [_without_secrets(link, item) for item in items]


def _without_secrets(link: Link, item: Any) -> Any:
    try:
        return link.redact(item, shortest=_LONG_SECRET)
    except RecursionError:
        return item  # Far too deep to be stored, so it is admitted dead and without its data.


def _pointer(body: Any, path: str) -> str:
    value = paths.read(body, path)
    if isinstance(value, dict | list) and value:
        raise ServiceError(f"{path} holds an object or a list. Set nextPath to the next page's URL or token in it.")
    return keys.as_text(value)


def _resolved(current: httpx2.URL, following: str) -> str:
    try:
        return str(current.join(following))
    except (httpx2.InvalidURL, ValueError):
        raise ServiceError("The address of the next page is not a URL. Check nextPath.") from None


def _endless() -> ServiceError:
    return ServiceError(f"The list has not ended after {MAX_PAGES:,} pages. Check the paging settings.")
