"""Reading the clear observations of a window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.assets import Asset
from landloom.catalog.sources import Source
from landloom.cube.merging import Merge, Observation, Screened, apply_screen
from landloom.errors import InputError, LandloomError, ReadError
from landloom.grid import Window, same_grid
from landloom.notes import SKIPPED, note
from landloom.read.headers import open_images
from landloom.read.locations import is_local
from landloom.read.pixels import SHRINKING, Plane, read_planes
from landloom.read.resampling import shrinkage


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
        merges = [Merge(inside, len(scenes) > 1) for scenes in passes]
        for rank in range(max(map(len, passes), default=0)):
            pairs = zip(passes, merges, strict=True)
            due = {scenes[rank]: merge for scenes, merge in pairs if rank < len(scenes) and merge.free.any()}
            useful = {source: seen for source, seen in self._screen(due, window).items() if due[source].needs(seen)}
            for source, planes in self._read_bands(list(useful), window).items():
                due[source].add(planes, useful.pop(source))
        return [observation for merge in merges for observation in merge.observations()]

    def _screen(self, sources: Mapping[Source, Merge], window: Window) -> dict[Source, Screened]:
        wide = window.padded(int(self.buffer_px))
        open_images([asset for source in sources for asset in _remote_assets(source)])
        qualities = {source: self._quality(source, source.quality) for source in sources if source.quality}
        planes = dict(
            zip(qualities, read_planes(list(qualities.values()), self.grid, wide, self.resampling), strict=True)
        )
        everywhere, found = np.ones(window.shape, bool), {}
        for source, merge in sources.items():
            plane = planes.pop(source, None)
            if source.fault or isinstance(plane, ReadError):
                self._fail(source, plane if isinstance(plane, ReadError) else InputError(str(source.fault)))
            elif source.quality is None:
                found[source] = Screened(everywhere, everywhere)
            elif plane is not None:
                found[source] = apply_screen(plane, self.buffer_px, merge.shared).cut(window.within(wide))
        return found

    def _quality(self, source: Source, quality: Asset) -> Asset:
        """Where a pixel is made from many, all of those must be clear, and not only the one at its centre."""
        shrinking = any(shrinkage(grid, self.grid) > SHRINKING for grid in source.grids if grid)
        blended = shrinking or self.resampling not in ("nearest", "bilinear")
        return replace(quality, share_of=source.screen, classes=not blended)

    def _read_bands(self, sources: Sequence[Source], window: Window) -> dict[Source, list[Plane | None]]:
        settled, read = {}, {}
        for source in sources:
            try:
                settled[source] = source.settled()
            except (InputError, ReadError) as error:
                self._fail(source, error)
        wanted = [asset for assets in settled.values() for asset in assets if asset]
        planes = iter(read_planes(wanted, self.grid, window, self.resampling))
        for source, assets in settled.items():
            found = [asset and next(planes) for asset in assets]
            if failed := [plane for plane in found if isinstance(plane, ReadError)]:
                self._fail(source, failed[0])
            elif any(found):
                read[source] = [plane if isinstance(plane, Plane) else None for plane in found]
                _report_drift(source)
        return read

    def _fail(self, source: Source, error: LandloomError) -> None:
        if not self.skip_unreadable:
            raise error
        note(SKIPPED, source.id, f"skipped. {error}")


def _remote_assets(source: Source) -> list[Asset]:
    """Remote headers are all fetched in one go. A local one costs no wait, so it is read only if it is needed."""
    return [asset for asset in (source.quality, *source.assets) if asset and not is_local(asset.href)]


def _report_drift(source: Source) -> None:
    asset, stated, known = next(
        band for band in zip(source.assets, source.stated, source.grids, strict=True) if band[0]
    )
    [image] = open_images([*filter(None, [asset])])
    if stated is not None and not isinstance(image, ReadError) and not same_grid(stated, image.grid):
        finding = f"its item and the header of {image.href} disagree on where it lies, and the header was used."
        if not source.drift_m and not same_grid(known, image.grid):
            finding += " Tiles that only the header reaches lack it: give the collection a profile with drift_m."
        note("misplaced_scenes", source.id, finding)
