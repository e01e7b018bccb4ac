"""The demo's folder. A list of what the demo wrote lets it run again without touching anything else."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from landloom.errors import InputError
from landloom.publish.destination import check_folder

LIST = ".landloom-demo.json"
NAMES = (
    "archive", "plots.gpkg", "elevation.tif", "districts.geojson",
    "cube.zarr", "samples.parquet", "model", "map.zarr", "map.png", "report.html",
)  # fmt: skip
UNFINISHED = "unfinished"  # in place of a digest, for as long as the demo runs


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Clear what an earlier demo wrote, or refuse if any of its names now holds something else."""
    check_folder(str(folder.absolute() / "archive"))
    earlier = _listed(folder)
    present = [folder / name for name in NAMES if (folder / name).exists() or (folder / name).is_symlink()]
    for path in present:
        if path.is_symlink() or earlier.get(path.name) not in (UNFINISHED, _digest(path)):
            reason = "has changed since the demo wrote it" if path.name in earlier else "was not written by the demo"
            raise InputError(f"{path} {reason}, and would be replaced. Move it, or give another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / LIST).write_text(json.dumps(dict.fromkeys(NAMES, UNFINISHED)))
    try:
        for path in present:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        yield
    finally:
        written = {name: _digest(folder / name) for name in NAMES if (folder / name).exists()}
        (folder / LIST).write_text(json.dumps(written))


def _listed(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / LIST).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _digest(path: Path) -> str:
    """Of a file, or of all the files in a folder."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and file.name != ".DS_Store":
            digest.update(file.relative_to(path).as_posix().encode())
            digest.update(file.read_bytes())
    return digest.hexdigest()
