"""`write`: run a cube's tasks and store their tiles, doing only what is missing or out of date."""

import copy
import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.utils import format_bytes

from landloom.errors import InputError, LandloomError, number, redact
from landloom.grid import Window, tile_counts, tile_window
from landloom.kernels import buffers
from landloom.notes import SKIPPED
from landloom.plan import Plan, digest
from landloom.progress import progress_bar
from landloom.read import blocks
from landloom.read.arrays import as_plan
from landloom.read.locations import Location, absolute
from landloom.store import guards, metadata
from landloom.store.chunks import ChunkWriter
from landloom.store.estimate import refuse_impossible
from landloom.store.folder import SCRATCH, Folder, as_os_errors
from landloom.store.jobs import Outcome, Unit, in_slabs, write_units
from landloom.store.lease import lease
from landloom.store.record import Index, Record, entry
from landloom.store.resuming import Placement, describe, place_in, place_new

if TYPE_CHECKING:
    import xarray as xr


@dataclass
class Written:
    """What a call of `write` did."""

    location: str
    tiles: int = 0  # computed now
    kept: int = 0  # finished already
    written_bytes: int = 0
    seconds: float = 0.0
    tally: Counter[str] = field(default_factory=Counter)
    remark: str = ""

    def __str__(self) -> str:
        if not self.tiles and self.kept:
            return f"{self.location} is up to date: all {self.kept:,} tiles were already finished."
        kept = f"; {self.kept:,} were already finished" if self.kept else ""
        done = f"{self.tiles:,} tile{'s' * (self.tiles != 1)} ({format_bytes(self.written_bytes)})"
        return f"Wrote {done} to {self.location} in {self.seconds:.1f} s{kept}. {self.remark}".strip()

    def _ipython_display_(self) -> None:
        """Show nothing in a notebook, where `write` has just printed this."""


