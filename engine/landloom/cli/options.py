"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

if TYPE_CHECKING:
    from landloom.plan import Plan

Cluster = Annotated[
    str | None,
    Option(metavar="WHERE", help="local, gateway, kubernetes or a scheduler's tcp:// address. Default: threads here."),
]
Workers = Annotated[str | None, Option(metavar="N", help="Workers to use, or MIN:MAX for a cluster that adapts.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what the job would read, write and hold, and stop.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a Zarr store that was made with other settings.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def run_job(plan: "Plan", out: str, cluster: str | None, workers: str | None, dry_run: bool, overwrite: bool) -> None:
    """Write a plan where and how the shared options say."""
    import landloom as ll

    if dry_run:
        echo(ll.dry_run(plan))
        return
    with ll.cluster(cluster or "threads", workers=workers):
        ll.write(plan, out, overwrite=overwrite)
