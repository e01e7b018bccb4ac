"""Finding a band in an item, with its true scale, offset and fill, from the profile and from STAC 1.0 or 1.1."""

import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from odc.geo.geobox import GeoBox

from landloom.assets import Access, Asset
from landloom.catalog.items import Scene
from landloom.catalog.profiles import Band, Host, Profile, shipped
from landloom.errors import InputError, number
from landloom.read.files import shared_grid
from landloom.read.locations import is_web
from landloom.read.signing import token_service

REFLECTANCE = {
    "coastal", "blue", "green", "yellow", "red", "pan", "rededge", "rededge1", "rededge2", "rededge3",
    "nir", "nir08", "nir09", "cirrus", "swir16", "swir22",
}  # fmt: skip
FALLBACKS = {"nir": "nir08"}  # Landsat has only the narrow band
QUALITY = {"scl": "any/sentinel-2-l2a", "qa_pixel": "planetary-computer/landsat-c2-l2"}  # the same in any collection

_RENDERED = ("visual", "tci", "preview", "rendered", "thumbnail")
_WEB = {"headers", "cookies", "auth", "proxy", "ssl"}
_PICTURES = {"thumbnail", "overview", "visual", "metadata"}


class Found(NamedTuple):
    """A band of one scene."""

    asset: Asset
    grid: GeoBox | None  # as the item states it
    rule: Band
    doubtful: float | None = None  # an offset that only the pixels can confirm


@dataclass(frozen=True)
class Permissions:
    """What the user gives for reaching files."""

    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    requester_pays: bool = False
    signed: bool = False  # the scenes came from Planetary Computer, whatever their profile

    def for_url(self, url: str) -> dict[str, Any]:
        """The options that suit a location. A web server takes none of an object store's."""
        web = is_web(url)
        return {key: value for key, value in self.options.items() if "://" in url and (key in _WEB or not web)}


class Finder:
    """Finds bands for one job."""

    def __init__(self, permissions: Permissions) -> None:
        self.permissions, self.visit = permissions, uuid.uuid4().hex
        self._access: dict[tuple[Profile, str, bool], Access] = {}

    def find(self, scene: Scene, name: str) -> Found | None:
        """The band under a name in lower case, or None if the scene lacks it."""
        if (place := _locate(scene, name)) is None:
            return None
        key, rule = place
        entry = scene.item["assets"][key]
        stated = _stated(entry, scene.properties, rule.band)
        ruled: dict[str, Any] = {"scale": rule.scale, "offset": rule.offset, "nodata": rule.nodata}
        doubtful = None
        profiled = any(rule is own for own in scene.profile.bands.values()) or not scene.profile.bands
        if rule.reflectance and profiled and rule.offset is None and scene.profile.offset:
            ruled["offset"], doubtful = _offset(scene)
        ruled = {key: value for key, value in ruled.items() if value is not None}
        numbers = ruled | stated if scene.profile.trust_items else stated | ruled
        if scene.profile.trust_items and "offset" in stated:
            doubtful = None
        if not numbers.get("scale", 1):
            raise InputError(f"The item {scene.id!r} gives {key!r} a scale of 0. Correct it in a profile of your own.")
        own_scale = scene.profile.trust_items and numbers.get("scale", 1) != (rule.scale or numbers.get("scale", 1))
        asset = Asset(
            entry["href"],
            rule.band,
            valid=None if own_scale else rule.valid,  # the range is in the profile's stored units
            classes=rule.classes is not None or rule.bits is not None,
            overviews=rule.overviews,
            access=self._reach(scene, entry),
            tagged=not numbers.keys() & {"scale", "offset"},
            **numbers,
        )
        return Found(asset, _grid(entry, scene), rule, doubtful)

    def _reach(self, scene: Scene, entry: Mapping[str, Any]) -> Access:
        href = entry["href"]
        flagged = entry.get("storage:requester_pays", scene.properties.get("storage:requester_pays"))
        key = scene.profile, "/".join(href.split("/", 3)[:3]), bool(flagged) and href.startswith(("s3://", "gs://"))
        if key not in self._access:
            host = next((host for prefix, host in scene.profile.hosts.items() if href.startswith(prefix)), Host())
            options = dict(host.options)
            if href.startswith(("s3://", "gs://")) and self.permissions.requester_pays:
                options["requester_pays"] = True
            elif (host.requester_pays or key[2]) and not self.permissions.options.get("requester_pays"):
                raise InputError(
                    f"{href} is in a requester-pays bucket, so your cloud account would be billed for reading it. "
                    "Agree with --requester-pays (requester_pays=True), or use a provider that serves it free."
                )
            options |= self.permissions.for_url(href)
            service = token_service(href) if scene.profile.signed or self.permissions.signed else None
            self._access[key] = Access(options, service, host.connections, self.visit)
        return self._access[key]


def band_names(scene: Scene) -> list[str]:
    """The names that a scene's bands go by."""
    ruled = [name for name in scene.profile.bands if _locate(scene, name.lower())]
    return ruled or [name for key, entry in _rasters(scene) for name in _inner_names(entry) or [key]]


def _inner_names(entry: Mapping[str, Any]) -> list[str]:
    """The names of the bands of an asset that has several."""
    described = _described(entry) if len(_described(entry)) > 1 else []
    return [str(name) for b in described if (name := b.get("name") or b.get("common_name") or b.get("eo:common_name"))]


