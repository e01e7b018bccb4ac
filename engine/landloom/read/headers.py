"""Opening raster files, many at once, and remembering their headers."""

import os
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from cachetools import LRUCache

from landloom.assets import Access, Asset
from landloom.errors import InputError, ReadError
from landloom.read import tiff
from landloom.read.fetch import PAGE, Span, failure, fetch
from landloom.read.files import Image
from landloom.read.locations import is_local

_images: LRUCache[Any, Image] = LRUCache(8192)
_opening: dict[Any, threading.Event] = {}  # remote files whose headers some thread is fetching
_lock = threading.Lock()


def open_images(assets: Sequence[Asset]) -> list[Image | ReadError]:
    """The file behind each asset, or why it cannot be read."""
    keys = [(asset.href, asset.access, _version(asset.href)) for asset in assets]
    done = threading.Event()
    with _lock:
        found: dict[Any, Any] = {key: _images.get(key) for key in keys}
        wanted = [key for key, image in found.items() if image is None]
        mine = [key for key in wanted if is_local(key[0]) or _opening.setdefault(key, done) is done]
        others = {_opening[key] for key in set(wanted) - set(mine)}
    try:
        found |= _open_all(mine)
    finally:
        with _lock:
            for key in mine:
                _opening.pop(key, None)
        done.set()
    for event in others:
        event.wait()
    with _lock:
        found |= {key: _images.get(key) for key, image in found.items() if image is None}
    found |= _open_all([key for key, image in found.items() if image is None])  # those that failed in another thread
    return [found[key] for key in keys]


def _open_all(keys: list[Any]) -> dict[Any, Image | ReadError]:
    found, remote = {}, [key for key in keys if not is_local(key[0])]
    heads = dict(zip(remote, fetch([Span(href, access, 0, PAGE, False) for href, access, _ in remote]), strict=True))
    for key in keys:
        found[key] = image = _open(key[0], key[1], heads.get(key))
        if isinstance(image, Image):
            with _lock:
                found[key] = _images.setdefault(key, image)
    return found


@lru_cache(maxsize=2048)
def overviews(image: Image) -> list[Image]:
    try:
        return image.overviews()
    except Exception as error:
        raise failure(image.href, error) from None


def _version(href: str) -> tuple[int, int] | None:
    try:
        status = os.stat(href) if is_local(href) else None
    except OSError:
        return None
    return status and (status.st_mtime_ns, status.st_size)


def _open(href: str, access: Access, head: bytes | ReadError | None) -> Image | ReadError:
    if isinstance(head, ReadError):
        return head
    try:
        if (head or _signature(href)).startswith(tiff.SIGNATURES) and (image := tiff.open_image(href, access, head)):
            return image
        from landloom.read import gdal

        return gdal.open_image(href, access)
    except InputError:
        raise
    except (OSError, ReadError) as error:
        return failure(href, error)
    except Exception as error:  # a damaged header can trip its parser anywhere
        return failure(href, f"its header is damaged or cut off ({error})")


def _signature(href: str) -> bytes:
    if not is_local(href):
        return b""
    with open(href, "rb", buffering=0) as file:
        return file.read(4)
