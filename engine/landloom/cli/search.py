from typing import Annotated

from typer import Argument, echo

from landloom.cli import searching
from landloom.errors import redact


def search(
    source: searching.Source,
    items: Annotated[str | None, Argument(metavar="[ITEMS.json]", help="Where to save the items found.")] = None,
    collection: searching.Collection = None,
    bbox: searching.Bbox = None,
    area: searching.Area = None,
    time: searching.Time = None,
    cloud: searching.Cloud = None,
    profile: searching.Profile = None,
    anonymous: searching.Anonymous = False,
) -> None:
    """Find the scenes that cover an area and dates."""
    scenes = searching.find_scenes(
        source, anonymous, collection=collection, bbox=bbox, area=area, time=time, cloud=cloud, profile=profile
    )
    echo(repr(scenes))
    if items:
        scenes.save(items)
        echo(f"Saved to {redact(items)}.")
