"""The units of a write: compute one tile or shard and store it, with no pixel going back to the client."""

import itertools
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from landloom import limits
from landloom.clusters.running import active_client, ready_workers, run
from landloom.grid import Window
from landloom.notes import Notes, collecting
from landloom.plan import Pixels, Plan, Task
from landloom.store.chunks import ChunkWriter


class Unit(NamedTuple):
    """A tile or shard to write: the plan's step, the store's, and its pixels."""

    step: int
    stored_step: int
    window: Window


class Outcome(NamedTuple):
    written_bytes: int
    tally: Counter[str]
    notes: Notes


def write_units(plan: Plan, writer: ChunkWriter, units: Iterable[Unit]) -> Generator[tuple[Unit, Outcome]]:
    """Write each unit, and yield them as they finish."""
    if in_slabs(plan):
        return _write_slabs(plan, writer, iter(units))
    return run(((unit, _job(plan, writer, unit)) for unit in units), remote=plan.remote)


def in_slabs(plan: Plan) -> bool:
    """Whether the plan only wraps a dask graph, whose tiles may share work and so are best computed many at a time."""
    cube = getattr(plan, "cube", None)
    return cube is not None and any(cube[name].chunks for name in plan.variables)


def _tiles(plan: Plan, unit: Unit) -> list[Window]:
    return [tile.overlap(unit.window) or tile for _, tile in unit.window.blocks(plan.tile, plan.tile)]


def _job(plan: Plan, writer: ChunkWriter, unit: Unit) -> partial[Outcome]:
    names = plan.names_at(unit.step)
    tasks = [(tile, plan.task(unit.step, tile, names)) for tile in _tiles(plan, unit)]
    return partial(write_tile, writer, unit.stored_step, names, tasks)


def write_tile(writer: ChunkWriter, step: int, names: Sequence[str], tasks: Sequence[tuple[Window, Task]]) -> Outcome:
    tally: Counter[str] = Counter()

    def compute(task: Task) -> Pixels:
        pixels = task()
        if isinstance(counts := pixels.get("tally"), dict):
            tally.update(counts)
        return pixels

    with collecting() as notes:
        return Outcome(writer.write(step, names, ((tile, compute(task)) for tile, task in tasks)), tally, notes)


def _write_slabs(plan: Any, writer: ChunkWriter, units: Iterator[Unit]) -> Generator[tuple[Unit, Outcome]]:
    import dask
    from dask.delayed import Delayed

    def chunked(name: str) -> Any:
        layer = plan.cube[name]
        sizes = {"y": plan.tile, "x": plan.tile, plan.step_dim: 1}
        return layer.variable.chunk({dim: sizes.get(dim, -1) for dim in layer.dims}).data

    def block(name: str, step: int, tile: Window) -> Delayed:
        lead = [step] * plan.stepped(name) + [0] * len(plan.depth(name))
        key = (arrays[name].name, *lead, tile.row // plan.tile, tile.col // plan.tile)
        return Delayed(key, arrays[name].dask, layer=arrays[name].name)

    def delayed_job(unit: Unit) -> Delayed:
        names, tiles = plan.names_at(unit.step), _tiles(plan, unit)
        store = partial(_write_blocks, writer, unit.stored_step, {name: plan.stepped(name) for name in names}, tiles)
        return dask.delayed(store, pure=False)([[block(name, unit.step, tile) for name in names] for tile in tiles])

    arrays = {name: chunked(name) for name in plan.variables}
    client = active_client()
    threads = sum(client.nthreads().values()) if client else limits.threads()
    size = plan.steps * max(1, max(64, 8 * threads) // plan.steps)  # whole time series, which often share inputs
    with ready_workers():
        while slab := list(itertools.islice(units, size)):
            yield from zip(slab, dask.compute(*map(delayed_job, slab)), strict=True)


def _write_blocks(
    writer: ChunkWriter, step: int, stepped: dict[str, bool], tiles: list[Window], blocks: Any
) -> Outcome:
    results = ({n: b[0] if stepped[n] else b for n, b in zip(stepped, tile, strict=True)} for tile in blocks)
    return Outcome(writer.write(step, list(stepped), zip(tiles, results, strict=True)), Counter(), {})
