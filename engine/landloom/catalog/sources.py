"""Scenes reduced to what a task needs to read them, and where they lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from landloom.assets import Asset, Screen
from landloom.catalog.bands import QUALITY, Finder, Found
from landloom.catalog.grids import unit_m
from landloom.catalog.indices import entries
from landloom.catalog.items import Scene
from landloom.catalog.offsets import Doubt
from landloom.catalog.profiles import shipped
from landloom.errors import InputError, ReadError, redact, unknown
from landloom.grid import Window, same_grid
from landloom.plan import digest
from landloom.read.headers import open_images
from landloom.read.locations import is_local
from landloom.read.positions import footprint

MaskChoice = bool | Sequence[int | str]


@dataclass(frozen=True, eq=False)
class Source:
    """One scene's share of a job."""

    id: str
    assets: tuple[Asset | None, ...]  # one for each band of the job; None where the scene lacks it
    stated: tuple[GeoBox | None, ...]  # their grids, as the item has them
    grids: tuple[GeoBox | None, ...]  # and as far as they are known
    quality: Asset | None
    screen: Screen
    doubt: Doubt | None
    doubtful: tuple[bool, ...]  # the bands that the doubt is about
    drift_m: float
    fault: str | None = None  # why it cannot be used

    def settled(self) -> Sequence[Asset | None]:
        """The assets, once the pixels have decided any doubtful offset."""
        offset = self.doubt and self.doubt.settle()
        pairs = zip(self.assets, self.doubtful, strict=True)
        return [replace(asset, offset=offset) if asset and doubtful and offset else asset for asset, doubtful in pairs]

    def reach(self, grid: GeoBox) -> tuple[int, int, int, int]:
        """The top, left, bottom and right of the pixels of a grid that the scene may cover."""
        if any(asset and not known for asset, known in zip(self.assets, self.grids, strict=True)):
            return 0, 0, grid.height, grid.width  # its header is unreadable, which each task is to record
        return _reach(self.grids, self.drift_m, grid)

    def identity(self) -> str:
        """A digest of all that the scene's pixels depend on, whatever token its hrefs carry."""
        files = [
            a and (redact(a.href), a.band, a.scale, a.offset, a.nodata, a.valid) for a in (*self.assets, self.quality)
        ]
        return digest(self.id, files, self.screen.classes, self.screen.bits, self.doubtful)


def parse_mask(mask: Any) -> MaskChoice:
    """Whether to mask as the profile does, or else the classes to hide."""
    if mask is None or isinstance(mask, bool | np.bool_):
        return bool(mask)
    hide = sorted({_spelling(one) for one in entries(mask)})
    if not hide and isinstance(mask, str):
        raise InputError("The mask names no class. Name some, as in shadow,cirrus, or keep clouds with none.")
    return False if hide == ["none"] else hide


def make_source(scene: Scene, bands: Sequence[str], mask: MaskChoice, finder: Finder) -> Source:
    found = [finder.find(scene, band) for band in bands]
    quality, screen = _quality(scene, mask, finder) if any(found) else (None, Screen())
    fault = None
    if any(found) and quality is None and mask is not False and (scene.profile.mask or mask is not True):
        band = scene.profile.mask.band if scene.profile.mask else "quality"
        fault = f"The scene {scene.id} has no {band} band to mask clouds with."
    offset = next((one.doubtful for one in found if one and one.doubtful), None)
    return Source(
        id=scene.id,
        assets=tuple(one and one.asset for one in found),
        stated=tuple(one and one.grid for one in found),
        grids=tuple(one and one.grid for one in found),
        quality=quality and quality.asset,
        screen=screen,
        doubt=None if offset is None else _doubt(scene, offset, found, finder),
        doubtful=tuple(bool(one and one.doubtful) for one in found),
        drift_m=scene.profile.drift_m,
        fault=fault,
    )


def make_screen(rule: Any, hide: Sequence[int | str]) -> Screen:
    """The screen that hides these classes or bits of a band, given by number or name."""
    names = rule.bits if rule.bits is not None else rule.classes or {}
    numbers = {_spelling(name): number for number, name in names.items()} | {
        str(number): number for number in [0, *names]
    }
    chosen = set()
    for one in hide:
        text = _spelling(one)
        unnamed = not names and text.isdecimal() and (rule.bits is None or int(text) < 32)
        if text not in numbers and not unnamed:
            raise unknown("mask class", one, [*names.values(), *names])
        chosen.add(numbers[text] if text in numbers else int(text))
    return Screen(bits=sum(1 << bit for bit in chosen)) if rule.bits is not None else Screen(tuple(sorted(chosen)))


