"""Which failures are worth another try, and how long to wait for it."""

import errno
import itertools
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

import dask.config

T = TypeVar("T")

LONGEST_WAIT_S = 120.0
_PASSING_STATUSES = {408, 425, 429}


def pause(error: BaseException, failures: int) -> float | None:
    """Seconds to wait after this many failures in a row, or None to give up."""
    if failures > dask.config.get("landloom.retries", 6) or _lasting(error):
        return None
    backoff = dask.config.get("landloom.retry_wait", 0.25) * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
    return min(max(backoff, _retry_after(error)), LONGEST_WAIT_S)


def retrying(action: Callable[[], T]) -> T:
    """The result of `action`, which is tried again while its failures may pass."""
    failures = itertools.count(1)
    while True:
        try:
            return action()
        except Exception as error:
            if (seconds := pause(error, next(failures))) is None:
                raise
            time.sleep(seconds)


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of aiohttp or requests."""
    return getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)


def _lasting(error: BaseException) -> bool:
    if status := status_of(error):
        return status < 500 and status not in _PASSING_STATUSES
    refused = FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
    return full or isinstance(error, refused | ValueError | TypeError) or "Credentials" in type(error).__name__


def _retry_after(error: BaseException) -> float:
    """The wait that the server asked for, which is either seconds or a date."""
    headers = getattr(error, "headers", None) or getattr(getattr(error, "response", None), "headers", None) or {}
    asked = headers.get("Retry-After", "0")
    with suppress(ValueError):
        return (
            float(asked) if asked.replace(".", "").isdigit() else parsedate_to_datetime(asked).timestamp() - time.time()
        )
    return 0.0
