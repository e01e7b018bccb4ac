"""From satellite and climate archives to maps: STAC query → lazy cube → Zarr → model → map."""

import gc
from collections.abc import Iterator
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


@contextmanager
def _importing() -> Iterator[None]:
    """Pause the collector. Importing large libraries makes many objects and almost no garbage."""
    collecting = gc.isenabled()
    if collecting:  # otherwise another thread may turn it on just before this one turns it off for good
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def __getattr__(name: str) -> Any:
    with _importing():
        if name in _HOMES:
            return getattr(import_module(f"landloom.{_HOMES[name]}"), name)
        if name in _MODULES:
            return import_module(f"landloom.{_MODULES[name]}")
    raise AttributeError(f"module 'landloom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
