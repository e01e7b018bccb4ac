"""A progress bar for terminals and notebooks, and a link to where more can be watched."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from html import escape

Advance = Callable[[], None]


def progress_bar(label: str, total: int, *, unit: str = "tiles", shown: bool = True) -> AbstractContextManager[Advance]:
    """Yield a function to call as each of `total` units finishes. Logs and pipes get no bar."""
    if shown and total and _in_notebook():
        return _notebook_bar(label, total, unit)
    return _terminal_bar(label, total, unit) if shown and total and sys.stderr.isatty() else nullcontext(lambda: None)


def show_link(label: str, url: str | None) -> None:
    """In a notebook, show a link. Elsewhere, do nothing."""
    if url and url.startswith(("http://", "https://", "/")) and _in_notebook():
        from IPython.display import display

        link = f'<a href="{escape(url)}" target="_blank" rel="noopener">{escape(label)}</a>'
        display({"text/html": link, "text/plain": f"{label}: {url}"}, raw=True)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _notebook_bar(label: str, total: int, unit: str) -> Iterator[Advance]:
    """Plain HTML, which needs no widget extension."""
    from IPython.display import HTML, display

    start = drawn = time.monotonic()
    done = 0

    def bar(remark: str) -> HTML:
        return HTML(f'{escape(label)} <progress value="{done}" max="{total}"></progress> {done:,}/{total:,} {remark}')

    def advance() -> None:
        nonlocal done, drawn
        done, now = done + 1, time.monotonic()
        if now - drawn > 0.25:
            rate, drawn = done / (now - start), now
            handle.update(bar(f"{unit}, {rate:.1f}/s, {timedelta(seconds=round(max(total - done, 0) / rate))} left"))

    handle = display(bar(unit), display_id=True)
    try:
        yield advance
    finally:
        handle.update(HTML(""))


@contextmanager
def _terminal_bar(label: str, total: int, unit: str) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        row, start = bar.add_task(label, total=total, rate=unit), time.monotonic()

        def advance() -> None:
            rate = (bar.tasks[0].completed + 1) / max(time.monotonic() - start, 1e-3)
            bar.update(row, advance=1, rate=f"{unit}, {rate:.1f}/s")

        yield advance
