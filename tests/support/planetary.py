"""A loopback stand-in for Planetary Computer's API, with a TerraClimate store."""

import json
from contextlib import contextmanager

from support.web import serve


@contextmanager
def planetary_computer(root, items, terraclimate, monkeypatch):
    """Serve items whose files lie in `root`, and a cube as TerraClimate. Searches are filtered by collection alone."""
    terraclimate.to_zarr(root / "terraclimate.zarr", zarr_format=2, consolidated=True)

    def answer(request):
        url = request.server.url
        if request.route == "/collections/terraclimate":
            asset = {"href": f"{url}/terraclimate.zarr", "type": "application/vnd+zarr"}
            return request.reply(200, {"type": "Collection", "id": "terraclimate", "assets": {"zarr-https": asset}})
        if request.route == "/search":
            asked = request.body.get("collections") or request.query["collections"].split(",")
            found = {
                "type": "FeatureCollection",
                "features": [i for i in items if i["collection"] in asked],
                "links": [],
            }
            return request.reply(200, json.dumps(found).replace(str(root), url).encode())
        if request.route == "/":
            about = {"type": "Catalog", "id": "mock", "description": "", "stac_version": "1.0.0"}
            conforms = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
            links = [{"rel": "search", "href": f"{url}/search", "type": "application/geo+json", "method": "POST"}]
            return request.reply(200, about | {"conformsTo": conforms, "links": links})
        return False

    with serve(root, answer) as server:
        monkeypatch.setenv("LANDLOOM_PLANETARY_COMPUTER_URL", server.url)
        yield server
