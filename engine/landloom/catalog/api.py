"""Searching a STAC API, in spite of its rate limits, time-outs and paging faults."""

import textwrap
import time
import warnings
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import dask.config
import shapely
from pystac import STACError, STACTypeError
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from landloom.catalog.areas import query_boxes
from landloom.catalog.documents import check_count, checked
from landloom.catalog.times import TimeRange
from landloom.errors import InputError, ReadError
from landloom.read.retries import pause

PAGE, SMALLEST_PAGE = 100, 5
_SOLAR_DAY = timedelta(hours=12)  # the furthest that local solar time is from UTC


class _Patient(StacApiIO):
    """Waits as long as a 429 asks, and answers a server error with smaller pages, the usual cause being their size."""

    def __init__(self, headers: dict[str, str] | None) -> None:
        polite = Retry(
            total=None, connect=0, read=0, other=0, status=10, status_forcelist=[429], allowed_methods=None,
            backoff_factor=0.25, backoff_max=30, raise_on_status=False,
        )  # fmt: skip
        self.limit = PAGE
        super().__init__(headers, timeout=dask.config.get("landloom.timeout", 60), max_retries=polite)

    def request(self, href: str, method: Any = None, headers: Any = None, parameters: Any = None) -> str:
        failures = 0
        while True:
            href, parameters = self._limited(href, parameters)
            try:
                return super().request(href, method, headers, parameters)
            except APIError as error:
                error.status = getattr(error, "status_code", None)  # type: ignore[attr-defined]
                failures += 1
                if (seconds := pause(error, failures)) is None:
                    raise
                if "limit" in (parameters or {}) or "limit=" in href:
                    self.limit = max(SMALLEST_PAGE, self.limit // 2)
                time.sleep(seconds)

    def _limited(self, href: str, parameters: Any) -> tuple[str, Any]:
        url = urlsplit(href)
        query = parse_qsl(url.query, keep_blank_values=True)
        if self.limit < PAGE and "limit" in dict(query):
            href = url._replace(query=urlencode([(k, self.limit if k == "limit" else v) for k, v in query])).geturl()
        return href, {**parameters, "limit": self.limit} if "limit" in (parameters or {}) else parameters


def api_items(
    url: str,
    collection: str | None,
    area: shapely.Geometry | None,
    span: TimeRange,
    cloud: float | None,
    headers: Any = None,
) -> Iterator[dict[str, Any]]:
    """At least the items that match. The caller filters them exactly, as it does those of any other source."""
    io = _Patient(headers)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pystac_client")  # about extensions that the search can do without
            client = Client.open(url, headers, stac_io=io, timeout=io.timeout)
            query: dict[str, Any] = {"collections": [collection or _only_collection(client, url)], "limit": PAGE}
            if span.start or span.end:
                query["datetime"] = span.start and span.start - _SOLAR_DAY, span.end and span.end + _SOLAR_DAY
            if cloud is not None and client.conforms_to("QUERY"):
                query["query"] = {"eo:cloud_cover": {"lte": cloud}}
            boxes = [None] if area is None else query_boxes(area)
            found = [item for box in boxes for item in _whole_search(client, io, {**query, "bbox": box})]
    except APIError as error:
        status = getattr(error, "status_code", None)
        reason = f"it answered {status}: {str(error)[:200]}" if status else str(error)
        raise (InputError if status in (400, 404, 422) else ReadError)(f"Searching {url} failed: {reason}") from None
    except (STACError, STACTypeError, ValueError, KeyError, Warning) as error:
        if isinstance(error, InputError):
            raise
        raise ReadError(f"Searching {url} failed: its answer is not that of a STAC API ({error}).") from None
    return (checked(item, f"{url.rstrip('/')}/") for item in found)


def _only_collection(client: Client, url: str) -> str:
    names = [collection.id for collection in client.get_collections()]
    if len(names) != 1:
        listed = textwrap.shorten(", ".join(names), 1000, placeholder=" …")
        raise InputError(f"{url} serves {len(names)} collections. Name one with --collection: {listed}")
    return names[0]


def _whole_search(client: Client, io: _Patient, query: dict[str, Any]) -> list[dict[str, Any]]:
    """A server that drops its link to the next page looks finished, unless its count or a second search disagrees."""
    items, matched, ended_full = _pages(client, io, query)
    if matched is None and ended_full:
        io.limit -= 1
        again = _pages(client, io, query)[0]
        items, matched = (again, None) if len(again) == len(items) else (items, -1)
    if matched is not None and (matched < 0 or len(items) < matched):
        raise ReadError(
            f"The server stopped paging after {len(items)} items, with more to come. Search less at a time."
        )
    return list(items.values())


def _pages(client: Client, io: _Patient, query: dict[str, Any]) -> tuple[dict[Any, Any], int | None, bool]:
    """The items by id, the number that the server said it has, and whether it ended on a full page with no link."""
    items: dict[Any, Any] = {}
    matched, ended_full, idle, rows = None, False, 0, 0
    for page in client.search(**query).pages_as_dicts():
        before = len(items)
        items |= {(item["id"], item["properties"].get("datetime")): item for item in page["features"]}
        if not before:
            matched = page.get("numberMatched", page.get("context", {}).get("matched"))
        check_count(max(len(items), matched or 0))
        rows += len(page["features"])
        onward = any(link.get("rel") == "next" for link in page.get("links", ()))
        ended_full = len(page["features"]) == io.limit and not onward
        idle = 0 if len(items) > before else idle + 1
        if idle > max(20, len(items) // io.limit):
            raise ReadError("The server keeps sending the same pages. Search less at a time.")
    return items, matched and matched - (rows - len(items)), ended_full  # it counts the items that it repeats