def _locate(scene: Scene, name: str) -> tuple[str, Band] | None:
    """A band's asset key and rule: by the profile, by the item's own key, or by the names in its metadata."""
    assets = scene.item["assets"]
    if name in scene.profile.spellings:
        proper, rule = scene.profile.spellings[name]
        keys = [key for key in rule.assets or [proper] if key in assets]
        if keys:
            return next((key for key in keys if key.lower() == name), keys[0]), rule
        if rule.assets and name not in FALLBACKS:  # and not some other asset's band of that name, as in a picture
            return None
    rasters = list(_rasters(scene))
    if several := next(
        (names for key, entry in rasters if key.lower() == name and (names := _inner_names(entry))), None
    ):
        raise InputError(f"The asset {name!r} has several bands. Name the one you want: {', '.join(several)}.")
    places = [(key, 1) for key, _ in rasters if key.lower() == name] or [
        (key, place)
        for key, entry in sorted(rasters, key=lambda pair: (len(_described(pair[1])), pair[1].get("gsd") or 0, pair[0]))
        for place, band in enumerate(_described(entry), 1)
        if name in _labels(band) and name != "rededge"  # which several different bands are called
        if not (key.lower().startswith(_RENDERED) and len(rasters) > 1)
    ]
    if not places:
        return _locate(scene, FALLBACKS[name]) if name in FALLBACKS and name not in scene.profile.spellings else None
    return places[0][0], _own_rule(scene, *places[0])


def _own_rule(scene: Scene, key: str, place: int) -> Band:
    entry = scene.item["assets"][key]
    for rule in scene.profile.bands.values():
        if key in rule.assets and rule.band == place:
            return rule
    if (quality := key.lower()) in QUALITY:
        return shipped()[QUALITY[quality]].bands[quality]
    details = {**entry, **_nth(entry.get("raster:bands"), place), **_nth(_described(entry), place)}
    listed = details.get("classification:classes") or details.get("file:values")
    classes = listed and {
        code: str(one.get("name") or one.get("description") or one.get("summary") or code)
        for one in listed
        for code in one.get("values", [one.get("value")])
        if isinstance(code, int)
    }
    reflectance = bool({key.lower(), *_labels(details)} & REFLECTANCE)
    bits: dict[int, str] | None = {} if "classification:bitfields" in details else None
    return Band(band=place, reflectance=reflectance, units=details.get("unit"), classes=classes or None, bits=bits)


def _rasters(scene: Scene) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for key, entry in scene.item["assets"].items():
        roles, kind = set(entry.get("roles") or ()), entry.get("type") or "image/"
        if (
            ("data" in roles or not roles & _PICTURES)
            and not kind.startswith("text")
            and kind[-4:] not in ("json", "/xml")
        ):
            yield key, entry


def _described(entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    bands = entry.get("bands") or entry.get("eo:bands") or []
    return [band if isinstance(band, Mapping) else {} for band in bands]  # before STAC 1.0 they were indices


def _labels(band: Mapping[str, Any]) -> set[str]:
    return {str(band[key]).lower() for key in ("name", "common_name", "eo:common_name") if band.get(key)}


def _nth(bands: Any, place: int) -> Mapping[str, Any]:
    bands = [bands] if isinstance(bands, Mapping) else bands or []
    return bands[place - 1] if 1 <= place <= len(bands) and isinstance(bands[place - 1], Mapping) else {}


def _stated(entry: Mapping[str, Any], properties: Mapping[str, Any], band: int) -> dict[str, Any]:
    """The scale, offset and nodata that the item gives. A band's own outrank its asset's, and those the item's."""
    numbers: dict[str, Any] = {}
    for place in (properties, entry, _nth(entry.get("bands"), band)):
        numbers |= {key: place[field] for key, field in _STAC_11 if place.get(field) is not None}
    older = _nth(entry.get("raster:bands"), band)
    numbers |= {key: older[key] for key, _ in _STAC_11 if older.get(key) is not None}
    parsed = {key: number(value, f"An item's {key}") for key, value in numbers.items() if value != "None"}
    if abs(abs(parsed.get("nodata", 0)) / _FLOAT32_MAX - 1) < 1e-5:  # which is seldom written with all its digits
        parsed["nodata"] = math.copysign(_FLOAT32_MAX, parsed["nodata"])
    return {key: value for key, value in parsed.items() if value == value}  # NaN is missing anyway


_FLOAT32_MAX = 3.4028234663852886e38
_STAC_11 = (("scale", "raster:scale"), ("offset", "raster:offset"), ("nodata", "nodata"))


def _offset(scene: Scene) -> tuple[float, float | None]:
    """The offset of a scene's reflectance, and the other one that it may have if its metadata cannot tell."""
    rule, baseline = scene.profile.offset, scene.baseline
    if rule is None or (baseline is not None and baseline < rule.from_baseline):
        return 0.0, None
    if rule.removed_if and scene.properties.get(rule.removed_if) is True:
        return 0.0, None
    return (0.0, rule.value) if rule.removed_if or baseline is None else (rule.value, None)


def _grid(entry: Mapping[str, Any], scene: Scene) -> GeoBox | None:
    for place in (entry, scene.properties):
        code = place.get("proj:code") or (place.get("proj:epsg") and f"EPSG:{place['proj:epsg']}")
        if crs := (code != "EPSG:None" and code) or place.get("proj:wkt2"):  # old pystac spelled a null that way
            break
    shape, transform = (entry.get(key) or scene.properties.get(key) for key in ("proj:shape", "proj:transform"))
    try:
        grid = shared_grid(tuple(shape), tuple(transform[:6]), crs) if crs and shape and transform else None
    except (TypeError, ValueError, RuntimeError):  # the file's header will tell
        return None
    return grid if grid is not None and grid.affine.determinant else None
