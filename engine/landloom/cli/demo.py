"""`landloom demo`."""

from typing import Annotated

from typer import Argument


def demo(folder: Annotated[str, Argument(metavar="DIR", help="The folder to fill.")] = "landloom-demo") -> None:
    """Take a small synthetic archive to a map and a report, with no network."""
    from landloom.studies.demo import story

    story.demo(folder)