def _spelling(name: object) -> str:
    return "_".join(str(name).lower().replace("-", " ").split())


def consult_headers(sources: Sequence[Source], *, trusting: bool, bounded: bool, strict: bool = True) -> list[Source]:
    """Sources whose grids are their files', where the items state none or may be wrong.

    One file of each local scene is looked at. Remote ones are only if their profile says that they drift, and if an
    area bounds the cube, only one of them, for its lattice. With `trusting`, every stated grid is taken as it is.
    """
    unstated = [s for s in sources if any(asset and not grid for asset, grid in zip(s.assets, s.grids, strict=True))]
    firsts = {
        s: first
        for s in sources
        if (first := next(((a, g) for a, g in zip(s.assets, s.grids, strict=True) if a and g), None))
    }
    local = [source for source, (asset, _) in firsts.items() if is_local(asset.href)]
    drifting = sorted((s for s in firsts if s.drift_m), key=lambda source: source.id)[: 1 if bounded else None]
    doubted = [] if trusting else [*local, *drifting]
    images = zip(doubted, open_images([firsts[source][0] for source in doubted]), strict=True)
    moved = [s for s, image in images if not isinstance(image, ReadError) and not same_grid(firsts[s][1], image.grid)]
    replaced = _from_headers(moved, strict=False) | _from_headers(unstated, strict=strict)
    return [replaced.get(source, source) for source in sources]


def _from_headers(sources: Sequence[Source], *, strict: bool) -> dict[Source, Source]:
    """With `strict`, a file that cannot be read is an error. Otherwise that is left for the task that needs it."""
    images = iter(open_images([asset for source in sources for asset in source.assets if asset]))

    def seen(stated: GeoBox | None) -> GeoBox | None:
        if isinstance(image := next(images), ReadError):
            if strict and stated is None:
                raise image
            return stated
        return stated if stated is not None and same_grid(stated, image.grid) else image.grid

    def corrected(source: Source) -> Source:
        grids = tuple(seen(grid) if asset else None for asset, grid in zip(source.assets, source.grids, strict=True))
        return replace(source, grids=grids)

    return {source: corrected(source) for source in sources}


def _quality(scene: Scene, mask: MaskChoice, finder: Finder) -> tuple[Found | None, Screen]:
    usual = [shipped()[profile].mask for profile in QUALITY.values()]
    rules = [] if mask is False else [scene.profile.mask] if scene.profile.mask else usual
    for rule in filter(None, rules):
        if found := finder.find(scene, rule.band.lower()):
            found = found._replace(asset=replace(found.asset, classes=True))
            return found, make_screen(found.rule, rule.hide if isinstance(mask, bool) else mask)
    return None, Screen()


def _doubt(scene: Scene, offset: float, asked: Sequence[Found | None], finder: Finder) -> Doubt:
    darkest = [one for name in ("blue", "red", "nir") if (one := finder.find(scene, name))] or filter(None, asked)
    classes = finder.find(scene, "scl")
    bands = tuple(replace(one.asset, scale=1.0, offset=0.0) for one in darkest)
    return Doubt(scene.id, offset, bands, classes and classes.asset)


@lru_cache(maxsize=4096)
def _reach(grids: tuple[GeoBox | None, ...], drift_m: float, grid: GeoBox) -> tuple[int, int, int, int]:
    margin = math.ceil(drift_m / unit_m(grid.crs) / abs(grid.affine.e))
    extents = {(str(source.crs), *source.boundingbox): source for source in grids if source}
    windows = [w for source in extents.values() if (w := footprint(grid, source, Window.whole(source), margin, 9))]
    if not windows:
        return 0, 0, 0, 0
    tops, lefts, bottoms, rights = zip(
        *((w.row, w.col, w.row + w.height, w.col + w.width) for w in windows), strict=True
    )
    return min(tops), min(lefts), max(bottoms), max(rights)
