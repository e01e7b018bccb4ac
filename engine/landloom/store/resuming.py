"""Fitting a plan to a store: a new one, or one that an earlier job began."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from landloom import __version__
from landloom.errors import InputError
from landloom.grid import grid_from_record, grid_record, same_grid, tile_counts
from landloom.plan import Coordinate, Plan, digest
from landloom.store.folder import Folder
from landloom.store.guards import WAY_OUT
from landloom.store.metadata import plain
from landloom.store.record import FORMAT, Record

SAME_PASS = np.timedelta64(2, "m")


@dataclass(frozen=True)
class Placement:
    """A store's record and coordinates, and the step of the store that each step of the plan goes to."""

    record: Record
    coords: dict[str, Coordinate]
    steps: list[int]


def describe(plan: Plan, shard: int | None, key: str | None) -> dict[str, Any]:
    """The `about` of a store that holds just this plan."""
    fixed = {
        name: c.values for name, c in plan.coords.items() if plan.step_dim not in c.dims and name not in ("y", "x")
    }
    labels = [] if plan.step_dim is None else _labels(plan.coords[plan.step_dim].values)
    return plain({
        "format": FORMAT,
        "version": __version__,
        "settings": plan.settings,
        "key": key,
        "variables": {name: [*v.dims, v.dtype] for name, v in plan.variables.items()},
        "coordinates": digest(fixed),
        "grid": grid_record(plan.grid),
        "chunk": plan.tile,
        "tile": shard or plan.tile,
        "tiles": [plan.steps, *tile_counts(plan.grid, shard or plan.tile)],
        "step_dim": plan.step_dim,
        "steps": labels,
        "spans": dict(zip(labels, plan.spans, strict=False)),
        "scenes": dict(zip(labels, plan.scene_counts, strict=False)),
        "arrays": [*plan.variables, *plan.all_coords()],
        "notes": {},
    })  # fmt: skip


def place_new(folder: Folder, plan: Plan, about: dict[str, Any]) -> Placement:
    record = Record(folder, about, np.zeros(about["tiles"], "<u8"))
    return Placement(record, plan.all_coords(), list(range(plan.steps)))


def place_in(old: Record, plan: Plan, about: dict[str, Any]) -> Placement:
    """Continue a store: its steps stay where they are, and the plan's later ones follow them."""
    if plan.settings.get("period") == "pass" == old.about["settings"].get("period"):
        about = about | {"steps": _same_passes(old.about["steps"], about["steps"])}
    if reason := _difference(old.about, about):
        raise InputError(f"{old.folder.url} {reason}. {WAY_OUT}")
    if reason := _uncovered(old.about["spans"], about["spans"]) or _misfit(old.about, about, plan):
        raise InputError(f"{old.folder.url} {reason}. Or choose another path; --overwrite would delete all its steps.")
    coords, labels, steps = plan.all_coords(), about["steps"], list(range(plan.steps))
    if plan.step_dim is not None and labels and (labels != old.about["steps"] or plan.settings.get("period") == "pass"):
        places = {label: step for step, label in enumerate(dict.fromkeys([*old.about["steps"], *labels]))}
        labels, steps, axis = list(places), [places[label] for label in labels], coords[plan.step_dim]
        coords[plan.step_dim] = axis._replace(values=_values(labels, axis.values.dtype))
    done = np.pad(old.done, [(0, max(1, len(labels)) - len(old.done)), (0, 0), (0, 0)])
    kept = {"steps": labels, "tiles": list(done.shape), "spans": old.about["spans"] | about["spans"]}
    kept["scenes"] = old.about["scenes"] | dict(zip(about["steps"], plan.scene_counts, strict=False))
    return Placement(Record(old.folder, about | kept | {"notes": old.about["notes"]}, done), coords, steps)


def _labels(values: np.ndarray) -> list[str]:
    return (np.datetime_as_string(values, "ns") if values.dtype.kind == "M" else values.astype(str)).tolist()


