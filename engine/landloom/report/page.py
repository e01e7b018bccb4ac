"""One self-contained HTML report: the finding first, then its evidence, the protocol and the command."""

import base64
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, Self

from jinja2 import Environment, PackageLoader, StrictUndefined

from landloom import __version__
from landloom.errors import InputError, redact
from landloom.read.locations import Location, filesystem
from landloom.report.canvas import png
from landloom.report.tables import cell_text, lay_out

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MARK = b'<meta name="generator" content="landloom'


@dataclass(eq=False)
class Page:
    """A report under construction. Every method adds to its end and returns it. All text is shown as it is given.

    Args:
        title: What was mapped, and where.
        finding: The result, in a sentence or two.
        figures: A few headline numbers by their names, such as `{"held-out accuracy": "93.1%"}`.
        command: The command that made the report, as text or as its words.
        notice: A caveat that every reader must see, such as that the data are synthetic.
    """

    title: str
    finding: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    command: str | Sequence[Any] | None = None
    notice: str | None = None
    _blocks: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False)

    def caution(self, text: str) -> Self:
        """Add to the notice."""
        self.notice = f"{self.notice or ''} {text}".strip()
        return self

    def section(self, heading: str, *paragraphs: str) -> Self:
        return self._add("heading", text=heading).text(*paragraphs)

    def text(self, *paragraphs: str) -> Self:
        return self._add("text", paragraphs=paragraphs)

    def bullets(self, *points: str) -> Self:
        return self._add("bullets", points=points)

    def facts(self, facts: Mapping[str, Any]) -> Self:
        """Named values, one to a line."""
        return self._add("facts", facts={name: cell_text(value) for name, value in facts.items()})

    def protocol(self, facts: Mapping[str, Any]) -> Self:
        """A section that says how the result was made and scored."""
        return self.section("Protocol").facts(facts)

    def figure(self, figure: "Figure", caption: str, alt: str | None = None) -> Self:
        """A numbered picture. `alt` describes it to those who cannot see it, and is by default the caption."""
        image = base64.b64encode(png(figure)).decode()
        width = round(figure.get_figwidth() * 100)
        return self._add("figure", image=image, width=width, caption=caption, alt=alt or caption)

    def table(
        self,
        table: "pd.DataFrame | pd.Series",
        caption: str = "",
        *,
        formats: Mapping[Any, str | Callable[[Any], str]] | str | None = None,
        bold: Collection[Any] = (),
    ) -> Self:
        """A numbered table. Its index is shown unless it only counts the rows.

        Args:
            table: The rows. Each column of numbers gets the decimals that its values need.
            caption: What the table shows.
            formats: For some columns, or for all numbers, a format such as ".1%" or a function that gives the text.
            bold: The index labels of rows to stress.
        """
        return self._add("table", caption=caption, table=lay_out(table, formats, bold))

    def html(self) -> str:
        command = self.command
        if command is not None and not isinstance(command, str):
            command = shlex.join(redact(str(word)) for word in command)
        templates = Environment(
            loader=PackageLoader("landloom.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            finalize=lambda value: redact(value) if isinstance(value, str) else value,
        )
        figures = {name: cell_text(value) for name, value in self.figures.items()}
        about = {"version": __version__, "date": date.today().isoformat(), "command": command, "figures": figures}
        return templates.get_template("page.html").render(page=self, blocks=self._blocks, **about)

    def save(self, location: Location, storage_options: Mapping[str, Any] | None = None) -> None:
        """Write the page to a path or URL. Only another landloom report is ever replaced."""
        check_destination(location, storage_options)
        files, path = filesystem(location, storage_options)
        files.makedirs(files._parent(path), exist_ok=True)
        files.pipe_file(path, self.html().encode())

    def _add(self, kind: str, **content: Any) -> Self:
        number = 1 + sum(block["kind"] == kind for block in self._blocks)
        self._blocks.append({"kind": kind, "number": number, **content})
        return self


def check_destination(location: Location, storage_options: Mapping[str, Any] | None = None) -> None:
    """Refuse a place that holds anything but a report."""
    files, path = filesystem(location, storage_options)
    if files.exists(path) and not (files.isfile(path) and MARK in files.cat_file(path, end=1024)):
        raise InputError(f"{location} exists and is not a landloom report. Move it, or choose another place.")
