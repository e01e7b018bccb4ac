"""`search`: the scenes of any source that cover an area and dates."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import shapely

from landloom.catalog import documents
from landloom.catalog.areas import all_turns, parse_bbox, read_area
from landloom.catalog.bands import Permissions
from landloom.catalog.items import Scene
from landloom.catalog.profiles import NO_PROFILE, PROVIDERS, Profile, load_profile, recognise, shipped, shipped_record
from landloom.catalog.scenes import Scenes
from landloom.catalog.times import parse_range
from landloom.errors import InputError, number, unknown
from landloom.read.locations import Location, absolute, is_local

_SIGNING = "providers/planetary-computer"


def search(
    source: Any,
    *,
    bbox: Any = None,
    area: Any = None,
    time: Any = None,
    cloud: float | None = None,
    collection: str | None = None,
    profile: Location | Mapping[str, Any] | None = None,
    requester_pays: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> Scenes:
    """Find scenes. Every kind of source is filtered alike, and no pixel is read.

    Args:
        source: `provider/collection`, a STAC API's URL, the path or URL of a catalog, ItemCollection or
            stac-geoparquet file, pystac objects, or items as dictionaries.
        bbox: West, south, east and north, in degrees.
        area: Polygons, as a vector file, GeoDataFrame or geometry. Cubes are clipped to them.
        time: A year, month or day, or two with a slash between. The last is included. Days are local solar days.
        cloud: The most cloud that a scene may have, in percent.
        collection: The collection's id, where the source has several.
        profile: A profile of your own, as a YAML file or a dictionary.
        requester_pays: Agree to be billed for reading from requester-pays buckets.
        storage_options: fsspec's options for the files, such as `{"anon": True}`.
    """
    if bbox is not None and area is not None:
        raise InputError("Both a box and an area were given. Give one of them.")
    cloud = None if cloud is None else number(cloud, "The cloud limit")
    if cloud is not None and not 0 <= cloud <= 100:
        raise InputError(f"A cloud cover of {cloud} is impossible. Give a percentage from 0 to 100.")
    outline = parse_bbox(bbox) if bbox is not None else None if area is None else read_area(area)
    asked = Scenes(
        (), outline, area is not None, parse_range(time), cloud, Permissions(storage_options or {}, requester_pays)
    )
    own = None if profile is None else load_profile(profile)
    if isinstance(source, Scenes):
        asked = _narrowed(source, asked)
    elif isinstance(source, str) and source.lower().startswith(
        ("planetary-computer/", shipped_record(_SIGNING)["api"])
    ):
        asked = replace(asked, permissions=replace(asked.permissions, signed=True))
    found = [_scene(one, own) for one in _items(source, asked, collection, own)]
    return replace(asked, scenes=_filter(found, asked, collection, source))


def provider_collection(source: str) -> tuple[str, str, Profile] | None:
    """The API, collection and profile behind `provider/collection`, or None for any other source."""
    provider, _, collection = source.partition("/")
    if provider.lower() not in PROVIDERS or not collection or os.path.exists(source):
        return None
    named = {name.lower(): profile for name, profile in shipped().items()}
    profile = named.get(source.lower()) or named.get(f"any/{collection.lower()}", NO_PROFILE)
    variable = f"LANDLOOM_{provider.upper().replace('-', '_')}_URL"  # for a mirror of the provider's API
    api = os.environ.get(variable) or shipped_record(f"providers/{provider.lower()}")["api"]
    return api, profile.collection or collection, profile


def _scene(found: Scene | dict[str, Any], own: Profile | None) -> Scene:
    """A scene that was picked from an earlier result keeps the profile that it had there."""
    if isinstance(found, Scene):
        return replace(found, profile=recognise(found.item, own)) if own else found
    return Scene.parse(found, recognise(found, own))


def _narrowed(old: Scenes, asked: Scenes) -> Scenes:
    """A search within a result keeps whatever it does not set anew."""
    place = asked if asked.area is not None else old
    time = asked.time.within(old.time)
    permissions = old.permissions if asked.permissions == Permissions() else asked.permissions
    return Scenes((), place.area, place.clip, time, old.cloud if asked.cloud is None else asked.cloud, permissions)


def _items(source: Any, asked: Scenes, collection: str | None, own: Profile | None) -> Iterable[Any]:
    if not isinstance(source, str | os.PathLike):
        return _given_items(source, asked, collection, own)
    if named := provider_collection(os.fspath(source)):
        api, collection, profile = named
        _check_usable(profile)
        if asked.area is None:
            raise InputError(f"{source} covers the whole world. Say where with --bbox or --area.")
        return _api_items(api, collection, asked, own or profile)
    url = absolute(source)
    options = asked.permissions.for_url(url)
    if is_local(url) and not os.path.exists(url) and str(source).count("/") == 1 and "." not in str(source):
        raise unknown("source", str(source), [name for name in shipped() if not name.startswith("any/")])
    if url.partition("?")[0].lower().endswith("parquet"):
        return documents.parquet_items(url, options)
    if os.path.isdir(url):
        names = [os.path.join(url, name) for name in ("catalog.json", "collection.json", "items.json")]
        url = next(filter(os.path.exists, names), names[0])
    document = documents.read_document(url, options)
    if isinstance(document, dict) and document.get("type") == "Collection":
        profile = recognise({"collection": document.get("id"), "properties": {}, "assets": {}}, own)
        _check_usable(profile)
        if (
            url.startswith("http")
            and documents.links(document, "items")
            and (root := documents.links(document, "root"))
        ):
            return _api_items(documents.resolve(root[0], url), document["id"], asked, profile)
    if url.startswith("http") and isinstance(document, dict) and documents.links(document, "search"):
        return _api_items(
            url, collection, asked, recognise({"collection": collection, "properties": {}, "assets": {}}, own)
        )
    return documents.items_in(document, url, options)


def _api_items(url: str, collection: str | None, asked: Scenes, profile: Profile) -> Iterable[dict[str, Any]]:
    from landloom.catalog.api import api_items

    span, headers = parse_range(None if profile.timeless else asked.time), asked.permissions.options.get("headers")
    cloud = asked.cloud if profile.mask else None  # a server would drop the items that state none
    return api_items(url, collection, asked.area, span, cloud, headers)


def _given_items(source: Any, asked: Scenes, collection: str | None, own: Profile | None) -> Iterable[Any]:
    """The items of pystac's and pystac-client's objects, of dictionaries, and of lists of those. Scenes stay so."""
    if hasattr(source, "conforms_to") and source.get_self_href():
        return _items(source.get_self_href(), asked, collection, own)
    if hasattr(source, "items_as_dicts"):
        source = source.items_as_dicts()
    elif hasattr(source, "get_items"):
        source = source.get_items(recursive=True)
    elif isinstance(source, Mapping):
        source = source.get("features", [source])
    elif hasattr(source, "assets") or isinstance(source, Scene):
        source = [source]
    if not isinstance(source, Iterable):
        raise InputError(f"A {type(source).__name__} holds no STAC items. Give a path, a URL or pystac objects.")
    # pystac would follow the item's link to its root, over the network, to transform its hrefs.
    records = (one.to_dict(transform_hrefs=False) if hasattr(one, "assets") else one for one in source)
    return (one if isinstance(one, Scene) else documents.checked(one, None) for one in records)


def _check_usable(profile: Profile) -> None:
    if profile.refuse:
        raise InputError(profile.refuse)
    if profile.dataset:
        raise InputError(f"{profile.name} is one Zarr store and has no scenes. Use ll.open({profile.name!r}).")


def _filter(found: list[Scene], asked: Scenes, collection: str | None, source: Any) -> list[Scene]:
    """The scenes that match, once each. If there are none, the error says which condition left none."""
    documents.check_count(len(found))
    label = source if isinstance(source, str | os.PathLike) else "the source"
    area = None if asked.area is None else all_turns(asked.area)
    if asked.area is not None and asked.area.bounds[2] - asked.area.bounds[0] < 180:
        middle = (asked.area.centroid.x + 180) % 360 - 180
        found = [scene.seen_from(middle) for scene in found]
    conditions = {
        "cover the area": lambda s: area is None or s.footprint is None or area.intersects(s.footprint),
        f"fall in {asked.time}": lambda s: s.during(asked.time),
        f"have at most {asked.cloud}% cloud": lambda s: asked.cloud is None or (s.cloud or 0) <= asked.cloud,
    }
    scenes = list({(s.collection, s.id, s.time): s for s in sorted(found, key=lambda s: s.rank)}.values())
    if not scenes:
        raise InputError(f"No scenes match in {label}. Check the collection, or widen the area, dates or cloud limit.")
    if collection is not None:
        held = sorted({scene.collection for scene in scenes})
        if not (scenes := [scene for scene in scenes if scene.collection.lower() == str(collection).lower()]):
            raise InputError(f"No scenes match in {label}. {unknown('collection', collection, held)}")
    for wording, holds in conditions.items():
        if not (kept := list(filter(holds, scenes))):
            raise InputError(f"No scenes match in {label}: none of {len(scenes):,} {wording}. {_extent(scenes)}")
        scenes = kept
    for profile in {scene.profile for scene in scenes}:
        _check_usable(profile)
    return sorted(scenes, key=lambda scene: (scene.time, scene.id))


def _extent(scenes: list[Scene]) -> str:
    dates = f"They run from {min(s.local for s in scenes):%Y-%m-%d} to {max(s.local for s in scenes):%Y-%m-%d}"
    box = ",".join(f"{edge:.3f}" for edge in shapely.total_bounds([scene.footprint for scene in scenes]))
    return f"{dates}, within {box}. Widen the search."
