"""What tasks find out about their inputs, on its way to the store's record."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

from landloom.errors import redact

Notes = dict[str, dict[str, str]]
"""Findings by topic, then by scene."""

SKIPPED = "skipped_scenes"
_collected: ContextVar[Notes | None] = ContextVar("notes", default=None)


def note(topic: str, scene: str, finding: str) -> None:
    """Record a finding in the store that is being written or, where none is, log it."""
    notes = _collected.get()
    if notes is None:
        _log_once(redact(f"{scene}: {finding}"))
    else:
        notes.setdefault(topic, {})[scene] = redact(finding)


@contextmanager
def collecting() -> Iterator[Notes]:
    """Gather the findings of the task that this thread runs."""
    notes: Notes = {}
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


@lru_cache(maxsize=4096)
def _log_once(message: str) -> None:
    logging.getLogger("landloom").warning(message)
