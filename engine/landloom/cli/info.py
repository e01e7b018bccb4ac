"""`landloom info`."""

from typing import Annotated

from typer import Argument, echo

from landloom.cli.options import Json


def info(
    path: Annotated[str, Argument(metavar="PATH", help="A store, raster file, model, export or table.")],
    as_json: Json = False,
) -> None:
    """Say what something is, how it was made and how complete it is."""
    import json

    import landloom as ll

    found = ll.info(path)
    echo(json.dumps(found, indent=2) if as_json else found)
