"""Collections that are one Zarr store, such as TerraClimate, and have no items."""

import os
from typing import Any

from landloom.catalog import documents
from landloom.catalog.profiles import recognise
from landloom.catalog.searching import provider_collection
from landloom.errors import InputError
from landloom.read.locations import Location, absolute
from landloom.read.signing import Signer, token_service


def collection_store(source: Location) -> tuple[str, dict[str, Any]] | None:
    """The URL and fsspec options of the store of `provider/collection` or of a collection's JSON. None for a raster."""
    if named := provider_collection(os.fspath(source)):
        url = f"{named[0].rstrip('/')}/collections/{named[1]}"
    elif not (url := absolute(source)).endswith(".json") or url.endswith("zarr.json"):
        return None
    collection = documents.read_document(url, None)
    described = collection if isinstance(collection, dict) and collection.get("type") == "Collection" else {}
    assets = described.get("assets", {})
    profile = recognise({"collection": described.get("id"), "properties": {}, "assets": {}})
    stores = [key for key, entry in assets.items() if "zarr" in entry.get("type", "")]
    if not stores:
        raise InputError(f"{source} has no Zarr store of its own. Find its scenes with search, then composite them.")
    href = documents.resolve(assets[profile.dataset if profile.dataset in stores else stores[0]]["href"], url)
    service = token_service(href) if profile.signed or "msft:container" in described else None
    return (href.partition("?")[0], {"client_kwargs": {"middlewares": (Signer(service),)}}) if service else (href, {})
