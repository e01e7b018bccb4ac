"""From satellite and climate archives to maps: STAC query → lazy cube → Zarr → model → map."""

import gc
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that importing landloom is instant and never starts jax.
_HOMES = {
    "InputError": "errors",
    "LandloomError": "errors",
    "ReadError": "errors",
    "Scenes": "catalog.scenes",
    "cluster": "clusters.opening",
    "composite": "cube.compositing",
    "dry_run": "store.estimate",
    "evaluate": "evaluation.scoring",
    "export": "publish.exporting",
    "features": "cube.featuring",
    "info": "report.describing",
    "open": "cube.opening",
    "predict": "models.prediction",
    "sample": "cube.sampling",
    "search": "catalog.searching",
    "stack": "cube.compositing",
    "write": "store.writing",
    "zonal": "cube.zones",
}
_MODULES = {
    "climate": "cube.climate",
    "evaluation": "evaluation",
    "models": "models",
    "plot": "report.plot",
    "studies": "studies",
}
__all__ = sorted([*_HOMES, *_MODULES])
_first_to_import = threading.Lock()


@contextmanager
def _importing() -> Iterator[None]:
    """For importing large libraries, which makes many objects and almost no garbage, and hardly lets go of the GIL."""
    if not _first_to_import.acquire(blocking=False):
        yield
        return
    collecting, interval = gc.isenabled(), sys.getswitchinterval()
    gc.disable()
    sys.setswitchinterval(1e-4)  # or threads that decode would wait 5 ms after each block
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        if not gc.get_freeze_count():  # make the new objects old, without the two passes that would take
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
        _first_to_import.release()


def _first_use(package: str, homes: Mapping[str, str], name: str) -> Any:
    """Give a package one of its names, from the module of landloom that `homes` says defines it, or is it."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    with _importing():
        module = import_module(f"landloom.{homes[name]}")
    found = module if package == __name__ and name in _MODULES else getattr(module, name)
    setattr(sys.modules[package], name, found)
    return found


def __getattr__(name: str) -> Any:
    return _first_use(__name__, _HOMES | _MODULES, name)


def __dir__() -> list[str]:
    return __all__
