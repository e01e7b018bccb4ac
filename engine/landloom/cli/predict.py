"""`landloom predict`."""

from typing import Annotated

from typer import Argument, Option

from landloom.cli.options import Cluster, DryRun, Overwrite, Workers, run_job
from landloom.lists import split_list


def predict(
    model: Annotated[str, Argument(metavar="MODEL_DIR", help="A folder that `landloom train` wrote.")],
    rasters: Annotated[list[str], Argument(metavar="RASTER...", help="Zarr, NetCDF or GeoTIFF.")],
    out: Annotated[str, Argument(metavar="OUT.zarr", help="The store to write.")],
    extra: Annotated[str | None, Option(metavar="A,B", help="Optional layers, such as probability.")] = None,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Add the ends of a prediction interval, such as 0.9.")
    ] = None,
    applicability: Annotated[
        bool, Option("--applicability", help="Add a mask of the pixels that are like the training rows.")
    ] = False,
    like: Annotated[str | None, Option(metavar="RASTER", help="Map on this raster's grid.")] = None,
    fill: Annotated[str | None, Option(metavar="METHOD", help="Fill gaps in time. Default: as in training.")] = None,
    cluster: Cluster = None,
    workers: Workers = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Map rasters with a saved model."""
    from landloom.models.prediction import plan_prediction

    settings = {name: value for name, value in (("like", like), ("fill", fill)) if value is not None}
    layers = split_list(extra or "")
    plan = plan_prediction(model, *rasters, extra=layers, interval=interval, applicability=applicability, **settings)
    run_job(plan, out, cluster, workers, dry_run, overwrite)
