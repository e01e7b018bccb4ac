"""Items from static documents: ItemCollections, catalogs and stac-geoparquet, at any fsspec URL."""

import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote, urljoin

from landloom.errors import InputError
from landloom.read.fetch import failure
from landloom.read.locations import absolute, filesystem, is_local
from landloom.read.retries import retrying

MOST_ITEMS = 1_000_000

Options = Mapping[str, Any] | None


def read_document(url: str, options: Options) -> Any:
    fs, path = filesystem(url, options)
    try:
        return json.loads(retrying(lambda: fs.cat_file(path)))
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
                    onward += [resolve(href, url) for href in links(document, "child", "item", "next")]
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
    base = base or next(iter(links(item, "self")), os.path.join(os.getcwd(), "item.json"))
    assets = {key: entry for key, entry in item["assets"].items() if isinstance(entry, dict) and entry.get("href")}
    return {**item, "assets": {key: _placed(entry, base) for key, entry in assets.items()}}


_PARTS = ("properties", "assets")


def links(document: Mapping[str, Any], *relations: str) -> list[str]:
    return [link["href"] for link in document.get("links") or () if link.get("rel") in relations and link.get("href")]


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


def _placed(entry: dict[str, Any], base: str) -> dict[str, Any]:
    href = resolve(str(entry["href"]), base)
    return entry if href == entry["href"] else {**entry, "href": href}


def _own_items(document: Any, url: str) -> list[Any]:
    kind = document.get("type") if isinstance(document, dict) else None
    if isinstance(document, list) or kind in ("Feature", "FeatureCollection"):
        return [document] if kind == "Feature" else document.get("features", []) if kind else document
    if kind in ("Catalog", "Collection") or (isinstance(document, dict) and "stac_version" in document):
        return []
    raise InputError(f"{url} is JSON but not STAC. Give an item, an ItemCollection, a catalog or an API's address.")


def _without_nulls(value: Any) -> Any:
    """A table gives each item the fields of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(entry) for key, entry in value.items() if entry is not None}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value
