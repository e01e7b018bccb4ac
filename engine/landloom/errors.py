"""The errors that landloom raises on purpose. Their messages never hold a token or a key."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_URL_USER = re.compile(r"(?<=://)[^/\s@]+@")
# The second form is for a path with spaces. A sentence's own punctuation after the query stays.
_URL_QUERY = re.compile(r"(://[^\s?'\"]*|(?=\?[\w.%-]+=))\?[^\s'\"]*(?<![.,:;])")
_SIGNATURE = re.compile(r"\b(sig|signature|x-amz-[\w-]+|x-goog-[\w-]+|token)=[^\s&'\"]+", re.IGNORECASE)


def redact(text: str) -> str:
    """`text` without the passwords and query strings of its URLs, which is where tokens travel."""
    return _SIGNATURE.sub(r"\1=…", _URL_QUERY.sub(r"\1", _URL_USER.sub("", text)))


class LandloomError(Exception):
    """A job could not finish. The command line prints the message and exits with `status`."""

    status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class InputError(LandloomError, ValueError):
    """The request itself is wrong. The message gives the value, the reason and the way out."""

    status = 2


class ReadError(LandloomError):
    """A file or server still failed after every retry."""


def number(value: Any, what: str, *, whole: bool = False) -> Any:
    """A float, or a positive int, from whatever spells one."""
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{what} is {value!r}. Give one number.") from None
    if whole and not (parsed >= 1 and parsed.is_integer()):
        raise InputError(f"{what} is {value!r}, which is impossible. Give a whole number such as 1024.")
    return int(parsed) if whole else parsed


def unknown(what: str, value: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one suggested."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    typed = str(value).lower()
    near = [name for name in names if sorted(name) == sorted(typed)] or get_close_matches(typed, names, n=1)
    hint = f" Did you mean {names[near[0]]!r}?" if near else ""
    listed = ", ".join(list(names.values())[:60]) + (", …" if len(names) > 60 else "")
    return InputError(f"Unknown {what} {value!r}.{hint} Choose from: {listed}.")
