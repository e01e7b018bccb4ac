"""`landloom export`."""

from typing import Annotated

from typer import Argument, Option, echo

from landloom.cli.options import Cluster, DryRun, Workers
from landloom.lists import split_list


def export(
    store: Annotated[str, Argument(metavar="STORE", help="Zarr, NetCDF or GeoTIFF.")],
    out: Annotated[str, Argument(metavar="OUT", help="A folder or URL. One layer may go to NAME.tif or NAME.png.")],
    format: Annotated[
        str | None, Option(metavar="cog|geozarr|png", help="Default: cog, unless OUT ends in .zarr or .png.")
    ] = None,
    variables: Annotated[
        str, Option(metavar="A,B", help="The layers to export. Default: all.", show_default=False)
    ] = "",
    bbox: Annotated[str | None, Option(metavar="W,S,E,N", help="Keep only this box, in degrees.")] = None,
    time: Annotated[
        str | None, Option(metavar="FIRST/LAST", help="Keep only these dates, as in 2023-05/2023-07.")
    ] = None,
    cluster: Cluster = None,
    workers: Workers = None,
    dry_run: DryRun = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the export of another raster.")] = False,
) -> None:
    """Write a store as GeoTIFFs with a STAC catalog, as GeoZarr, or as pictures."""
    import landloom as ll
    from landloom.catalog.areas import parse_bbox
    from landloom.publish.exporting import choose_format, plan_export

    kind = choose_format(format, out.rstrip("/"))
    box = None if bbox is None else parse_bbox(bbox).bounds
    plan = plan_export(store, split_list(variables), box, time)
    if dry_run:
        echo(ll.dry_run(plan))
        return
    with ll.cluster(cluster or "threads", workers=workers):
        ll.export(plan, out, kind, overwrite=overwrite)
