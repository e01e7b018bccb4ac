"""`landloom study`."""

from typing import Annotated

from typer import Argument, Option, echo

from landloom.cli.options import Cluster, DryRun, Workers
from landloom.cli.searching import Anonymous, Area, Bbox, Cloud, Collection, Profile, RequesterPays, Time
from landloom.errors import unknown

Name = Annotated[str, Argument(metavar="NAME", help="vegetation, climate, ndvi, salinity or water.")]
Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="[INPUT]...",
        help="Rasters, labels, tables, folders of them, or a STAC source. Without imagery, the public archives are "
        "searched for the area and dates.",
        show_default=False,
    ),
]
Out = Annotated[str, Option(metavar="DIR", help="The folder for map.zarr, model/, metrics.json and report.html.")]
Paper = Annotated[bool, Option("--paper", help="Use the paper's own models and split.")]
Demo = Annotated[bool, Option("--demo", help="Run on synthetic data, with no network.")]
Target = Annotated[str | None, Option(metavar="NAME", help="The column or layer to predict.")]
Crs = Annotated[str | None, Option("--crs", metavar="CRS", help="The CRS of a table's x and y columns.")]
Lead = Annotated[int | None, Option(metavar="MONTHS", help="ndvi: end the inputs this long before the target month.")]
Month = Annotated[str | None, Option("--month", metavar="MONTH", help="ndvi: the month to predict, as 3 or March.")]
Model = Annotated[
    str | None, Option("--model", metavar="DIR", help="climate: map with an earlier study's models, without training.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results of a study that had other settings.")]


def study(
    name: Name,
    out: Out,
    inputs: Inputs = None,
    paper: Paper = False,
    demo: Demo = False,
    target: Target = None,
    crs: Crs = None,
    lead: Lead = None,
    month: Month = None,
    model: Model = None,
    bbox: Bbox = None,
    area: Area = None,
    time: Time = None,
    cloud: Cloud = None,
    collection: Collection = None,
    profile: Profile = None,
    anonymous: Anonymous = False,
    requester_pays: RequesterPays = False,
    cluster: Cluster = None,
    workers: Workers = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Run a published study: a map, a model, scores and a report."""
    import landloom as ll

    if name.lower() not in ll.studies.NAMES:
        raise unknown("study", name, ll.studies.NAMES)
    options = {"target": target, "crs": crs, "lead": lead, "month": month, "model": model}
    given = {key: value for key, value in options.items() if value is not None}
    search = {"bbox": bbox, "area": area, "time": time, "cloud": cloud, "collection": collection, "profile": profile}
    access = {"anonymous": anonymous, "requester_pays": requester_pays}
    modes = {"paper": paper, "demo": demo, "dry_run": dry_run, "overwrite": overwrite}
    with ll.cluster("threads" if dry_run or not cluster else cluster, workers=None if dry_run else workers):
        echo(getattr(ll.studies, name.lower())(inputs or [], out=out, **given, **search, **access, **modes))
