"""Reading many steps of a plan at once, which saves decoding a chunk that spans time again for each of them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from landloom.grid import Window
from landloom.plan import Pixels, Plan, Task

SeriesTask = Callable[[], list[Pixels]]
"""Computes one window at several steps, anywhere."""


@dataclass(eq=False, kw_only=True)
class SeriesPlan(Plan):
    """A plan whose steps are cheaper together. Variables without the step dimension may be asked for at any step."""

    chunk: tuple[int, int] | None = None  # the height and width of what is read as a whole, if not a tile

    @abstractmethod
    def series_task(self, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask: ...

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        return partial(_only, self.series_task([step], window, names))


def series_task(plan: Plan, steps: Sequence[int], window: Window, names: Sequence[str]) -> SeriesTask:
    """The task for some steps of any plan."""
    if isinstance(plan, SeriesPlan):
        return plan.series_task(steps, window, names)
    return partial(_each, [plan.task(step, window, names) for step in steps])


def _only(task: SeriesTask) -> Pixels:
    return task()[0]


def _each(tasks: list[Task]) -> list[Pixels]:
    return [task() for task in tasks]
