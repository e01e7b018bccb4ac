"""A plan as PNG pictures: a map of each layer, or a sheet of small maps if it has several steps."""

from matplotlib.figure import Figure

from landloom.errors import InputError
from landloom.plan import Plan
from landloom.publish.destination import Destination, file_stems
from landloom.report import maps
from landloom.report.canvas import png
from landloom.report.reduced import Plane, choose_variable, labels, planes_of

PANELS = 36  # on one sheet


def write(plan: Plan, destination: Destination, progress: bool) -> tuple[str, list[str]]:
    """A destination that is one file gets the main layer."""
    sheets = []
    for name in [choose_variable(plan, None)] if destination.only else plan.variables:
        planes = planes_of(plan, name)
        for start in range(0, len(planes), PANELS):
            label = name if len(planes) <= PANELS else f"{name}_{planes[start].label(plan)}"
            sheets.append((label, planes[start : start + PANELS]))
    if destination.only and len(sheets) > 1:
        raise InputError(
            f"{name!r} makes {len(planes):,} maps, and {destination.only} holds {PANELS}. Give a folder and "
            "--format png, or choose dates with --time."
        )
    names = [destination.only] if destination.only else [f"{stem}.png" for stem in file_stems(s[0] for s in sheets)]
    with destination.claim("png", plan, names):
        for file, (_, planes) in zip(names, sheets, strict=True):
            destination.put(file, png(_draw(plan, planes)))
    if destination.only and len(plan.variables) > 1:
        return f"a picture of {name}, one of {len(plan.variables):,} layers,", names
    return f"{len(names):,} picture{'s' * (len(names) != 1)}", names


def _draw(plan: Plan, planes: list[Plane]) -> Figure:
    name, index = planes[0]
    if len(planes) > 1:
        return maps.sheet(plan, planes)
    return maps.map(
        plan,
        name,
        at={dim: labels(plan, dim)[n] for dim, n in zip(plan.variables[name].dims, index, strict=True)} or None,
    )