def _values(labels: list[str], dtype: np.dtype) -> np.ndarray:
    dates = "M8[ns]" if dtype == "M8[ns]" else "M8[us]"  # nanoseconds end in the year 2262
    return np.array(labels).astype({"M": dates, "U": "U"}.get(dtype.kind, dtype.str))


def _difference(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    """The first setting in which two stores differ."""
    names = dict.fromkeys([*old["settings"], *new["settings"]])
    pairs = {name: (old["settings"].get(name), new["settings"].get(name)) for name in names}
    pairs |= {name: (old[name], new[name]) for name in ("variables", "key", "chunk", "tile", "step_dim", "coordinates")}
    for name, (was, asked) in pairs.items():
        while name != "variables" and isinstance(was, dict) and isinstance(asked, dict) and was != asked:
            name = next(key for key in [*was, *asked] if was.get(key, ...) != asked.get(key, ...))
            was, asked = was.get(name, "not set"), asked.get(name, "not set")
        if was != asked:
            return f"was made with other settings: {name} was {_brief(was)} and is now {_brief(asked)}"
    was, asked = grid_from_record(old["grid"]), grid_from_record(new["grid"])
    if not same_grid(was, asked):
        return "was made on another grid: " + " and now ".join(
            f"{g.width} × {g.height} pixels of {g.affine.a:g} from ({g.affine.c:.10g}, {g.affine.f:.10g})"
            for g in (was, asked)
        )
    return None


def _same_passes(old: list[str], new: list[str]) -> list[str]:
    """A pass keeps its stored label when another tile or a reprocessing moves its time by some seconds."""
    stored, labels = np.array(old, "M8[ns]"), list(new)
    for step, label in enumerate(new):
        apart = np.abs(stored - np.datetime64(label))
        if apart.min() < SAME_PASS and old[apart.argmin()] not in labels:
            labels[step] = old[apart.argmin()]
    return labels


def _uncovered(old: dict[str, list[str]], new: dict[str, list[str]]) -> str | None:
    """Why the dates that a job covers would spoil those of a store."""
    for label, (first, last) in new.items():
        start, end = old.get(label, (first, last))
        if first > start or last < end:
            return f"has a step from {start[:10]} to {end[:10]}, and this job would keep only part of it. Cover it all"
    if old and new:
        reached, latest = max(end for _, end in old.values()), max(start for start, _ in old.values())
        added = min((first for label, (first, _) in new.items() if label not in old), default=None)
        if added and latest < added <= reached:
            return (
                f"ends on {reached[:10]}, and a step from {added[:10]} would overlap its last. Start on {latest[:10]}"
            )
        if np.datetime64(min(first for first, _ in new.values())) - np.datetime64(reached) > np.timedelta64(1, "s"):
            return f"ends on {reached[:10]}, and these dates would leave a gap after that. Start on {latest[:10]}"
    return None


def _misfit(old: dict[str, Any], new: dict[str, Any], plan: Plan) -> str | None:
    """Why the plan's steps cannot join the store's."""
    if old["steps"] == new["steps"] or plan.step_dim is None:
        return None
    if any(len(set(labels)) < len(labels) for labels in (old["steps"], new["steps"])):
        return f"cannot be extended, because {plan.step_dim} has repeated values"
    added, dtype = sorted(set(new["steps"]) - set(old["steps"])), plan.coords[plan.step_dim].values.dtype
    if added and _values(added, dtype)[0] <= _values(old["steps"], dtype)[-1]:
        return f"ends at {old['steps'][-1][:19]}, and only later steps can be added, not {added[0][:19]}"
    others = [name for name, c in plan.coords.items() if plan.step_dim in c.dims and name != plan.step_dim]
    if others and new["steps"][: len(old["steps"])] != old["steps"]:
        return f"has steps for which this cube gives no {others[0]!r}"
    return None


def _brief(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, dict | list) else str(value)
    return text if len(text) < 120 else f"{text[:117]}…"
