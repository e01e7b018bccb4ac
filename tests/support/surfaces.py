"""A loopback STAC API, and made-up radar, for the studies of water, salinity and vegetation."""

import json
from contextlib import contextmanager

import numpy as np

from support.web import serve

CONFORMS = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]


@contextmanager
def provider(root, items, monkeypatch):
    """Serve items and their files under both providers' names. Yields the searches that were made."""
    searches = []

    def answer(request):
        url = request.server.url
        if request.route == "/api/search":
            searches.append(request.body)
            found = [item for item in items if item["collection"] in request.body["collections"]]
            text = json.dumps({"type": "FeatureCollection", "features": found, "links": []})
            return request.reply(200, text.replace(str(root), url).encode())
        links = [{"rel": "search", "type": "application/geo+json", "method": "POST", "href": f"{url}/api/search"}]
        landing = {"type": "Catalog", "id": "api", "description": "", "stac_version": "1.0.0", "links": links}
        return request.route.rstrip("/") == "/api" and request.reply(200, landing | {"conformsTo": CONFORMS})

    with serve(root, answer) as server:
        for name in ("EARTH_SEARCH", "PLANETARY_COMPUTER"):
            monkeypatch.setenv(f"LANDLOOM_{name}_URL", f"{server.url}/api")
        yield searches


def lake(shape=(64, 96), share=1 / 3):
    """Water in the western columns."""
    return np.broadcast_to(np.arange(shape[1]) < share * shape[1], shape)


def radar(water, seed=0):
    """Speckled VV and VH in dB."""
    levels = np.where(water, np.reshape([-20, -27.5], (2, 1, 1)), np.reshape([-9, -15.5], (2, 1, 1)))
    return (levels + 10 * np.log10(np.random.default_rng(seed).gamma(4.4, 1 / 4.4, levels.shape))).astype("f4")
