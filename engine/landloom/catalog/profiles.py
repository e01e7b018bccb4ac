"""Profiles: what a collection's items really mean, kept as YAML records in `catalogs/`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml

from landloom.errors import InputError, unknown
from landloom.read.locations import Location, filesystem

_PACKAGE = Path(__file__).parents[1]
CATALOGS = _PACKAGE / "catalogs" if (_PACKAGE / "catalogs").is_dir() else _PACKAGE.parents[1] / "catalogs"  # a checkout
PROVIDERS = ("earth-search", "copernicus", "planetary-computer")  # in the order in which their profiles are tried


class _Strict:
    __pydantic_config__: ClassVar = {"extra": "forbid"}


@dataclass(frozen=True)
class Band(_Strict):
    """Where a band is, and what its numbers mean. What is left out is taken from the item."""

    assets: Sequence[str] = ()  # keys to look under; by default the band's name
    band: int = 1  # its place in a file of several
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None
    valid: tuple[float, float] | None = None  # the least and greatest stored value
    reflectance: bool = False
    units: str | None = None
    overviews: bool = True
    classes: dict[int, str] | None = None  # names by code
    bits: dict[int, str] | None = None  # names by bit

    def __post_init__(self) -> None:
        if self.band < 1:
            raise ValueError(f"band is {self.band}, and a file's first is 1")


@dataclass(frozen=True)
class Mask(_Strict):
    band: str
    hide: Sequence[int | str]  # classes or bits of that band, by number or name


@dataclass(frozen=True)
class Offset(_Strict):
    """An offset that reflectance has from one processing baseline on."""

    value: float
    from_baseline: float
    removed_if: str | None = None  # a property that is true where the provider has taken it out


@dataclass(frozen=True)
class Sign(_Strict):
    """One way to recognise an item: its collection, one of these properties and one of these assets (globs)."""

    collection: str | None = None
    properties: Sequence[str] = ()
    assets: Sequence[str] = ()

    def fits(self, item: Mapping[str, Any]) -> bool:
        if self.collection is not None and item.get("collection") != self.collection:
            return False
        return all(any(map(pattern.match, item[part])) for part, pattern in self._patterns.items())

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        globs = {"properties": self.properties, "assets": self.assets}
        return {part: re.compile("|".join(map(translate, names))) for part, names in globs.items() if names}


@dataclass(frozen=True)
class Host(_Strict):
    """How to reach the files under a URL prefix."""

    options: dict[str, Any] = field(default_factory=dict)  # for fsspec
    connections: int | None = None
    requester_pays: bool = False


@dataclass(frozen=True, eq=False)
class Profile(_Strict):
    name: str = "stac"
    title: str = ""
    api: str | None = None
    collection: str | None = None
    recognise: Sequence[Sign] = ()  # by default, the collection's id
    refuse: str | None = None  # why the collection cannot be used
    dataset: str | None = None  # the collection's own Zarr asset, for one that has no items
    bands: dict[str, Band] = field(default_factory=dict)
    mask: Mask | None = None
    offset: Offset | None = None
    trust_items: bool = False  # an item's own scale, offset and nodata outrank the profile's
    pass_minutes: float = 0.75  # scenes of one platform that follow closer than this are one pass
    platform_from_id: int = 0  # the number of letters at the start of an id that name the platform
    timeless: bool = False
    uncalibrated: bool = False  # its bands are stored counts, so only ratios of them mean anything
    drift_m: float = 0  # how far a file may lie from where its item says
    signed: bool = False  # with Planetary Computer's tokens
    hosts: dict[str, Host] = field(default_factory=dict)

    def fits(self, item: Mapping[str, Any]) -> bool:
        if self.recognise:
            return any(sign.fits(item) for sign in self.recognise)
        return self.collection is None or item.get("collection") == self.collection

    @cached_property
    def spellings(self) -> dict[str, tuple[str, Band]]:
        """Each band under its name and its asset keys, in lower case."""
        by_key = {key.lower(): (name, band) for name, band in reversed(self.bands.items()) for key in band.assets}
        return by_key | {name.lower(): (name, band) for name, band in self.bands.items()}


NO_PROFILE = Profile(trust_items=True)


@cache
def shipped_record(name: str) -> dict[str, Any]:
    return yaml.load((CATALOGS / f"{name}.yaml").read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def shipped() -> dict[str, Profile]:
    """The profiles that come with landloom, by `provider/collection`."""
    names = [f"{folder}/{path.stem}" for folder in (*PROVIDERS, "any") for path in sorted(CATALOGS.glob(f"{folder}/*"))]
    return {name: _build({**expand(shipped_record(name)), "name": name}) for name in names}


def recognise(item: Mapping[str, Any], own: Profile | None = None) -> Profile:
    """An item's profile, from its collection, properties and asset keys. Hosts play no part, so mirrors work."""
    return next((p for p in [own, *shipped().values()] if p is not None and p.fits(item)), NO_PROFILE)


def load_profile(source: Location | Mapping[str, Any]) -> Profile:
    """A user's profile, from a YAML file, a dictionary or the name of one that is shipped."""
    from pydantic import TypeAdapter, ValidationError

    label = "The profile" if isinstance(source, Mapping) else f"The profile {source}"
    try:
        if isinstance(source, str) and source in shipped():
            source = {"extends": [source], "name": source}
        elif not isinstance(source, Mapping):
            fs, path = filesystem(str(source))
            source = yaml.safe_load(fs.cat_file(path))
        if not isinstance(source, Mapping):
            raise InputError(f"{label} is not a YAML mapping. See docs/archives.md for its fields.")
        inherited = {**expand(source), "collection": source.get("collection"), "recognise": source.get("recognise", ())}
        if source.keys() & {"bands", "offset"}:  # numbers that the user wrote outrank the items'
            inherited["trust_items"] = source.get("trust_items", False)
        return TypeAdapter(Profile).validate_python({"name": "own", **inherited})
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{label} cannot be read: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{label} is wrong at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def expand(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record with the fields of those that it extends. Its own replace theirs, and band by band."""
    parents = record.get("extends", [])
    merged: dict[str, Any] = {}
    for parent in map(str, parents if isinstance(parents, list | tuple) else [parents]):
        if parent not in (known := {f"{path.parent.name}/{path.stem}" for path in _shipped_files()}):
            raise unknown("profile to extend", parent, sorted(known))
        merged |= expand(shipped_record(parent))
    own = {key: value for key, value in record.items() if key != "extends"}
    if isinstance(own.get("bands"), Mapping):
        own["bands"] = {**merged.get("bands", {}), **own["bands"]}
    return merged | own


@cache
def _shipped_files() -> list[Path]:
    return list(CATALOGS.glob("*/*.yaml"))


def _build(record: dict[str, Any]) -> Profile:
    """A shipped profile. The tests validate these, which saves every command the time to do so."""
    bands = {
        name: {**band, "valid": band.get("valid") and tuple(band["valid"])}
        for name, band in record.get("bands", {}).items()
    }
    nested: dict[str, Any] = {
        "bands": {name: Band(**band) for name, band in bands.items()},
        "hosts": {prefix: Host(**host) for prefix, host in record.get("hosts", {}).items()},
        "recognise": [Sign(**sign) for sign in record.get("recognise", ())],
        "mask": record.get("mask") and Mask(**record["mask"]),
        "offset": record.get("offset") and Offset(**record["offset"]),
    }
    return Profile(**record | nested)
