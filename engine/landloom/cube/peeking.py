"""What a layer is, where its file does not say: classes or measurements, decibels or power."""

from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np

from landloom.clusters.running import run
from landloom.errors import InputError
from landloom.grid import Window
from landloom.plan import Plan, Task, Variable
from landloom.read.conventions import as_float

MOST_CLASSES = 256
FEW_VALUES = 64  # integers with no more distinct values than this are taken for classes


def tiles(plan: Plan) -> list[Window]:
    whole = Window.whole(plan.grid)
    return [tile.overlap(whole) or tile for _, tile in whole.blocks(plan.tile, plan.tile)]


def is_integer(variable: Variable) -> bool:
    """Whether a layer was stored as whole numbers, with no scale."""
    return "source_dtype" in variable.attrs or np.dtype(variable.dtype).kind in "biu"


def is_classes(plan: Plan, name: str, *, suspected: bool = False) -> bool:
    """Whether a layer holds class codes. With no legend, a look at a few tiles decides.

    That look is taken at unexplained integers, and at floats that are `suspected` or alone in a file.
    """
    variable = plan.variables[name]
    if "flag_values" in variable.attrs or variable.attrs.get("units") not in (None, "", "1"):
        return "flag_values" in variable.attrs
    if not (suspected or is_integer(variable) or ("open" in plan.settings and len(plan.variables) == 1)):
        return False
    values = _peek(plan, name)
    few = len(np.unique(values)) <= min(FEW_VALUES, len(values) // 2)
    return few and not (values % 1).any() and (len(values) > 0 or is_integer(variable))


def is_decibels(plan: Plan, name: str) -> bool:
    """Whether a layer is in dB. Radar backscatter with no units is if it is negative, which power never is."""
    units = str(plan.variables[name].attrs.get("units") or "").lower()
    if units or name.lower() not in ("vv", "vh", "hh", "hv"):
        return units in ("db", "decibel", "decibels") or name.lower().endswith("_db")
    values = _peek(plan, name)
    return bool(len(values) and np.median(values) < 0)


def legend(variable: Variable) -> dict[int, str]:
    """The names of a layer's classes by code, as far as it declares them."""
    codes = [int(code) for code in np.ravel(variable.attrs.get("flag_values", []))]
    meanings = str(variable.attrs.get("flag_meanings", "")).split()
    return dict(zip(codes, meanings if len(set(meanings)) == len(codes) else map(str, codes), strict=True))


def find_classes(plan: Plan, name: str) -> list[int]:
    """A layer's class codes. Without a legend, the whole layer is read to find them."""
    if declared := legend(plan.variables[name]):
        return list(declared)
    steps = range(plan.steps if plan.stepped(name) else 1)
    tasks = (plan.task(step, tile, [name]) for step in steps for tile in tiles(plan))
    found: set[float] = set()
    jobs = enumerate(partial(_distinct, task, name, plan.variables[name]) for task in tasks)
    with closing(run(jobs, remote=plan.remote)) as results:
        for _, values in results:
            found.update(values)
            if len(found) > MOST_CLASSES or any(value % 1 for value in values):
                raise InputError(f"{name!r} is no layer of up to {MOST_CLASSES} class codes, so it has no fractions.")
    return sorted(map(int, found))


def _distinct(task: Task, name: str, variable: Variable) -> list[float]:
    values = np.unique(as_float(task()[name], variable))
    return values[np.isfinite(values)][: MOST_CLASSES + 1].tolist()


def _peek(plan: Plan, name: str) -> np.ndarray:
    """Valid values from a few tiles, spread over the layer, since any one may be all sea."""
    every = tiles(plan)
    places = dict.fromkeys(int(len(every) * (0.5 + 0.618 * n) % len(every)) for n in range(24))
    planes = (as_float(plan.task(0, every[place], [name])()[name], plan.variables[name]) for place in places)
    samples = (plane[np.isfinite(plane)] for plane in planes)
    varied = (sample[:: 1 + sample.size // 2**16] for sample in samples if sample.size and sample.min() < sample.max())
    return np.concatenate([np.empty(0, np.float32), *islice(varied, 3)])
