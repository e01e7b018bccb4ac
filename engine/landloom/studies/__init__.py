"""Five published studies. Each makes a map, a model, scores and a report from files, or from an area and dates.

All are called as `ll.studies.water(inputs, out=FOLDER, paper=False, **options)` and return a `Result`. `Study` explains
the options that they share.
"""

import sys
from types import ModuleType
from typing import Any

from landloom import _first_use

NAMES = ("vegetation", "climate", "ndvi", "salinity", "water")
__all__ = sorted(NAMES)


class _Package(ModuleType):
    """A study is a function, and its code is in a package of the same name, which must not take its place."""

    def __getattr__(self, name: str) -> Any:
        return _first_use(__name__, {study: f"studies.{study}.recipe" for study in NAMES}, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in NAMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
