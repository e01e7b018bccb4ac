"""The options that say which scenes a command wants."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from landloom.catalog.scenes import Scenes

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="provider/collection (see `landloom catalogs`), a STAC API's URL, or a catalog, ItemCollection or "
        "stac-geoparquet file.",
    ),
]
Collection = Annotated[str | None, Option(metavar="ID", help="The collection, where the source has several.")]
Bbox = Annotated[str | None, Option(metavar="W,S,E,N", help="A box, in degrees.")]
Area = Annotated[str | None, Option(metavar="FILE", help="A vector file of polygons. Cubes are clipped to them.")]
Time = Annotated[str | None, Option(metavar="WHEN", help="2023, 2023-05 or 2023-05/2023-07. The end is included.")]
Cloud = Annotated[float | None, Option(metavar="PERCENT", help="The most cloud that a scene may have.")]
Profile = Annotated[str | None, Option(metavar="YAML", help="A profile of your own for the collection.")]
Anonymous = Annotated[bool, Option("--anonymous", help="Read a public bucket without keys.")]
RequesterPays = Annotated[bool, Option("--requester-pays", help="Agree to be billed for requester-pays buckets.")]


def find_scenes(source: str, anonymous: bool, **options: Any) -> "Scenes":
    from landloom.catalog.searching import search

    return search(source, storage_options={"anon": True} if anonymous else None, **options)
