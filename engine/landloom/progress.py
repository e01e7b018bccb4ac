"""A progress bar for terminals and notebooks."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int, *, unit: str = "tiles", shown: bool = True) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` units finishes. Logs and pipes get no bar."""
    if not (shown and total and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda: None
        return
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
