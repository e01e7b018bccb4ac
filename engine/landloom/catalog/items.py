"""A STAC item as a scene: when it was taken, by what, and which of two copies is the better."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from typing import Any, Self

import shapely

from landloom.catalog.areas import footprint
from landloom.catalog.profiles import Profile
from landloom.catalog.times import EARLIEST, LATEST, TICK, TimeRange, parse_instant
from landloom.errors import InputError, number

_PROCESSED = ("s2:generation_time", "processing:datetime", "landsat:product_generated", "created")


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    item: dict[str, Any]
    profile: Profile
    time: datetime  # UTC; the start, for a product that covers a range
    local: datetime  # local solar time; the same as `time` for a product that has only dates
    end: datetime | None  # of that range
    footprint: shapely.Geometry | None

    @classmethod
    def parse(cls, item: dict[str, Any], profile: Profile) -> Self:
        try:
            properties, outline = item["properties"], footprint(item)
            start = parse_instant(properties.get("datetime") or properties["start_datetime"])
            first, last = (properties.get(key) for key in ("start_datetime", "end_datetime"))
            end = None
            if first and last and parse_instant(last) - parse_instant(first) > timedelta(hours=12):
                start, end = parse_instant(first), parse_instant(last) - TICK  # a year often ends on the next 1 January
        except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
            raise InputError(f"The item {item['id']!r} has no usable date or geometry: {error!r}.") from None
        if not EARLIEST <= start < LATEST:
            raise InputError(
                f"The item {item['id']!r} is dated {start.date()}, outside the years {EARLIEST.year} to {LATEST.year}. "
                "Correct its date."
            )
        longitude = 0.0  # a product with only dates is not moved
        if end is None and start.time() != time() and outline is not None and not outline.is_empty:
            longitude = ((outline.bounds[0] + outline.bounds[2]) / 2 + 180) % 360 - 180
        return cls(item, profile, start, start + timedelta(hours=longitude / 15), end, outline)

    def __repr__(self) -> str:
        return f"Scene({self.id!r}, {self.time:%Y-%m-%d})"

    @property
    def id(self) -> str:
        return str(self.item["id"])

    @property
    def collection(self) -> str:
        return str(self.item.get("collection"))

    @property
    def properties(self) -> Mapping[str, Any]:
        return self.item["properties"]

    @property
    def cloud(self) -> float | None:
        stated = self.properties.get("eo:cloud_cover")
        return None if stated is None else number(stated, f"The cloud cover of {self.id}")

    @property
    def lasting(self) -> bool:
        """Whether it stands for more than a month, as a yearly map does."""
        return self.end is not None and self.end - self.time >= timedelta(days=32)

    @property
    def platform(self) -> str:
        named = self.id[: self.profile.platform_from_id] or self.properties.get("platform") or ""
        return re.sub(r"[\W_]", "", str(named).lower())

    @property
    def baseline(self) -> float | None:
        """Sentinel-2's processing baseline, such as 5.11."""
        stated = self.properties.get("s2:processing_baseline") or self.properties.get("processing:version")
        if stated and re.fullmatch(r"\d+(\.\d+)?", str(stated)):
            return float(stated)
        named = re.search(r"_N(\d{4})_", f"{self.id} {self.properties.get('s2:product_uri')}")
        return int(named[1]) / 100 if named else None

    @property
    def rank(self) -> tuple[float, str, str]:
        """Where scenes of a pass overlap, the highest wins."""
        processed = next((str(self.properties[key]) for key in _PROCESSED if self.properties.get(key)), "")
        return self.baseline or 0.0, re.sub(r"\D", "", processed).ljust(20, "0"), self.id

    def seen_from(self, longitude: float) -> Self:
        """The scene dated on that side of the date line, so that a pass across it is one day."""
        turns = round(((self.local - self.time) / timedelta(hours=1) * 15 - longitude) / 360)
        return replace(self, local=self.local - timedelta(days=turns)) if turns and self.local != self.time else self

    def during(self, span: TimeRange) -> bool:
        start = self.time if span.clock else self.local
        return self.profile.timeless or span.meets(start, self.end or start)


@dataclass(frozen=True)
class Pass:
    """One satellite's datatake: its overlapping tiles, split halves and reprocessed twins, the best first."""

    time: datetime
    local: datetime
    scenes: tuple[Scene, ...]


def group_passes(scenes: Iterable[Scene]) -> list[Pass]:
    """The passes in order of time. They are told by time, since a datatake's id differs between providers."""
    runs: list[list[Scene]] = []
    for scene in sorted(scenes, key=lambda scene: (scene.platform, scene.time, scene.id)):
        last = runs[-1][-1] if runs else None
        gap = timedelta(minutes=scene.profile.pass_minutes)
        if last is not None and last.platform == scene.platform and scene.time - last.time < gap:
            runs[-1].append(scene)
        else:
            runs.append([scene])
    passes = [Pass(run[0].time, _middle(run[0]), tuple(sorted(run, key=lambda s: s.rank)[::-1])) for run in runs]
    return sorted(passes, key=lambda one: one.time)


def _middle(scene: Scene) -> datetime:
    """A product of a few days counts for the month that holds most of them, and a yearly one for its start."""
    return scene.local + (scene.end - scene.time) / 2 if scene.end and not scene.lasting else scene.local
