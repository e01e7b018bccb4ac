from textwrap import fill

from typer import echo


def catalogs() -> None:
    """List the archives and indices that landloom knows."""
    from landloom.catalog.profiles import shipped, shipped_record

    for name, profile in shipped().items():
        if not name.startswith("any/"):
            echo(f"{name}: {profile.title}")
            if profile.bands:
                echo(fill(", ".join(profile.bands), 100, initial_indent="    ", subsequent_indent="    "))
    echo("\nAny other collection is read from its own STAC metadata, or with --profile.\n")
    for name, record in shipped_record("indices").items():
        echo(f"{name:<8}{record['formula']}")
