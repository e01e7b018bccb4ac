"""Paths and URLs as fsspec file systems."""

import os
from collections.abc import Mapping
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from landloom.errors import InputError

Location = str | os.PathLike[str]


def absolute(location: Location) -> str:
    """A URL as it is, or a local path made absolute so that it means the same on a worker."""
    text = os.fspath(location)
    return text if "://" in text.removeprefix("file://") else LocalFileSystem._strip_protocol(text)


def is_local(url: str) -> bool:
    """Whether the result of `absolute` is a path on this machine."""
    return "://" not in url


def is_web(url: str) -> bool:
    """Whether a URL is a web server's, which can be neither listed nor written to."""
    return url.startswith(("http://", "https://"))


def filesystem(location: Location, options: Mapping[str, Any] | None = None) -> tuple[Any, str]:
    """The file system that holds a location, and its path there."""
    try:
        fs, path = fsspec.core.url_to_fs(absolute(location), **(options or {}))
    except (ValueError, ImportError) as error:
        raise InputError(f"Cannot use {location}: {error}. Give a path or a URL such as s3://bucket/name.") from None
    if fs.async_impl and fs.loop is not None and fs.loop.get_exception_handler() is None:
        fs.loop.set_exception_handler(_report_stray_error)
    return fs, path


def _report_stray_error(loop: Any, context: dict[str, Any]) -> None:
    """When a server hangs up, aiohttp fails the request, which is retried, and leaves a second failure unclaimed."""
    if not isinstance(context.get("exception"), ConnectionError):
        loop.default_exception_handler(context)
