"""The command line: a thin layer over the verbs. Commands import their work when they run, so help is instant."""

import gc
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from landloom.errors import LandloomError, redact

COMMANDS = "demo search composite catalogs sample train evaluate predict export info study".split()  # noqa: SIM905


def build() -> typer.Typer:
    app = typer.Typer(
        help="From satellite and climate archives to maps.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        if find_spec(f"landloom.cli.{name}"):
            app.command(name)(getattr(import_module(f"landloom.cli.{name}"), name))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends with one message and status 2, and a failed job with status 1."""
    gc.set_threshold(100_000)  # importing libraries makes many objects and almost no garbage
    try:
        build()(arguments, prog_name="landloom")
    except (LandloomError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "status", 1))
