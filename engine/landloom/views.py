"""Facts and tables as HTML, for notebooks. Everything is escaped, so names from users' files stay text."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

# Jupyter would typeset whatever lies between two dollar signs.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'


def table_html(title: str, facts: Mapping[str, Any], *frames: Any) -> str:
    """Named facts under a title, and after them any data frames."""
    cell = 'style="text-align:left;vertical-align:top;white-space:pre-wrap"'
    rows = "".join(
        f"<tr><th {cell}>{escape(str(k))}</th><td {cell}>{escape(str(v))}</td></tr>" for k, v in facts.items()
    )
    tables = "".join(frame.to_html(float_format="{:.3f}".format, na_rep="–", border=0) for frame in frames)
    return f"<div {_PLAIN}><strong>{escape(title)}</strong><table>{rows}</table>{tables}</div>"


def some(names: Sequence[Any], most: int = 8) -> str:
    """The first few names, and how many follow."""
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
