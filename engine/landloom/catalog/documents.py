"""Items from static documents: ItemCollections, catalogs and stac-geoparquet, at any fsspec URL."""

import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote, urljoin

from landloom.errors import InputError
from landloom.read.fetch import failure
from landloom.read.locations import absolute, filesystem, is_local, is_web
from landloom.read.retries import retrying

MOST_ITEMS = 1_000_000

Options = Mapping[str, Any] | None


def read_document(url: str, options: Options) -> Any:
    fs, path = filesystem(url, options)
    try:
        content = retrying(lambda: fs.cat_file(path))
        if path.partition("?")[0].lower().endswith((".ndjson", ".jsonl")):
            return [json.loads(line) for line in content.splitlines() if line.strip()]
        return json.loads(content)
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"There is no STAC document at {url}. Check the path or URL.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{url} is not STAC, since it is not JSON: {error}.") from None
    except Exception as error:
        raise failure(url, error) from None


def items_in(document: Any, url: str, options: Options) -> Iterator[dict[str, Any]]:
    """Every item in a document and in those that it links to, with absolute hrefs."""
    seen, level = {url}, [(document, url)]
    with ThreadPoolExecutor(1 if is_local(url) else 16) as pool:
        while level:
            onward = []
            for document, url in level:
                yield from (checked(item, url) for item in _own_items(document, url))
                if isinstance(document, dict) and document.get("type") != "Feature":
                    onward += [resolve(href, url) for href in links(document, "child", "item")]
                    onward += _next_pages(document, url)
            onward = [href for href in dict.fromkeys(onward) if href not in seen]
            seen.update(onward)
            check_count(len(seen))
            level = list(zip(pool.map(lambda href: read_document(href, options), onward), onward, strict=True))


def parquet_items(url: str, options: Options) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet
    from stac_geoparquet.arrow import stac_table_to_items

    fs, path = filesystem(url, options)
    try:
        table = pyarrow.parquet.read_table(path, filesystem=fs)
        check_count(len(table))
        items = list(stac_table_to_items(table))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"{url} cannot be read as stac-geoparquet: {error!r}.") from None
    return (checked(_without_nulls(item), url) for item in items)


def checked(item: Any, base: str | None) -> dict[str, Any]:
    """An item with absolute hrefs. `base` is where it was read from."""
    if not (isinstance(item, dict) and "id" in item and all(isinstance(item.get(part), dict) for part in _PARTS)):
        raise InputError(f"{base or 'The source'} holds something that is not a STAC item: {str(item)[:60]}.")
    assets = {key: entry for key, entry in item["assets"].items() if isinstance(entry, dict) and entry.get("href")}
    base = _home(item, [str(entry["href"]) for entry in assets.values()], base)
    return {**item, "assets": {key: _placed(entry, base) for key, entry in assets.items()}}


_PARTS = ("properties", "assets")


def links(document: Mapping[str, Any], *relations: str) -> list[str]:
    """The hrefs of a document's links of these kinds."""
    return [str(link["href"]) for link in _links(document) if link.get("rel") in relations]


def resolve(href: str, base: str) -> str:
    """An href, relative to the document at `base`."""
    if "://" in href:
        return absolute(unquote(href)) if href.startswith("file://") else href
    if is_local(base):
        return href if os.path.isabs(href) else os.path.normpath(os.path.join(os.path.dirname(base), href))
    scheme, _, rest = base.partition("://")  # urljoin knows no object store's scheme
    return f"{scheme}://" + urljoin(f"http://{rest}", href).partition("://")[2]


def check_count(count: int) -> None:
    if count > MOST_ITEMS:
        raise InputError(f"The source has more than {MOST_ITEMS:,} items. Narrow the area or the dates.")


def _links(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [link for link in document.get("links") or () if isinstance(link, dict) and link.get("href")]


def _next_pages(document: Mapping[str, Any], url: str) -> list[str]:
    """A page that was saved from an API still links to the rest of that search, which is no part of the file."""
    onward = [link for link in _links(document) if link.get("rel") == "next" and link.get("method", "GET") == "GET"]
    pages = [resolve(str(link["href"]), url) for link in onward]
    return [page for page in pages if is_web(url) or not is_web(page)]


def _home(item: Mapping[str, Any], hrefs: list[str], base: str | None) -> str:
    """What an item's hrefs are relative to. pystac leaves them so when it gathers a catalog's items in one file."""
    own = next(iter(links(item, "self")), None)
    if base is None:
        return resolve(own or "item.json", os.path.abspath("item.json"))
    if own is None or not own.endswith(".json") or not is_local(base):
        return base
    beside = (resolve(href, base) for href in hrefs if is_local(href) and not os.path.isabs(href))
    return base if any(map(os.path.exists, beside)) else resolve(own, base)


def _placed(entry: dict[str, Any], base: str) -> dict[str, Any]:
    href = resolve(str(entry["href"]), base)
    return entry if href == entry["href"] else {**entry, "href": href}


def _own_items(document: Any, url: str) -> list[Any]:
    match document:
        case list(items) | {"type": "FeatureCollection", "features": list(items)}:
            return items
        case {"type": "Feature"}:
            return [document]
        case {"type": "Catalog" | "Collection"} | {"stac_version": _}:
            return []
    raise InputError(f"{url} is JSON but not STAC. Give an item, an ItemCollection, a catalog or an API's address.")


def _without_nulls(value: Any) -> Any:
    """A table gives each item the fields of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value