def write(
    cube: "xr.Dataset | xr.DataArray | Plan",
    location: Location,
    *,
    overwrite: bool = False,
    key: str | None = None,
    tile: int | None = None,
    shards: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Written:
    """Compute a cube into a Zarr store, on the active dask cluster or else on threads.

    Run again, it computes only the tiles that are missing or whose inputs changed, and later dates extend the time
    axis.

    Args:
        cube: Any xarray cube. One that a landloom verb returned is written with one task per tile.
        location: A path or an fsspec URL.
        overwrite: Delete the Zarr store that is there and start afresh. Nothing else is ever deleted.
        key: Your name for the contents of a cube that xarray operations made. landloom cannot tell when such a cube
            changes, so it resumes only under the same key.
        tile: The side of a chunk, in pixels.
        shards: The side in pixels of a square of chunks to store as one object.
        storage_options: fsspec's options for `location`.
        progress: Show a progress bar and a closing line.
    """
    start = time.monotonic()
    plan, shards = _tiled(as_plan(cube), tile, shards)
    metadata.check_variables(plan)
    refuse_impossible(plan)
    folder, written = Folder(absolute(location), storage_options), Written(redact(str(location)))
    try:
        with as_os_errors():
            guards.check_destination(folder, plan, overwrite)
            with lease(*folder.resolve()) as held:
                _Job(plan, folder, shards, key, written).run(overwrite, held.check, progress)
    except OSError as error:
        refused = isinstance(error, PermissionError)
        advice = "Check the keys and their right to write there" if refused else "Run it again to carry on from there"
        raise LandloomError(f"Writing {location} stopped: {str(error).rstrip('.')}. {advice}.") from error
    finally:
        blocks.release()
        buffers.release()
    written.seconds, written.remark = time.monotonic() - start, plan.summary(written.tally)
    if progress:
        print(written)
    return written


def _tiled(plan: Plan, tile: int | None, shards: int | None) -> tuple[Plan, int | None]:
    plan = copy.copy(plan)
    plan.tile = number(plan.tile if tile is None else tile, "The tile's side", whole=True)
    shards = None if shards is None else number(shards, "A shard's side", whole=True)
    if shards is not None and shards % plan.tile:
        raise InputError(f"Shards of {shards} pixels would split chunks of {plan.tile}. Use a multiple of {plan.tile}.")
    return plan, shards


@dataclass
class _Job:
    plan: Plan
    folder: Folder
    shards: int | None
    key: str | None
    written: Written

    def run(self, overwrite: bool, check_lease: Callable[[], None], progress: bool) -> None:
        old = None if overwrite else Record.open(self.folder.url, self.folder.options)
        placement = self._place(old, overwrite)
        record = placement.record
        self._clear_stale(placement)
        self._save_metadata(placement)
        total = int((record.done[placement.steps] == 0).sum())
        self.written.kept = record.done[placement.steps].size - total
        with (
            record.saving(check_lease),
            progress_bar(self.written.location, total, shown=progress) as advance,
            closing(write_units(self.plan, self._writer(old is None), self._missing(placement))) as finished,
        ):
            for unit, outcome in finished:
                check_lease()
                self._finish(record, unit, outcome)
                advance()
        if record.about["notes"] or old is not None:
            self._save_metadata(placement)
        self.folder.remove(SCRATCH)
        if unfinished := [
            label for label, tiles in zip(record.about["steps"], record.done, strict=False) if not tiles.all()
        ]:
            logging.getLogger("landloom").warning(
                f"The store is still unfinished from {unfinished[0][:10]}, a step of another job. Run that one again."
            )
        for topic, found in record.about["notes"].items():
            scene, finding = next(iter(found.items()))
            more = f" The store's attribute {topic!r} lists all {len(found)} such scenes." if len(found) > 1 else ""
            logging.getLogger("landloom").warning(f"{scene}: {finding}{more}")

    def _place(self, old: Record | None, overwrite: bool) -> Placement:
        about = describe(self.plan, self.shards, self.key)
        if old is None:
            if overwrite:
                guards.clear(self.folder)
            return place_new(self.folder, self.plan, about)
        if self._fingerprint(0, self._window(0, 0)) is None:
            raise InputError(
                f"{self.folder.url} exists, and landloom cannot tell whether it holds this cube, which xarray "
                f"operations made. To resume such a cube, give it the same key= each time. {guards.WAY_OUT}"
            )
        return place_in(old, self.plan, about)

    def _clear_stale(self, placement: Placement) -> None:
        """Mark every tile that is out of date as unfinished, before any of them is touched."""
        record, skipped = placement.record, placement.record.about["notes"].get(SKIPPED)
        for step, stored in enumerate(placement.steps):
            for row, col in np.argwhere(record.done[stored]).tolist():
                if int(record.done[stored, row, col]) != entry(self._fingerprint(step, self._window(row, col)) or ""):
                    record.set((stored, row, col), 0)
        record.save_entries()
        if skipped and len(placement.steps) == len(record.done):  # their tiles are tried again
            del record.about["notes"][SKIPPED]

    def _save_metadata(self, placement: Placement) -> None:
        placement.record.save_about()
        about, plan = placement.record.about, copy.copy(self.plan)
        if "scenes" in plan.attrs and len(about["scenes"]) > plan.steps:  # earlier jobs made the other steps
            plan.attrs = plan.attrs | {"scenes": sum(about["scenes"].values())}
        objects = metadata.store_objects(plan, placement.coords, self.shards, about["notes"])
        root = {"zarr.json": objects.pop("zarr.json")}
        self.folder.put(objects)
        self.folder.put(root)

    def _missing(self, placement: Placement) -> Iterator[Unit]:
        for step, row, col in self._order():
            if not placement.record.done[placement.steps[step], row, col]:
                yield Unit(step, placement.steps[step], self._window(row, col))

    def _order(self) -> Iterator[Index]:
        """Tiles that need the same inputs come close together."""
        rows, cols = tile_counts(self.plan.grid, self.shards or self.plan.tile)
        if in_slabs(self.plan) or self.plan.step_dim == "year":  # years of features share their normals
            return ((step, row, col) for row, col, step in np.ndindex(rows, cols, self.plan.steps))
        return (
            (step, row, col)
            for step in range(self.plan.steps)
            for top in range(0, rows, 2)
            for col in range(cols)
            for row in range(top, min(top + 2, rows))
        )

    def _finish(self, record: Record, unit: Unit, outcome: Outcome) -> None:
        fingerprint = self._fingerprint(unit.step, unit.window) or uuid.uuid4().hex
        if SKIPPED in outcome.notes:  # finished, but never taken for up to date
            fingerprint = digest(fingerprint, sorted(outcome.notes[SKIPPED]))
        notes = record.about["notes"]
        if any(found.keys() - notes.get(topic, {}).keys() for topic, found in outcome.notes.items()):
            for topic, found in outcome.notes.items():
                notes[topic] = dict(sorted((notes.get(topic, {}) | found).items()))
            record.save_about()
        side = record.about["tile"]
        record.set((unit.stored_step, unit.window.row // side, unit.window.col // side), entry(fingerprint))
        self.written.tiles += 1
        self.written.written_bytes += outcome.written_bytes
        self.written.tally.update(outcome.tally)

    def _fingerprint(self, step: int, window: Window) -> str | None:
        return self.plan.fingerprint(step, window) or self.key

    def _window(self, row: int, col: int) -> Window:
        return tile_window(self.plan.grid, self.shards or self.plan.tile, row, col)

    def _writer(self, fresh: bool) -> ChunkWriter:
        plan = self.plan
        chunk = min(plan.tile, plan.grid.height), min(plan.tile, plan.grid.width)
        per_shard = self.shards and self.shards // plan.tile
        variables = {name: replace(v, attrs={}) for name, v in plan.variables.items()}
        return ChunkWriter(self.folder, variables, plan.step_dim, chunk, per_shard, fresh)
