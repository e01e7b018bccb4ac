"""Reading the clear observations of a window: one for each pass and pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.assets import Asset
from landloom.catalog.sources import Screen, Source
from landloom.errors import InputError, LandloomError, ReadError
from landloom.grid import Window, same_grid
from landloom.kernels import buffers
from landloom.kernels.masks import dilate, flagged
from landloom.notes import SKIPPED, note
from landloom.read.headers import open_images
from landloom.read.locations import is_local
from landloom.read.pixels import Plane, read_planes


class Observation(NamedTuple):
    """One scene's bands, and where it is both clear and the scene that stands for its pass."""

    planes: Sequence[Plane | None]
    clear: np.ndarray


@dataclass
class _Reading:
    source: Source
    covered: np.ndarray  # the quality band has data
    clear: np.ndarray
    planes: Sequence[Plane | None] = ()


@dataclass
class _Merge:
    """A pass, part-way through its scenes."""

    waiting: list[Source]
    free: np.ndarray  # pixels that no scene has claimed yet
    shared: bool
    taken: list[Observation] = field(default_factory=list)
    partial: list[tuple[_Reading, np.ndarray]] = field(default_factory=list)


@dataclass(frozen=True)
class Observer:
    """How a job reads."""

    grid: GeoBox
    resampling: str
    buffer_px: float
    skip_unreadable: bool

    def observe(self, passes: Sequence[Sequence[Source]], window: Window, inside: np.ndarray) -> list[Observation]:
        """The observations with any clear pixel among those `inside`, in order of time.

        Round by round, each pass that still has unclaimed pixels reads its next scene: first the quality bands of
        all of them, and then the other bands of those that are not all cloud.
        """
        merges = [_Merge(list(scenes), inside, len(scenes) > 1) for scenes in passes]
        while active := [merge for merge in merges if merge.waiting and merge.free.any()]:
            readings = self._screen([merge.waiting.pop(0) for merge in active], window)
            useful = [
                (merge, reading)
                for merge, reading in zip(active, readings, strict=True)
                if reading and (merge.free & (reading.covered if merge.shared else reading.clear)).any()
            ]
            self._read_bands([reading for _, reading in useful], window)
            for merge, reading in useful:
                _claim(merge, reading)
        for merge in merges:
            for reading, present in merge.partial:  # where no scene has every band, the first with any will do
                merge.taken.append(Observation(reading.planes, reading.clear & present & merge.free))
                merge.free = merge.free & ~present
        return [observation for merge in merges for observation in merge.taken if observation.clear.any()]

    def _screen(self, sources: Sequence[Source], window: Window) -> list[_Reading | None]:
        wide = window.padded(int(self.buffer_px))
        open_images([asset for source in sources for asset in _remote_assets(source)])
        planes = iter(read_planes([s.quality for s in sources if s.quality], self.grid, wide, self.resampling))
        everywhere = np.ones(window.shape, bool)
        readings: list[_Reading | None] = []
        for source in sources:
            if source.quality is None:
                readings.append(_Reading(source, everywhere, everywhere))
            elif isinstance(plane := next(planes), Plane):
                covered, clear = apply_screen(plane, source.screen, self.buffer_px)
                readings.append(_Reading(source, covered[window.within(wide)], clear[window.within(wide)]))
            else:
                self._fail(source, plane)
                readings.append(None)
        return readings

    def _read_bands(self, readings: Sequence[_Reading], window: Window) -> None:
        settled = {}
        for reading in readings:
            try:
                settled[reading.source] = reading.source.settled()
            except (InputError, ReadError) as error:
                self._fail(reading.source, error)
        wanted = [asset for assets in settled.values() for asset in assets if asset]
        planes = iter(read_planes(wanted, self.grid, window, self.resampling))
        for reading in readings:
            found = [asset and next(planes) for asset in settled.get(reading.source, ())]
            if failed := [plane for plane in found if isinstance(plane, ReadError)]:
                self._fail(reading.source, failed[0])
            elif any(found):
                reading.planes = [plane if isinstance(plane, Plane) else None for plane in found]
                _report_drift(reading.source)

    def _fail(self, source: Source, error: LandloomError | None) -> None:
        if error is not None and not self.skip_unreadable:
            raise error
        if error is not None:
            note(SKIPPED, source.id, f"skipped. {error}")


def apply_screen(quality: Plane, screen: Screen, buffer_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Where a quality band has data, and where it is clear. The buffer grows clouds, and not a scene's edge."""
    covered, hidden = quality.missing(), flagged(quality.values, screen.classes, screen.bits)
    np.logical_not(covered, out=covered)
    if buffer_px:
        hidden = dilate(hidden & covered, buffer_px)
    return covered, np.greater(covered, hidden, out=hidden)


def _claim(merge: _Merge, reading: _Reading) -> None:
    """Give a scene the free pixels at which it has data, cloudy or not, so that no later scene shows through."""
    if not reading.planes:
        return
    claimed = merge.free
    if merge.shared:
        missing = np.array([np.ones_like(claimed) if plane is None else plane.missing() for plane in reading.planes])
        claimed = merge.free & reading.covered & ~missing.any(0)
        merge.free = merge.free & ~claimed
        if (present := merge.free & reading.covered & ~missing.all(0)).any():
            merge.partial.append((reading, present))
    merge.taken.append(
        Observation(reading.planes, np.logical_and(reading.clear, claimed, out=buffers.empty(claimed.shape, bool)))
    )


def _remote_assets(source: Source) -> list[Asset]:
    """Remote headers are all fetched in one go. A local one costs no wait, so it is read only if it is needed."""
    return [asset for asset in (source.quality, *source.assets) if asset and not is_local(asset.href)]


def _report_drift(source: Source) -> None:
    asset, stated = next((asset, grid) for asset, grid in zip(source.assets, source.stated, strict=True) if asset)
    [image] = open_images([asset])
    if stated is not None and not isinstance(image, ReadError) and not _agree(stated, image.grid):
        finding = f"its item and its file's header disagree on where it lies, and the header was used ({asset.href})."
        note("misplaced_scenes", source.id, finding)


_agree = lru_cache(maxsize=4096)(same_grid)
