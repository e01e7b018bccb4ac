"""Cubes of features among the rasters of `features`. Each keeps its own settings, as a part of the new ones."""

import copy
from collections.abc import Callable, Iterable, Sequence

from landloom.cube.choices import Choices, by_layer
from landloom.cube.subsets import keep_variables, renamed
from landloom.errors import InputError
from landloom.plan import Plan


def made_with(plan: Plan) -> Choices | None:
    """The settings of a cube that is features already."""
    made = plan.attrs.get("features")
    return made if isinstance(made, dict) else None


def source_layers(plans: Iterable[Plan], choices: Choices) -> list[str]:
    """The layers that features of these plans come from, under their old names too."""
    own = (plan.variables if made_with(plan) is None else plan.attrs.get("source_layers", ()) for plan in plans)
    return sorted({name for names in own for name in names} | set(choices.get("rename", ())))


def with_parts(plans: Sequence[Plan], choices: Choices) -> Choices:
    """The settings that lead from the first rasters to the features. Only the layout of time passes from a part."""
    made = [made_with(plan) for plan in plans]
    if len(plans) == 1 and made[0] is not None and all(made[0].get(k) == choices[k] for k in choices.keys() - {"only"}):
        return made[0] | choices
    choices = {key: value for key, value in choices.items() if key != "parts"}
    earlier = [settings for settings in made if settings is not None]
    if not earlier:
        return choices
    if any(settings.get("time") == "rows" for settings in earlier):
        choices.setdefault("time", "rows")
    starts = sorted({settings["year_start"] for settings in (*earlier, choices) if "year_start" in settings})
    if len(starts) > 1:
        raise InputError(f"The years start in months {starts[0]} and {starts[1]}. Give all features one year_start=.")
    choices |= {"year_start": starts[0]} if starts else {}
    parts = [{"layers": source_layers([plan], {}), "settings": own} for plan, own in zip(plans, made, strict=True)]
    return choices | {"parts": parts}


def remade(plans: Sequence[Plan], choices: Choices, make: Callable[..., Plan]) -> list[Plan]:
    """The plans, with plain rasters made into the cubes of features that recorded settings had in their place."""
    parts, plain = choices.get("parts", ()), [plan for plan in plans if made_with(plan) is None]
    found = [plan for plan in plans if made_with(plan) is not None]
    if not parts or not plain:
        return list(plans)
    unclaimed = {name.casefold() for plan in plain for name in plan.variables}
    for part in parts:
        layers = {name.casefold() for name in part["layers"]}
        unclaimed -= layers
        if part["settings"] is None:
            found += _narrowed(plain, layers)
        elif own := _narrowed(plain, layers):
            cube = make(own, **part["settings"])
            found.append(renamed(cube, by_layer(choices.get("rename"), cube.variables)))
    return found + _narrowed(plain, unclaimed)


def _narrowed(plans: Sequence[Plan], layers: set[str]) -> list[Plan]:
    copies = [copy.copy(plan) for plan in plans]
    for plan in copies:
        keep_variables(plan, [name for name in plan.variables if name.casefold() in layers])
    return [plan for plan in copies if plan.variables]
