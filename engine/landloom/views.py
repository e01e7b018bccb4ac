"""Facts as a small HTML table, for notebooks."""

from collections.abc import Mapping
from html import escape
from typing import Any


def table_html(title: str, facts: Mapping[str, Any]) -> str:
    """Everything is escaped, so names from users' files stay text."""
    cell = 'style="text-align:left;vertical-align:top"'
    rows = "".join(
        f"<tr><th {cell}>{escape(str(k))}</th><td {cell}>{escape(str(v))}</td></tr>" for k, v in facts.items()
    )
    return f"<div><strong>{escape(title)}</strong><table>{rows}</table></div>"
