"""The plan of a cube of scenes: one task for each tile and period, which carries only its own scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from landloom import limits
from landloom.catalog.grids import unit_m
from landloom.catalog.sources import Source
from landloom.cube.merging import Observation
from landloom.cube.observations import Observer
from landloom.cube.reducing import Reducer, affordable_parts, preload_kernel
from landloom.cube.units import check_scaled
from landloom.grid import Window
from landloom.plan import Cost, Pixels, Plan, Task, digest
from landloom.spreading import spread

_COMPRESSION = 0.75  # what deflate leaves of 16-bit imagery


@dataclass(frozen=True)
class Step:
    """The scenes of one period, pass by pass, and the box of the grid's pixels that each may reach."""

    sources: Sequence[Source]
    passes: np.ndarray  # each one's number
    boxes: np.ndarray  # rows of tops, lefts, bottoms and rights

    @classmethod
    def of(cls, passes: Sequence[Sequence[Source]], grid: GeoBox) -> "Step":
        sources = [source for scenes in passes for source in scenes]
        numbers = np.repeat(np.arange(len(passes)), [len(scenes) for scenes in passes])
        boxes = np.array([source.reach(grid) for source in sources]).reshape(-1, 4)
        return cls(sources, numbers, boxes.T.copy())

    def over(self, window: Window) -> list[list[Source]]:
        top, left, bottom, right = self.boxes
        rows, cols = window.slices
        found: dict[int, list[Source]] = {}
        for index in np.flatnonzero(
            (top < rows.stop) & (bottom > rows.start) & (left < cols.stop) & (right > cols.start)
        ).tolist():
            found.setdefault(self.passes[index], []).append(self.sources[index])
        return list(found.values())


@dataclass(eq=False, kw_only=True)
class ScenePlan(Plan):
    periods: Sequence[Step]
    observer: Observer
    reducer: Reducer
    clip: shapely.Geometry | None  # in the grid's columns and rows
    unscaled: bool  # some item states no scale, which leaves it to the file's tags
    itemsize: int  # of the stored values that a task holds
    _identities: dict[Source | None, str] = field(default_factory=dict)

    def task(self, step: int, window: Window, names: Sequence[str]) -> Task:
        passes = self._passes(step, window)
        box = _box(window.padded(1))
        edge = None if self.clip is None or not passes or self.clip.contains(box) else self.clip.intersection(box)
        held = self._held_bytes(passes)
        return partial(composite_tile, self.observer, self.reducer, passes, window, edge, held, self.unscaled)

    def fingerprint(self, step: int, window: Window) -> str:
        return digest(
            self._identity(None), [[self._identity(s) for s in scenes] for scenes in self._passes(step, window)]
        )

    def cost(self, step: int, window: Window) -> Cost:
        passes = self._passes(step, window)
        sources = [source for scenes in passes for source in scenes]
        pixels = sum(min(4, self._density(grid)) for source in sources for grid in source.grids if grid) * window.size
        held = min(self._held_bytes(passes) * window.size, limits.task_memory()) if passes else 0
        return Cost(int(pixels * self.itemsize * _COMPRESSION), held + 2 * self.pixel_bytes * window.size)

    def _passes(self, step: int, window: Window) -> list[list[Source]]:
        outside = self.clip is not None and not self.clip.intersects(_box(window))
        return [] if outside else self.periods[step].over(window)

    def _held_bytes(self, passes: list[list[Source]]) -> int:
        return self.reducer.held_bytes(sum(map(len, passes)), self.itemsize)

    def _identity(self, source: Source | None) -> str:
        """A source's digest or, for None, the job's. Each is worked out once."""
        if source not in self._identities:
            self._identities[source] = source.identity() if source else digest(self.settings, self.grid.affine[:6])
        return self._identities[source]

    def _density(self, source: GeoBox) -> float:
        """Source pixels for each of the grid's."""
        areas = [abs(grid.affine.determinant) * unit_m(grid.crs) ** 2 for grid in (self.grid, source)]
        return areas[0] / areas[1]


def composite_tile(
    observer: Observer,
    reducer: Reducer,
    passes: list[list[Source]],
    window: Window,
    clip: shapely.Geometry | None,
    held_bytes: int,
    unscaled: bool,
) -> Pixels:
    def observe(part: Window) -> list[Observation]:
        inside = _inside(clip, part)
        groups = spread(lambda some: observer.observe(passes[some], part, inside), len(passes))
        observations = [observation for group in groups for observation in group]
        if unscaled:
            check_scaled(reducer.recipe, reducer.names, observations)
        return observations

    preload_kernel()
    return reducer.reduce(observe, window, affordable_parts(window, held_bytes))


def _box(window: Window) -> shapely.Geometry:
    return shapely.box(window.col, window.row, window.col + window.width, window.row + window.height)


def _inside(clip: shapely.Geometry | None, window: Window) -> np.ndarray:
    """The pixels whose centres lie in a shape."""
    if clip is None:
        return np.ones(window.shape, bool)
    from rasterio.features import rasterize

    polygons = [part for part in shapely.get_parts(clip) if part.area]
    return rasterize(polygons, window.shape, transform=Affine.translation(window.col, window.row), dtype="uint8") > 0
