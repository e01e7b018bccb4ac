"""Plans that are a function of another plan's pixels, such as formulas over its layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from landloom.catalog.indices import parse_output
from landloom.grid import Window
from landloom.kernels.formulas import Formula, evaluate
from landloom.plan import Cost, Pixels, Plan, Task, Variable, derived_fingerprint
from landloom.read.conventions import as_float


@dataclass(eq=False, kw_only=True)
class AppliedPlan(Plan):
    source: Plan
    source_step: int
    function: Callable[[Pixels], Pixels]
    margin: int

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        held = self._held(window)
        read = self.source.task(self.source_step, held, list(self.source.variables))
        return partial(_apply, self.function, read, self.source.variables, held, window)

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint(self.settings, [self.source.fingerprint(self.source_step, self._held(window))])

    def cost(self, step: int, window: Window) -> Cost:
        held = self._held(window)
        read, memory = self.source.cost(self.source_step, held)
        return Cost(read, memory + 2 * self.pixel_bytes * held.size)

    def _held(self, window: Window) -> Window:
        return window.padded(self.margin).overlap(Window.whole(self.grid)) or window


def plan_applied(
    source: Plan,
    function: Callable[[Pixels], Pixels],
    variables: Mapping[str, Variable],
    settings: Mapping[str, Any],
    *,
    step: int = 0,
    margin: int = 0,
) -> Plan:
    """New layers from one step of a plan. They have no step dimension.

    Args:
        source: The plan.
        function: From all its layers in a window, as float32 with NaN, to the new layers there. It must pickle.
        variables: The new layers.
        settings: JSON that changes whenever the function's results may.
        step: Of the source.
        margin: How far, in pixels, the function looks around a pixel.
    """
    return AppliedPlan(
        grid=source.grid, variables=dict(variables), tile=source.tile, remote=source.remote,
        settings={**settings, "of": source.settings},
        source=source, source_step=step, function=function, margin=margin,
    )  # fmt: skip


@dataclass(eq=False, kw_only=True)
class JoinedPlan(Plan):
    parts: Sequence[Plan]

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        wanted = [(part, [name for name in names if name in part.variables]) for part in self.parts]
        return partial(_join, [part.task(step, window, own) for part, own in wanted if own])

    def fingerprint(self, step: int, window: Window) -> str | None:
        return derived_fingerprint("joined", [part.fingerprint(step, window) for part in self.parts])

    def cost(self, step: int, window: Window) -> Cost:
        return Cost(*map(sum, zip(*(part.cost(step, window) for part in self.parts), strict=True)))


def plan_joined(*parts: Plan) -> Plan:
    """The layers of several plans that have the same grid and steps, and no name in common."""
    return JoinedPlan(
        grid=parts[0].grid, step_dim=parts[0].step_dim, tile=min(part.tile for part in parts),
        variables={name: variable for part in parts for name, variable in part.variables.items()},
        coords={name: coordinate for part in parts for name, coordinate in part.coords.items()},
        settings={"joined": [part.settings for part in parts]}, remote=any(part.remote for part in parts), parts=parts,
    )  # fmt: skip


def _join(tasks: Sequence[Task]) -> Pixels:
    return {name: values for task in tasks for name, values in task().items() if name != "tally"}


def plan_formulas(source: Plan, formulas: Mapping[str, str]) -> Plan:
    """A layer for each formula over a plan's layers, such as `{"ratio": "nir / red", "NDVI": "NDVI"}`."""
    parsed = _parse(formulas, list(source.variables))
    variables = {name: Variable(attrs={"formula": text}) for name, text in formulas.items()}
    return plan_applied(source, partial(_calculate, parsed), variables, {"formulas": dict(formulas)})


def calculate(formulas: Mapping[str, str], columns: Mapping[str, np.ndarray]) -> Pixels:
    """The same for arrays by name, such as a table's columns. A result that is not finite is NaN."""
    return _calculate(_parse(formulas, list(columns)), columns)


def _parse(formulas: Mapping[str, str], names: list[str]) -> dict[str, Formula]:
    known = {name.lower() for name in names}
    texts = {name: text if text.lower() in known else f"value={text}" for name, text in formulas.items()}
    return {name: parse_output(text, known.__contains__, names).formula for name, text in texts.items()}


def _calculate(formulas: Mapping[str, Formula], layers: Mapping[str, np.ndarray]) -> Pixels:
    bands = {name.lower(): np.asarray(values, np.float32) for name, values in layers.items()}
    with np.errstate(all="ignore"):
        results = {name: evaluate(formula, bands, np) for name, formula in formulas.items()}
    return {name: np.where(np.isfinite(values), values, np.float32("nan")) for name, values in results.items()}


def _apply(
    function: Callable[[Pixels], Pixels], read: Task, variables: Mapping[str, Variable], held: Window, window: Window
) -> Pixels:
    pixels = read()
    results = function({name: as_float(pixels[name], variable) for name, variable in variables.items()})
    return {name: values[(..., *window.within(held))] for name, values in results.items()}
