"""`landloom sample`."""

from typing import Annotated

from typer import Argument, Option, echo

from landloom.cli.options import Cluster, Workers
from landloom.lists import split_list


def sample(
    paths: Annotated[list[str], Argument(metavar="RASTER... LABELS OUT.parquet", show_default=False)],
    crs: Annotated[str | None, Option(help="The CRS of the labels' x and y columns. Default: the rasters'.")] = None,
    like: Annotated[
        str | None, Option(metavar="RASTER", help="The grid to put rasters on, where theirs differ.")
    ] = None,
    resampling: Annotated[
        str | None,
        Option(metavar="HOW", help="With --like: one method, or LAYER=METHOD,... as in dem=mean,cover=mode."),
    ] = None,
    fill: Annotated[str | None, Option(metavar="HOW", help="Fill gaps in time: linear, nearest or previous.")] = None,
    time: Annotated[str, Option(metavar="AS", help="Lay time out as columns, rows or normals.")] = "columns",
    neighbourhood: Annotated[int | None, Option(metavar="PIXELS", help="Add means over squares of this size.")] = None,
    include: Annotated[str, Option(metavar="NAMES", help="Add any of count, easting, northing, lon, lat.")] = "",
    date: Annotated[
        str | None, Option(metavar="WHEN", help="The labels' date column, their year, or none to ignore their dates.")
    ] = None,
    n: Annotated[int | None, Option("--n", help="The most pixels to take, at random.")] = None,
    per_class: Annotated[int | None, Option(metavar="N", help="The most pixels to take of each class.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The column of classes, for --per-class.")] = None,
    unlabelled: Annotated[float | None, Option(metavar="VALUE", help="A label raster's value for no label.")] = None,
    random: Annotated[bool, Option("--random", help="Take random pixels, with no LABELS.")] = False,
    seed: Annotated[int, Option(help="The seed of random choices.")] = 0,
    cluster: Cluster = None,
    workers: Workers = None,
) -> None:
    """Make a table of the rasters' features at labelled points, polygons or pixels.

    RASTER is Zarr, NetCDF or GeoTIFF. LABELS is CSV, Excel, Parquet, a vector file or a raster.
    """
    import landloom as ll
    from landloom.errors import InputError, redact
    from landloom.read.locations import absolute
    from landloom.read.tables import PARQUET, is_table, table_format, write_table

    *rasters, out = paths
    labels = rasters.pop() if rasters and not random else None
    if not rasters:
        raise InputError(
            "Give at least one raster, then the labels, then the table to write. --random needs no labels."
        )
    table_format(out)
    # With OUT forgotten, the last name is the user's labels, which must not be replaced.
    if (labels and absolute(labels) == absolute(out)) or _holds_labels(out):
        raise InputError(
            f"Expected RASTER... LABELS OUT, and {out} cannot be OUT, as it holds other data. End with a new name, "
            "such as samples.parquet."
        )
    if misplaced := next(filter(is_table, rasters), None):
        way = "With --random, leave the labels out." if random else "Give one file of labels, just before OUT."
        raise InputError(f"{misplaced} is a table, where a raster is expected. {way}")
    when = date and (False if date.lower() == "none" else int(date) if date.isdecimal() else date)
    with ll.cluster(cluster or "threads", workers=workers):
        table = ll.sample(
            rasters, labels, crs=crs, n=n, per_class=per_class, by=by, seed=seed, date=when, unlabelled=unlabelled,
            like=like, resampling=_methods(resampling), fill=fill, time=time, neighbourhood=neighbourhood,
            include=split_list(include),
        )  # fmt: skip
    write_table(table, out)
    count = len(table.attrs["landloom"]["features"])
    echo(f"Wrote {len(table):,} rows of {count} feature{'s' * (count != 1)} to {redact(out)}.")
    if table.attrs["landloom"]["settings"] and table_format(out) not in PARQUET:
        echo("Only Parquet keeps settings such as --fill, so a model trained on this file will not repeat them.")


def _methods(text: str | None) -> str | dict[str, str | list[str]] | None:
    """`mean`, or `dem=min+max,cover=mode`."""
    if text is None or "=" not in text:
        return text
    pairs = (entry.partition("=") for entry in split_list(text))
    return {layer.strip(): how.split("+") if "+" in how else how for layer, _, how in pairs}


def _holds_labels(out: str) -> bool:
    """Whether anything is there but an earlier sample. A file that cannot be read may well be labels."""
    from landloom.errors import InputError
    from landloom.read.locations import filesystem
    from landloom.read.tables import PARQUET, read_table, table_format

    files, path = filesystem(out)
    if not files.exists(path) or (files.isfile(path) and not files.size(path)):
        return False
    try:
        table = read_table(out)
    except InputError:
        return True
    if table_format(out) in PARQUET:
        return "landloom" not in table.attrs
    return not {"label_id", "geometry"} <= set(table.columns)
