from typing import Annotated

from typer import Argument, Option

from landloom.cli import options, searching


def composite(
    source: searching.Source,
    out: Annotated[str, Argument(metavar="OUT.zarr", help="The store to write or resume: a path or a URL.")],
    bands: Annotated[str, Option(metavar="LIST", help="Bands, indices and formulas: NDVI,red,NAME=(nir-red)/nir.")],
    collection: searching.Collection = None,
    bbox: searching.Bbox = None,
    area: searching.Area = None,
    time: searching.Time = None,
    cloud: searching.Cloud = None,
    period: Annotated[str, Option(help="day, 10d, month, season, year, all or month-of-year.")] = "month",
    method: Annotated[str, Option(help="median, p90, mean, min, max, std, first, last, mode or best:NDVI.")] = "median",
    crs: Annotated[str | None, Option(help="Such as EPSG:3035. Default: the scenes' own.")] = None,
    resolution: Annotated[
        float | None, Option(metavar="N", help="In the CRS's units. Default: the finest band's.")
    ] = None,
    resampling: Annotated[str, Option(help="nearest, bilinear, average, mode, min or max.")] = "nearest",
    mask: Annotated[
        str | None, Option(metavar="LIST", help="Classes to hide, or none. Default: cloud and shadow.")
    ] = None,
    cloud_buffer: Annotated[float, Option(metavar="METRES", help="Also hide this far around clouds.")] = 0,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Leave out unreadable scenes and list them in the store.")
    ] = False,
    profile: searching.Profile = None,
    anonymous: searching.Anonymous = False,
    requester_pays: searching.RequesterPays = False,
    cluster: options.Cluster = None,
    workers: options.Workers = None,
    dry_run: options.DryRun = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Make cloud-free composites, such as monthly medians, in a Zarr store."""
    from landloom.cube.compositing import plan_composite

    scenes = searching.find_scenes(
        source, anonymous, collection=collection, bbox=bbox, area=area, time=time, cloud=cloud, profile=profile,
        requester_pays=requester_pays,
    )  # fmt: skip
    plan = plan_composite(
        scenes, bands, period=period, method=method, crs=crs, resolution=resolution, resampling=resampling,
        mask=True if mask is None else mask, cloud_buffer=cloud_buffer,
        skip_unreadable=skip_unreadable, touch_files=not dry_run,
    )  # fmt: skip
    options.run_job(plan, out, cluster, workers, dry_run, overwrite)
