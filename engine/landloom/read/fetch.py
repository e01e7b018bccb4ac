"""Byte ranges of remote files, many at once, with retries, tokens and each provider's connection limit."""

import asyncio
import io
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import dask.config
from fsspec.asyn import get_loop, sync

from landloom.assets import Access
from landloom.errors import ReadError
from landloom.read import signing
from landloom.read.locations import filesystem, is_local, is_web
from landloom.read.retries import pause, retrying, status_of

CONNECTIONS = 64  # to one host from one process, where the provider states no limit
PAGE = 32 * 1024  # one request of this size holds a COG's whole header


class Span(NamedTuple):
    href: str
    access: Access
    start: int
    end: int
    exact: bool = True  # the file is known to reach `end`


def fetch(spans: Sequence[Span]) -> list[bytes | ReadError]:
    """The bytes of each span, or the error that outlasted its retries."""
    if not spans:
        return []
    systems = {(span.href, span.access): _filesystem(span.href, span.access) for span in spans}

    async def gather() -> list[bytes | ReadError]:
        return await asyncio.gather(*(_fetch(*systems[span.href, span.access], span) for span in spans))

    with _turn(spans):
        return sync(get_loop(), gather)


def failure(href: str, error: BaseException | str) -> ReadError:
    """The error for a file that cannot be read, which names it."""
    if isinstance(error, ReadError):
        return error
    if isinstance(error, FileNotFoundError):
        error = "it does not exist"
    elif "Credentials" in type(error).__name__:
        error = "no keys were found. Set them or, for a public bucket, use --anonymous (storage_options={'anon': True})"
    elif isinstance(error, BaseException):
        error = f"the server answered {status}" if (status := status_of(error)) else str(error) or type(error).__name__
    return ReadError(f"Cannot read {href}: {error.rstrip('.')}.")


@lru_cache(maxsize=1024)
def page(href: str, access: Access, number: int) -> bytes:
    """One of a remote file's pages, kept for the libraries that read headers a few bytes at a time."""
    return _only(Span(href, access, number * PAGE, (number + 1) * PAGE, exact=False))


class RemoteFile(io.RawIOBase):
    """A remote file for tifffile and GDAL. `head` is its first page, if that has been fetched already."""

    def __init__(self, href: str, access: Access, head: bytes | None = None) -> None:
        self.href, self.access, self.position = href, access, 0
        self.head = page(href, access, 0) if head is None else head
        self.error: ReadError | None = None  # GDAL reports every failure as a broken format

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (self.size() if whence == io.SEEK_END else self.position * whence)
        return self.position

    def size(self) -> int:
        return len(self.head) if len(self.head) < PAGE else _size(self.href, self.access)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        try:
            content = self._range(self.position, self.position + len(view))
        except ReadError as error:
            self.error, content = error, b""
        view[: len(content)] = content
        self.position += len(content)
        return len(content)

    def _range(self, start: int, end: int) -> bytes:
        if end <= PAGE or len(self.head) < PAGE:
            return self.head[start:end]
        if end - start > PAGE:
            return _only(Span(self.href, self.access, start, end, exact=False))
        numbers = range(start // PAGE, (end - 1) // PAGE + 1)
        pages = b"".join(page(self.href, self.access, number) if number else self.head for number in numbers)
        return pages[start % PAGE :][: end - start]


def _only(span: Span) -> bytes:
    [content] = fetch([span])
    if isinstance(content, ReadError):
        raise content
    return content


@lru_cache(maxsize=1024)
def _size(href: str, access: Access) -> int:
    fs, path = _filesystem(href, access)
    return retrying(lambda: fs.size(signing.sign(href, access.token_url) if access.token_url else path))


def _filesystem(href: str, access: Access) -> tuple[Any, str]:
    if is_web(href):
        return filesystem(href.partition("//")[0] + "//", access.options)[0], href
    return filesystem(href, access.options)


async def _fetch(fs: Any, path: str, span: Span) -> bytes | ReadError:
    failures, rejected = 0, None
    while True:
        try:
            async with _connections(urlsplit(span.href).netloc, span.access.connections or CONNECTIONS):
                if span.access.token_url:
                    path = await asyncio.to_thread(signing.sign, span.href, span.access.token_url, rejected=rejected)
                return await asyncio.wait_for(_read(fs, path, span), dask.config.get("landloom.timeout", 120))
        except Exception as error:
            failures += 1
            expired = span.access.token_url is not None and status_of(error) in (401, 403) and failures <= 3
            rejected = path if expired else None
            if (seconds := 0.0 if expired else pause(error, failures)) is None:
                return failure(span.href, error)
            await asyncio.sleep(seconds)


async def _read(fs: Any, path: str, span: Span) -> bytes:
    try:
        if fs.async_impl:
            content = await fs._cat_file(path, start=span.start, end=span.end)
        else:
            content = await asyncio.to_thread(fs.cat_file, path, span.start, span.end)
    except Exception as error:
        if status_of(error) != 416:  # which answers a range that starts past the end
            raise
        content = b""
    if len(content) > span.end - span.start:  # a server that ignores ranges sends the whole file
        content = content[span.start : span.end]
    if span.exact and len(content) < span.end - span.start:
        raise EOFError("it is cut off")
    return content


@lru_cache(maxsize=256)
def _connections(host: str, limit: int) -> asyncio.Semaphore:
    return asyncio.Semaphore(limit)


def _turn(spans: Sequence[Span]) -> AbstractContextManager[Any]:
    """A provider's limit is for the whole account, so a cluster's workers take turns at its connections."""
    limited = next((span.href for span in spans if span.access.connections and not is_local(span.href)), None)
    distributed = sys.modules.get("distributed")
    if limited is None or distributed is None or not hasattr(distributed.worker.thread_state, "execution_state"):
        return nullcontext()
    return distributed.Lock(f"landloom-{urlsplit(limited).netloc}")
