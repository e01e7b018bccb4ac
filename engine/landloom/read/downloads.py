"""Whole copies of remote files, for the libraries that read only local ones."""

import os
from collections.abc import Mapping
from typing import Any

import dask.config
from dask.utils import format_bytes, parse_bytes

from landloom.errors import InputError
from landloom.read.fetch import failure
from landloom.read.locations import filesystem
from landloom.read.retries import retrying
from landloom.read.stamps import file_info


def download(url: str, options: Mapping[str, Any] | None, copy: str | os.PathLike[str]) -> None:
    size, most = file_info(url, options).get("size") or 0, parse_bytes(dask.config.get("landloom.download", "2GiB"))
    if size > most:
        raise InputError(
            f"{url} is {format_bytes(size)}, and its format can be read only from a whole copy, of at most "
            f"{format_bytes(most)}. Download it once and give its path, or raise dask's setting landloom.download."
        )
    fs, path = filesystem(url, options)
    try:
        retrying(lambda: fs.get_file(path, os.fspath(copy)))
    except Exception as error:  # each file system has its own kinds
        raise failure(url, error) from None
