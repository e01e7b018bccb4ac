"""The command line: a thin layer over the verbs. Commands import their work when they run, so help is instant."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from landloom.errors import LandloomError, redact

COMMANDS = (
    "demo", "search", "composite", "catalogs", "sample", "train", "evaluate", "predict", "export", "info", "study",
)  # fmt: skip


def build(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="From satellite and climate archives to maps.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for name in commands:
        app.command(name)(getattr(import_module(f"landloom.cli.{name}"), name))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends with one message and status 2, and a failed job with status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        build([name for name in arguments[:1] if name in COMMANDS] or COMMANDS)(arguments, prog_name="landloom")
    except (LandloomError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "status", 1))


def program() -> None:
    """`main` as a whole process, with the interpreter set up for one short job."""
    gc.set_threshold(500_000)  # importing libraries makes many objects and almost no garbage
    status: list[int] = []
    atexit.register(_leave, status)  # the first to be registered, so it runs after every library's own
    try:
        main()
    except SystemExit as stop:
        status += [stop.code or 0] if isinstance(stop.code, int | None) else []
        raise


def _leave(status: list[int]) -> None:
    """End without taking every module apart, which takes a quarter of a second once jax is loaded."""
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])
